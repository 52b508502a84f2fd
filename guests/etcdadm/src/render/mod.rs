//! Boot data, as a pure function of a spec and what it refers to.

mod bottlerocket;
mod cloud_config;
mod files;
mod warnings;

use capstan_capi::Authority;
use capstan_sdk::Redacted;

pub use self::warnings::warnings;
use crate::api::{Format, Spec};

/// The only registry that is mirrored.
const MIRRORED_REGISTRY: &str = "public.ecr.aws";

/// One member: its spec, with the values that come from other objects.
pub struct Member<'a> {
    pub spec: &'a Spec,
    pub hostname: &'a str,
    /// For each of `spec.files`, the value that its `contentFrom` names.
    pub file_contents: Vec<Option<Redacted<Vec<u8>>>>,
    /// For each of `spec.users`, the value that its `passwdFrom` names.
    pub passwords: Vec<Option<Redacted<String>>>,
    pub registry_login: Option<Login>,
}

pub struct Login {
    pub username: String,
    pub password: Redacted<String>,
}

/// What etcdadm does on the machine.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Init,
    Join { address: &'a str },
}

/// Why a spec cannot become data. No variant holds a value from a Secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0} must be set")]
    Missing(&'static str),
    #[error("spec.bottlerocketConfig.etcdImage needs a tag, which gives etcd's version")]
    UntaggedImage,
    #[error("{0} must not hold white space, at which Bottlerocket splits the command")]
    NotOneWord(&'static str),
    #[error("{field} uses the name {name:?}, which is already taken")]
    NameTaken { field: &'static str, name: String },
    #[error("spec.files[{index}] {problem}")]
    File { index: usize, problem: &'static str },
    #[error("the settings cannot be written as TOML")]
    Toml,
}

impl Member<'_> {
    pub fn render(&self, authority: &Authority, action: Action) -> Result<String, Error> {
        match self.spec.format.unwrap_or_default() {
            Format::CloudConfig => cloud_config::render(self, authority, action),
            Format::Bottlerocket => bottlerocket::render(self, authority, action),
        }
    }
}

fn to_toml(document: &serde_json::Value) -> Result<String, Error> {
    toml::to_string(document).map_err(|_| Error::Toml)
}
