//! The requests and answers of `http` and `ssh`, as docs/contract.md gives them.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{Redactor, SecretKey};

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
const USUAL_MAX_BYTES: u64 = 4 << 20;

#[derive(PartialEq)]
pub enum Call {
    Send(HttpRequest),
    Resolve(Resolve),
    HostKey(HostKey),
    Run(Run),
    Put(Put),
    Download(Download),
    PutDownload(PutDownload),
}

// Untagged, so that no error quotes a value that was put in the wrong place.
#[derive(PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a credential has `text`, or `secret` and `key`")]
pub enum Credential {
    Text { text: String },
    Secret(SecretKey),
}

/// The values of the Secrets that a call names. An optional one may be missing.
pub type Secrets<'a> = HashMap<&'a SecretKey, Vec<u8>>;

impl Credential {
    pub(super) fn value(&self, secrets: &Secrets) -> Option<Vec<u8>> {
        match self {
            Self::Text { text } => Some(text.clone().into_bytes()),
            Self::Secret(named) => secrets.get(named).cloned(),
        }
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    #[serde(default)]
    pub(super) headers: Vec<(String, String)>,
    #[serde(default)]
    pub(super) http2: bool,
    pub(super) tls: Option<TlsRequest>,
    #[serde(default)]
    pub(super) partial: bool,
    #[serde(default)]
    pub(super) proxy: bool,
    pub(super) timeout_ms: Option<u64>,
    pub(super) max_bytes: Option<u64>,
}

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TlsRequest {
    pub identity: Option<Identity>,
    pub trust: Option<TrustRequest>,
}

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Identity {
    pub certificate: Credential,
    pub key: Credential,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum TrustRequest {
    Ca(Credential),
    Pin(Credential),
    Anyone,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resolve {
    pub name: String,
    pub(super) timeout_ms: Option<u64>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HostKey {
    pub host: String,
    #[serde(default = "ssh_port")]
    pub port: u16,
    pub(super) timeout_ms: Option<u64>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Machine {
    pub host: String,
    #[serde(default = "ssh_port")]
    pub port: u16,
    pub user: String,
    pub(super) host_keys: Vec<String>,
    pub(super) private_key: Option<Credential>,
    pub(super) passphrase: Option<Credential>,
    pub(super) password: Option<Credential>,
    pub(super) connect_timeout_ms: Option<u64>,
}

fn ssh_port() -> u16 {
    22
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Run {
    pub machine: Machine,
    pub command: String,
    #[serde(default)]
    pub(super) sudo: bool,
    pub(super) timeout_ms: Option<u64>,
    pub(super) max_bytes: Option<u64>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Put {
    pub machine: Machine,
    pub path: String,
    pub(super) mode: u32,
    #[serde(default)]
    pub(super) sudo: bool,
    pub(super) timeout_ms: Option<u64>,
}

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Download {
    pub url: String,
    pub(super) sha256: String,
}

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PutDownload {
    pub machine: Machine,
    pub url: String,
    pub(super) sha256: String,
    pub path: String,
    pub(super) mode: u32,
    #[serde(default)]
    pub(super) sudo: bool,
}

pub(super) fn timeout(stated_ms: Option<u64>) -> Duration {
    stated_ms.map_or(USUAL_TIMEOUT, Duration::from_millis)
}

pub(super) fn max_bytes(stated: Option<u64>, ceiling: u64) -> u64 {
    stated.unwrap_or(USUAL_MAX_BYTES).min(ceiling)
}

impl Call {
    /// The Secrets that must be read for it.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretKey> {
        self.credentials().into_iter().filter_map(|credential| match credential {
            Credential::Secret(named) => Some(named),
            Credential::Text { .. } => None,
        })
    }

    /// Tells the redactor of the secrets that it spells out.
    pub fn guard(&self, redactor: &Redactor) {
        for credential in self.credentials() {
            if let Credential::Text { text } = credential {
                redactor.learn(text);
            }
        }
        if let Self::Send(HttpRequest { headers, .. }) = self {
            for (_, value) in headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
                redactor.learn(value.split_once(' ').map_or(value, |(_scheme, token)| token));
            }
        }
    }

    fn credentials(&self) -> Vec<&Credential> {
        match self {
            Self::Send(HttpRequest { tls: Some(TlsRequest { identity, trust }), .. }) => {
                let trusted = match trust {
                    Some(TrustRequest::Ca(credential) | TrustRequest::Pin(credential)) => Some(credential),
                    _ => None,
                };
                identity.iter().flat_map(|it| [&it.certificate, &it.key]).chain(trusted).collect()
            }
            Self::Run(Run { machine, .. })
            | Self::Put(Put { machine, .. })
            | Self::PutDownload(PutDownload { machine, .. }) => {
                [&machine.private_key, &machine.passphrase, &machine.password].into_iter().flatten().collect()
            }
            _ => Vec::new(),
        }
    }
}

/// What a call gives back. Each call uses the parts that it has.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Returned {
    /// The contract's JSON.
    pub head: String,
    /// A response's body, or a command's standard output.
    #[serde(default, skip_serializing_if = "Blob::is_empty")]
    pub body: Blob,
    #[serde(default, skip_serializing_if = "Blob::is_empty")]
    pub stderr: Blob,
}

impl Returned {
    pub fn new(head: &serde_json::Value) -> Self {
        Self { head: head.to_string(), ..Self::default() }
    }

    pub fn size(&self) -> usize {
        self.head.len() + self.body.0.len() + self.stderr.0.len()
    }
}

/// Bytes, which a recording holds as base64.
#[derive(Clone, Default, PartialEq)]
pub struct Blob(pub Bytes);

impl Blob {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Vec<u8>> for Blob {
    /// Without spare room, since a recording may be kept for long.
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into_boxed_slice().into())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map(Self::from).map_err(D::Error::custom)
    }
}
