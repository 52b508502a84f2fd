//! What a guest asks of the world, and what it is told.
//!
//! A recording keeps a question as the contract's JSON, so it stays readable as long as that does.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::Fault;
use super::fault::parse;
use crate::model::{
    Acquisition, Failure, GetQuery, KindInfo, KindQuery, ListQuery, Lock, Redactor, Shared, parsed_weight,
};
use crate::outbound::call::{Blob, Call, Returned};
use crate::outbound::keys::{KeyRequest, SignRequest};

/// A query stays in the read set, beyond the pass.
const LARGEST_QUERY: usize = 16 << 10;
/// Room for a script, and for certificates given as text.
const LARGEST_CALL: usize = 1 << 20;

#[derive(Serialize)]
pub struct Question {
    /// The WIT function's name.
    call: String,
    request: String,
    /// The bytes that go with an outside call.
    #[serde(skip_serializing_if = "Blob::is_empty")]
    pub body: Blob,
    #[serde(skip)]
    pub ask: Ask,
}

pub enum Ask {
    Get(GetQuery),
    List(ListQuery),
    Kind(KindQuery),
    Acquire(Lock),
    GenerateKey(KeyRequest),
    Sign(SignRequest),
    Outside(Box<Call>),
}

impl Question {
    pub(super) fn parse(call: &str, request: Vec<u8>, body: Blob) -> Result<Self, Fault> {
        let misuse = |cause: String| Fault::Misuse { what: "query", cause };
        let ask = match call {
            "sign" => Ask::Sign(parse("signing request", &request)?),
            _ if let Some(call) = parse_outside(call, &request)? => Ask::Outside(call.into()),
            _ if request.len() > LARGEST_QUERY => {
                return Err(misuse(format!("it is over {LARGEST_QUERY} bytes")));
            }
            "get" => Ask::Get(parse("query", &request)?),
            "list" => Ask::List(parse("query", &request)?),
            "kind" => Ask::Kind(parse("query", &request)?),
            "acquire" => Ask::Acquire(parse("lock", &request)?),
            "generate-key" => Ask::GenerateKey(parse("key request", &request)?),
            _ => return Err(misuse(format!("this release has no call {call:?}"))),
        };
        let request = String::from_utf8(request).map_err(|_| misuse("it is not UTF-8".to_owned()))?;
        Ok(Self { call: call.to_owned(), request, body, ask })
    }

    pub fn outside(&self) -> Option<&Call> {
        match &self.ask {
            Ask::Outside(call) => Some(call),
            _ => None,
        }
    }

    pub(super) fn fields_weight(&self) -> usize {
        match &self.ask {
            Ask::Get(GetQuery { fields: Some(fields), .. })
            | Ask::List(ListQuery { fields: Some(fields), .. }) => fields.weight(),
            _ => 0,
        }
    }

    /// Roughly its size in memory.
    pub fn size(&self) -> usize {
        parsed_weight(self.request.as_bytes()) + self.fields_weight() + self.body.0.len()
    }
}

/// `None` for a call of another interface.
fn parse_outside(call: &str, request: &[u8]) -> Result<Option<Call>, Fault> {
    let what = "outside call";
    Ok(Some(match call {
        _ if request.len() > LARGEST_CALL => {
            return Err(Fault::Misuse { what: "request", cause: format!("it is over {LARGEST_CALL} bytes") });
        }
        "send" => Call::Send(parse(what, request)?),
        "resolve" => Call::Resolve(parse(what, request)?),
        "host-key" => Call::HostKey(parse(what, request)?),
        "run" => Call::Run(parse(what, request)?),
        "put" => Call::Put(parse(what, request)?),
        "download" => Call::Download(parse(what, request)?),
        "put-download" => Call::PutDownload(parse(what, request)?),
        _ => return Ok(None),
    }))
}

impl<'de> Deserialize<'de> for Question {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Saved {
            call: String,
            request: String,
            #[serde(default)]
            body: Blob,
        }
        let Saved { call, request, body } = Saved::deserialize(deserializer)?;
        Self::parse(&call, request.into_bytes(), body).map_err(D::Error::custom)
    }
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// Before field selection, so that another version can select others.
    Objects(Vec<Shared>),
    Kind(Option<KindInfo>),
    Lock(Acquisition),
    Pem(String),
    Outside(Returned),
    /// An outside call that was not made, because the pass is dry.
    Withheld,
    Error(Failure),
}

impl Answer {
    /// Tells the redactor of the secrets in it.
    pub fn guard(&self, question: &Question, redactor: &Redactor) {
        let (kind, objects) = match (&question.ask, self) {
            (Ask::GenerateKey(_), Self::Pem(key)) => return redactor.learn(key),
            (Ask::Outside(call), _) => return call.guard(redactor),
            (Ask::Get(query), Self::Objects(objects)) => (query.kind(), objects),
            (Ask::List(query), Self::Objects(objects)) => (query.kind(), objects),
            _ => return,
        };
        objects.iter().for_each(|object| redactor.learn_object(&kind, &object.0));
    }
}
