//! Files for a machine, and downloads that become them.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use crate::http::shown;

/// Where a file goes on a machine. Nobody else can read it before it has its mode.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct File {
    /// An absolute path.
    pub path: String,
    /// Such as `0o600`.
    pub mode: u32,
    /// Whether root writes it.
    pub sudo: bool,
    /// The limit on [`put`](crate::Context::put). If none, ten seconds.
    pub timeout: Option<Duration>,
}

impl File {
    /// A file that the user who logs in writes.
    pub fn new(path: impl Into<String>, mode: u32) -> Self {
        Self { path: path.into(), mode, sudo: false, timeout: None }
    }

    /// Writes it as root.
    pub fn sudo(self) -> Self {
        Self { sudo: true, ..self }
    }

    /// Limits [`put`](crate::Context::put). A download is polled, and has no such limit.
    pub fn timeout(self, time: Duration) -> Self {
        Self { timeout: Some(time), ..self }
    }
}

/// A file that the host fetches and checks. It never enters the plugin.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Download {
    /// Where it is.
    pub url: String,
    /// Its SHA-256, in hex.
    pub sha256: String,
}

impl Download {
    /// The file at `url`, which must have this SHA-256.
    pub fn new(url: impl Into<String>, sha256: impl Into<String>) -> Self {
        Self { url: url.into(), sha256: sha256.into() }
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Download").field(&shown(&self.url)).field(&self.sha256).finish()
    }
}

/// How far a download is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Progress {
    /// Whether it is over. If not, ask again later.
    pub done: bool,
    /// How much has been moved.
    pub bytes: u64,
}

impl Progress {
    /// A download that is over, for tests.
    pub fn finished(bytes: u64) -> Self {
        Self { done: true, bytes }
    }

    /// A download that goes on, for tests.
    pub fn under_way(bytes: u64) -> Self {
        Self { done: false, bytes }
    }
}
