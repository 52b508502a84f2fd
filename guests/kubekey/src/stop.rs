//! Why a pass ends before its work is done.

use capstan_capi::Halt;
use capstan_sdk::Error;

pub type Work<T = ()> = Result<T, Stop>;

/// A [`Halt`], or a cause on a host. No read watches those, so each has a timer.
///
/// A message must not vary while its cause stays: each new one is a write, which wakes the pass.
#[derive(Debug)]
pub enum Stop {
    Halt(Halt),
    /// The pass has staged its intent. That write wakes it to act.
    Recorded,
    /// Files are on their way to the host.
    Sending(String),
    /// Something takes its time. It is polled.
    Busy(String),
    /// A job or a download failed. It is tried again.
    Failed(String),
    /// A job failed that must not run again.
    Final(String),
    /// The host cannot be used, as when the login fails. It is tried again.
    Blocked {
        reason: &'static str,
        message: String,
    },
}

impl Stop {
    /// A person must change something that the pass has read.
    pub fn invalid(message: impl Into<String>) -> Self {
        Halt::invalid("InvalidSpec", message).into()
    }

    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Halt::waiting(reason, message).into()
    }
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Halt(error.into())
    }
}
