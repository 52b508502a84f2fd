//! The error that crosses the contract, in both directions.

use serde::{Deserialize, Serialize};

/// A result whose error is, by default, an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The codes that the host uses. New ones may appear, and a plugin may add its own.
pub mod code {
    /// Outside the plugin's grants. The message says what to grant.
    pub const DENIED: &str = "denied";
    /// The server does not serve this kind. The pass is woken when it does.
    pub const UNKNOWN_KIND: &str = "unknown-kind";
    /// The object does not exist.
    pub const NOT_FOUND: &str = "not-found";
    /// An object of that name exists.
    pub const ALREADY_EXISTS: &str = "already-exists";
    /// A precondition failed: the object changed since it was read.
    pub const CONFLICT: &str = "conflict";
    /// The API server refused the request.
    pub const FORBIDDEN: &str = "forbidden";
    /// The API server asked for fewer requests.
    pub const THROTTLED: &str = "throttled";
    /// A rejected or unreadable object, name, setting, key, certificate or lock.
    pub const INVALID: &str = "invalid";
    /// The operator, or the deletion budget, has stopped the plugin's writes and outside calls.
    pub const SUSPENDED: &str = "suspended";
    /// No answer, a dropped connection or a server error. A write or call may or may not have happened.
    pub const UNAVAILABLE: &str = "unavailable";
    /// The name did not resolve, or nothing accepted the connection. Nothing was sent.
    pub const UNREACHABLE: &str = "unreachable";
    /// The server's certificate or host key is not the expected one. Nothing was sent.
    pub const UNTRUSTED: &str = "untrusted";
    /// The machine, or its sudo, refused the login.
    pub const UNAUTHENTICATED: &str = "unauthenticated";
    /// An outside call passed its deadline. It may or may not have happened.
    pub const TIMEOUT: &str = "timeout";
    /// A body is over its limit, or a download does not fit the host's cache.
    pub const TOO_LARGE: &str = "too-large";
    /// A download does not have its SHA-256.
    pub const CHECKSUM: &str = "checksum";
}

/// A failure: a [`code`] for programs and a message for people.
///
/// A pass that returns one keeps its plan and is retried with backoff. The message reaches the
/// host's log, so it must not hold a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: String,
    message: String,
}

impl Error {
    /// An error with any code.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    /// An error with the code [`code::INVALID`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(code::INVALID, message)
    }

    /// What kind of failure this is.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Puts the failed step in front of the message, and keeps the code.
    #[must_use]
    pub fn context(self, step: impl std::fmt::Display) -> Self {
        Self { message: format!("{step}: {}", self.message), ..self }
    }
}
