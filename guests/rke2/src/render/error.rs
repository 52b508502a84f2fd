//! Why boot data cannot be made. The messages go into conditions, so none holds a Secret's value.

use capstan_user_data::{ignition, yaml};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{field}: {object} does not exist")]
    NotFound { field: String, object: String },
    #[error("{field}: {object} needs {keys}")]
    MissingKey { field: String, object: String, keys: String },
    #[error("{field}: the key {key:?} of {object} is not UTF-8 text")]
    NotText { field: String, object: String, key: String },
    #[error("{field} needs a name and a namespace")]
    IncompleteReference { field: String },
    #[error("{field}: {source}")]
    Read { field: String, source: capstan_sdk::Error },
    #[error("agentConfig.cisProfile: {profile} does not suit the version {version:?}")]
    CisProfile { profile: &'static str, version: String },
    #[error("privateRegistriesConfig.configs: {0:?} needs authSecret, tls or both")]
    EmptyRegistry(String),
    #[error("agentConfig.ntp.servers: {0:?} must be one line")]
    NtpServer(String),
    #[error("agentConfig.additionalUserData.{field}: {source}")]
    AdditionalYaml { field: String, source: yaml::Error },
    #[error("agentConfig.additionalUserData.config must be a YAML map")]
    AdditionalNotAMap,
    #[error("agentConfig.additionalUserData.config: {0}")]
    Butane(ignition::Error),
    #[error("agentConfig.additionalUserData.config, being strict: {0}")]
    ButaneWarning(ignition::Finding),
    #[error("Ignition: {0}")]
    Ignition(#[from] ignition::Error),
}
