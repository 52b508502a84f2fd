//! Why a guest was stopped. A fault applies nothing; an error that a guest can act on is a `Failure`.

use std::fmt::Debug;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the plugin exceeded limits.{name} ({limit})")]
    Limit { name: &'static str, limit: String },
    #[error("the plugin passed an invalid {what}: {cause}")]
    Misuse { what: &'static str, cause: String },
    #[error("the plugin called the host from `describe`, where only clocks and randomness work")]
    NoWorld,
    #[error("the plugin trapped: {cause}")]
    Trap { cause: String, backtrace: Option<String> },
}

impl Fault {
    /// Whether a slow server may be to blame, and not the plugin.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Limit { name: "wallTime", .. })
    }

    pub(super) fn limit(name: &'static str, limit: impl Debug) -> Self {
        Self::Limit { name, limit: format!("{limit:?}") }
    }

    pub(super) fn size_limit(name: &'static str, limit: bytesize::ByteSize) -> Self {
        Self::Limit { name, limit: limit.to_string() }
    }
}

/// Reads a document that a guest sent.
pub(super) fn parse<T: serde::de::DeserializeOwned>(what: &'static str, json: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(json).map_err(|error| Fault::Misuse {
        what,
        cause: if error.is_data() { error.to_string() } else { format!("not JSON: {error}") },
    })
}
