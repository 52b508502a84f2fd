//! What a test's SSH handler is asked and answers, and the calls that never reach a handler.

use std::fmt;

use crate::http::shown;
use crate::ssh::{Command, Download, File, Machine, Output, Progress};
use crate::{Error, Result};

/// A call to [`TestHost::on_ssh`](super::TestHost::on_ssh). It shows as `host-key HOST`, `run HOST`,
/// `put HOST PATH`, `download URL` or `put-download HOST PATH`.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the call's arguments")]
pub enum Call {
    /// Answer with [`Reply::HostKey`].
    HostKey { host: String, port: u16 },
    /// Answer with [`Reply::Output`].
    Run { machine: Machine, command: Command },
    /// Answer with [`Reply::Done`].
    Put { machine: Machine, file: File, content: Vec<u8> },
    /// Answer with [`Reply::Progress`].
    Download { download: Download },
    /// Answer with [`Reply::Progress`].
    PutDownload { machine: Machine, download: Download, file: File },
}

/// The answer to a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// The key that the machine shows.
    HostKey(String),
    /// How the command ended.
    Output(Output),
    /// The file is in place.
    Done,
    /// How far the download is.
    Progress(Progress),
}

impl Call {
    /// The machine that it logs in to, if it does.
    pub fn machine(&self) -> Option<&Machine> {
        match self {
            Self::Run { machine, .. } | Self::Put { machine, .. } | Self::PutDownload { machine, .. } => {
                Some(machine)
            }
            Self::HostKey { .. } | Self::Download { .. } => None,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if let Some(machine) = self.machine() {
            require(!machine.host_keys.is_empty(), "a machine needs a host key")?;
        }
        if let Self::Put { file, .. } | Self::PutDownload { file, .. } = self {
            require(file.path.starts_with('/'), "a file's path must be absolute")?;
            require(file.mode <= 0o7777, "a file's mode is at most 0o7777")?;
        }
        if let Self::Download { download } | Self::PutDownload { download, .. } = self {
            let is_hex = download.sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
            require(is_hex && download.sha256.len() == 64, "a SHA-256 is 64 hex digits")?;
            check_url(&download.url)?;
        }
        Ok(())
    }
}

pub(super) fn check_url(url: &str) -> Result<()> {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    require(!authority.is_empty(), "a URL needs http or https, and a host")?;
    require(!authority.contains('@'), "a URL may have no user name or password")
}

fn require(is_met: bool, rule: &str) -> Result<()> {
    is_met.then_some(()).ok_or_else(|| Error::invalid(rule))
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HostKey { host, .. } => write!(f, "host-key {host}"),
            Self::Run { machine, .. } => write!(f, "run {}", machine.host),
            Self::Put { machine, file, .. } => write!(f, "put {} {}", machine.host, file.path),
            Self::Download { download } => write!(f, "download {}", shown(&download.url)),
            Self::PutDownload { machine, file, .. } => {
                write!(f, "put-download {} {}", machine.host, file.path)
            }
        }
    }
}

// A file's content may be a secret.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
