//! The errors that a guest sees as values.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Denied,
    UnknownKind,
    NotFound,
    AlreadyExists,
    Conflict,
    Forbidden,
    Throttled,
    Invalid,
    Suspended,
    /// No answer, or a server error: a write may or may not have happened.
    Unavailable,
    Unreachable,
    Untrusted,
    Unauthenticated,
    Timeout,
    TooLarge,
    Checksum,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::UnknownKind => "unknown-kind",
            Self::NotFound => "not-found",
            Self::AlreadyExists => "already-exists",
            Self::Conflict => "conflict",
            Self::Forbidden => "forbidden",
            Self::Throttled => "throttled",
            Self::Invalid => "invalid",
            Self::Suspended => "suspended",
            Self::Unavailable => "unavailable",
            Self::Unreachable => "unreachable",
            Self::Untrusted => "untrusted",
            Self::Unauthenticated => "unauthenticated",
            Self::Timeout => "timeout",
            Self::TooLarge => "too-large",
            Self::Checksum => "checksum",
        }
    }

    /// Whether it lacks a right: a grant, or a role.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Denied | Self::Forbidden)
    }

    /// Whether another writer came first, so that the cache is known to be behind.
    pub fn is_lost_race(self) -> bool {
        matches!(self, Self::Conflict | Self::AlreadyExists | Self::NotFound)
    }

    /// Whether it says something about the moment, and nothing about the plugin.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Conflict
                | Self::Throttled
                | Self::Suspended
                | Self::Unavailable
                | Self::Unreachable
                | Self::Timeout
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(Code::Denied, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, message)
    }
}
