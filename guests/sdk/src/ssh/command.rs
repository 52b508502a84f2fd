//! A command, and how it ended.

use std::fmt;
use std::time::Duration;

/// A script for `sh`. `Debug` shows neither it nor its input.
///
/// Other users of the machine can see the script while it runs, so pass secrets as input.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Command {
    /// What `sh` runs.
    pub script: String,
    /// Whether it runs as root.
    pub sudo: bool,
    /// Its standard input.
    pub stdin: Vec<u8>,
    /// The limit on the whole call. If none, ten seconds.
    pub timeout: Option<Duration>,
    /// How much of the end of its output to keep. If none, 4 MiB.
    pub max_bytes: Option<usize>,
}

impl Command {
    /// Runs as the user who logs in, with no input. Quote every word that comes from a user.
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), sudo: false, stdin: Vec::new(), timeout: None, max_bytes: None }
    }

    /// Runs it as root.
    pub fn sudo(self) -> Self {
        Self { sudo: true, ..self }
    }

    /// Gives it standard input.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    /// Limits the whole call.
    pub fn timeout(self, time: Duration) -> Self {
        Self { timeout: Some(time), ..self }
    }

    /// Keeps only this much of the end of its output.
    pub fn max_bytes(self, count: usize) -> Self {
        Self { max_bytes: Some(count), ..self }
    }
}

/// How a command ended. `Debug` does not show its output. Tests make one with [`Output::exited`].
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// None if a signal ended it.
    pub exit_status: Option<u32>,
    /// The signal that ended it, such as `KILL`.
    pub signal: Option<String>,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// Whether only the end of the output is here.
    pub truncated: bool,
}

impl Output {
    /// Whether it exited with 0.
    pub fn is_success(&self) -> bool {
        self.exit_status == Some(0)
    }

    /// A command that exited with this status, and printed nothing.
    pub fn exited(status: u32) -> Self {
        Self { exit_status: Some(status), ..Self::default() }
    }

    /// A command that this signal ended.
    pub fn killed(signal: impl Into<String>) -> Self {
        Self { signal: Some(signal.into()), ..Self::default() }
    }

    /// Sets its standard output.
    #[must_use]
    pub fn with_stdout(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdout: bytes.into(), ..self }
    }

    /// Sets its standard error.
    #[must_use]
    pub fn with_stderr(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stderr: bytes.into(), ..self }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("sudo", &self.sudo).finish_non_exhaustive()
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Output");
        shown.field("exit_status", &self.exit_status).field("signal", &self.signal).finish_non_exhaustive()
    }
}
