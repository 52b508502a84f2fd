//! Why a pass ends early. Nothing on the daemon wakes a pass, so each cause has its own timer.

use std::time::Duration;

use capstan_capi::Halt;
use capstan_sdk::{Error, Next};

/// The daemon forgets an operation five seconds after its end, and with it why it failed.
const FOLLOW: Duration = Duration::from_secs(2);
const BOOT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(30);

pub type Step<T> = Result<T, Stop>;

#[derive(Debug)]
pub enum Stop {
    /// Something that the pass has read is not there yet. It has a reason of its own.
    Waiting(&'static str, String),
    /// Work is under way on the daemon.
    Working(String),
    /// Work is under way inside an instance.
    Booting(String),
    /// Work on the daemon failed, and will be started again.
    Setback(String),
    /// A person must change something that the pass has read.
    Invalid(String),
    /// A person must change the spec, or something on the daemon.
    Refused(String),
    /// A call failed.
    Failed(Error),
}

impl Stop {
    pub fn message(&self) -> &str {
        match self {
            Self::Waiting(_, message)
            | Self::Working(message)
            | Self::Booting(message)
            | Self::Setback(message)
            | Self::Invalid(message)
            | Self::Refused(message) => message,
            Self::Failed(error) => error.message(),
        }
    }

    pub fn into_next(self) -> Result<Next, Error> {
        match self {
            Self::Waiting(..) | Self::Invalid(_) => Ok(Next::Done),
            Self::Working(_) => Ok(Next::After(FOLLOW)),
            Self::Booting(_) => Ok(Next::After(BOOT)),
            Self::Setback(_) | Self::Refused(_) => Ok(Next::After(RETRY)),
            Self::Failed(error) => Err(error),
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Waiting { reason, message, .. } => Self::Waiting(reason, message),
            Halt::Invalid { message, .. } => Self::Invalid(message),
            other => Self::Failed(other.into_error()),
        }
    }
}

pub fn invalid<T>(message: impl Into<String>) -> Step<T> {
    Err(Stop::Invalid(message.into()))
}
