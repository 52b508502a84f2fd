//! Why a pass ends early.

use capstan_sdk::{Condition, Error, Next};

/// One step of a pass: its value, or why the pass ends here.
pub type Step<T> = Result<T, Halt>;

/// Why a pass cannot go on. Reasons are CamelCase, and messages never hold a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Halt {
    /// Something that the pass has read is not there yet.
    #[error("{message}")]
    #[non_exhaustive]
    Waiting {
        /// For the condition.
        reason: &'static str,
        /// What is awaited.
        message: String,
    },
    /// A person must change something that the pass has read. Retrying would not help.
    #[error("{message}")]
    #[non_exhaustive]
    Invalid {
        /// For the condition.
        reason: &'static str,
        /// What to change.
        message: String,
    },
    /// A call failed. The pass is retried with backoff.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl Halt {
    /// See [`Halt::Waiting`].
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Waiting { reason, message: message.into() }
    }

    /// See [`Halt::Invalid`].
    pub fn invalid(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Invalid { reason, message: message.into() }
    }

    /// The cause, in CamelCase.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Waiting { reason, .. } | Self::Invalid { reason, .. } => reason,
            Self::Failed(_) => "InternalError",
        }
    }

    /// A `False` condition of this type that gives the cause.
    pub fn condition(&self, type_: &str) -> Condition {
        let severity = match self {
            Self::Waiting { .. } => "Info",
            Self::Failed(_) => "Warning",
            Self::Invalid { .. } => "Error",
        };
        Condition::new(type_, false).reason(self.reason()).message(self.to_string()).severity(severity)
    }

    /// What `reconcile` returns.
    pub fn into_next(self) -> Result<Next, Error> {
        match self {
            Self::Waiting { .. } | Self::Invalid { .. } => Ok(Next::Done),
            Self::Failed(error) => Err(error),
        }
    }

    /// For a pass that has no condition to report it in, and must not look like a success.
    pub fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            _ => Error::invalid(self.to_string()),
        }
    }
}
