//! All that one pass saw and planned. As JSON, this is the file that `capstan replay` reads.

use std::io::{self, Write as _};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::live::Input;
use super::{Identity, Version};
use crate::model::{FailedWrite, Kind, Outcome, Plan, Redactor, Shared, Write, title};
use crate::outbound::call::Call;
use crate::sandbox::{Answer, Chance, Fault, Question};

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    format: u32,
    /// The manifest's name and version.
    pub plugin: String,
    pub version: String,
    pub identity: Identity,
    api_version: String,
    kind: String,
    pub(super) object: Shared,
    pub(super) failed_write: Option<FailedWrite>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) releasing: bool,
    pub(super) chance: Chance,
    pub(super) exchanges: Vec<Exchange>,
    pub(super) ending: Ending,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Exchange {
    #[serde(serialize_with = "serialize_shared", deserialize_with = "deserialize_shared")]
    pub question: Arc<Question>,
    pub answer: Answer,
}

impl Exchange {
    /// An outside call and how it went, for people.
    pub fn call_line(&self) -> Option<String> {
        let title = self.question.outside()?.title();
        Some(match &self.answer {
            Answer::Outside(returned) => format!("{title} ({})", returned.summary()),
            Answer::Error(failure) => format!("{title} ({})", failure.code.as_str()),
            _ => format!("{title} (not made)"),
        })
    }
}

fn serialize_shared<S: Serializer>(question: &Arc<Question>, serializer: S) -> Result<S::Ok, S::Error> {
    question.as_ref().serialize(serializer)
}

fn deserialize_shared<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Question>, D::Error> {
    Question::deserialize(deserializer).map(Arc::new)
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Ending {
    Returned {
        outcome: Outcome,
        plan: Plan,
    },
    /// The fault, with Secret values hidden.
    Stopped(String),
}

impl Ending {
    pub fn of(result: Result<(Outcome, Plan), Fault>, redactor: &Redactor) -> (Self, Option<Fault>) {
        match result {
            Ok((outcome, plan)) => (Self::Returned { outcome, plan }, None),
            Err(fault) => (Self::Stopped(redactor.scrub(&fault.to_string())), Some(fault)),
        }
    }

    /// For a pass that is looked at before its end.
    pub fn interrupted() -> Self {
        Self::Stopped("it was stopped before an outside call".to_owned())
    }

    pub fn plan(&self) -> &[Write] {
        match self {
            Self::Returned { plan, .. } => plan,
            Self::Stopped(_) => &[],
        }
    }

    /// The fault, or the error that the plugin returned. It may hold Secret values.
    pub fn error(&self) -> Option<String> {
        match self {
            Self::Returned { outcome: Outcome::Error { code, message }, .. } => {
                Some(format!("{code}: {message}"))
            }
            Self::Returned { .. } => None,
            Self::Stopped(fault) => Some(fault.clone()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("it has format {0}, and this release reads up to {FORMAT}")]
    Newer(u32),
    // serde's own text could quote a Secret.
    #[error("it is not a recording, or is damaged at line {}, column {}", .0.line(), .0.column())]
    Invalid(serde_json::Error),
}

impl Recording {
    pub(super) fn new(
        version: &Version,
        input: Input,
        releasing: bool,
        chance: Chance,
        exchanges: Vec<Exchange>,
        ending: Ending,
    ) -> Self {
        Self {
            format: FORMAT,
            plugin: version.manifest.name.clone(),
            version: version.label(),
            identity: version.identity.clone(),
            api_version: input.controller.api_version.clone(),
            kind: input.controller.kind.clone(),
            object: Shared(input.object),
            failed_write: input.failed_write,
            releasing,
            chance,
            exchanges,
            ending,
        }
    }

    pub(super) fn with(&self, exchanges: Vec<Exchange>, ending: Ending) -> Self {
        Self {
            plugin: self.plugin.clone(),
            version: self.version.clone(),
            identity: self.identity.clone(),
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            object: self.object.clone(),
            failed_write: self.failed_write.clone(),
            exchanges,
            ending,
            ..*self
        }
    }

    pub fn parse(json: &[u8]) -> Result<Self, RecordingError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        match serde_json::from_slice(json).map_err(RecordingError::Invalid)? {
            Header { format: ..=FORMAT } => serde_json::from_slice(json).map_err(RecordingError::Invalid),
            Header { format } => Err(RecordingError::Newer(format)),
        }
    }

    pub fn to_json(&self) -> String {
        // Nothing in it can fail to serialize: every map's keys are text.
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }

    pub(super) fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }

    /// The namespace of its object.
    pub(super) fn home(&self) -> &Arc<str> {
        &self.object.0.key.namespace
    }

    /// Its object, as people name it.
    pub fn title(&self) -> String {
        title(&self.kind, Some(self.home()), &self.object.0.key.name, "")
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.exchanges.iter().filter_map(|exchange| exchange.question.outside())
    }

    /// The first call that a dry pass would have made. All that follows it is guesswork.
    pub(super) fn withheld_call(&self) -> Option<String> {
        let withheld = self.exchanges.iter().find(|exchange| matches!(exchange.answer, Answer::Withheld))?;
        withheld.question.outside().map(Call::title)
    }

    /// Whether its object is being deleted.
    pub(super) fn is_cleaning_up(&self) -> bool {
        self.object.0.is_terminating
    }

    /// Tells the redactor of every secret in it.
    pub(super) fn guard(&self, redactor: &Redactor) {
        redactor.learn_object(&self.kind(), &self.object.0);
        self.exchanges.iter().for_each(|exchange| exchange.answer.guard(&exchange.question, redactor));
        self.ending.plan().iter().for_each(|write| redactor.learn_write(write));
    }

    /// Roughly the memory that it keeps alive.
    pub(super) fn size(&self) -> usize {
        let exchange = |Exchange { question, answer }: &Exchange| match answer {
            Answer::Objects(objects) => {
                question.size() + objects.iter().map(|object| object.0.size()).sum::<usize>()
            }
            Answer::Pem(pem) => question.size() + pem.len(),
            Answer::Outside(returned) => question.size() + returned.size(),
            _ => question.size(),
        };
        let ending = self.ending.plan().iter().map(Write::weight).sum::<usize>()
            + self.ending.error().map_or(0, |error| error.len());
        self.object.0.size() + self.exchanges.iter().map(exchange).sum::<usize>() + ending
    }
}

/// Writes a file whole or not at all, with mode 0600 from its first byte.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it exists and is not a regular file"));
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
