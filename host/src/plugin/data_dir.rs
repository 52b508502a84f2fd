//! One host's own folder under `--data-dir`: its socket, and what it remembers of each plugin.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use aws_lc_rs::digest::{SHA256, digest};
use tempfile::TempDir;
use tracing::warn;

use crate::sandbox::private_folder;

const HOSTS: &str = "hosts";
const SOCKET: &str = "socket";

pub struct DataDir {
    folder: PathBuf,
    /// Shows other hosts that the folder is in use.
    _lock: Option<File>,
    _temporary: Option<TempDir>,
}

fn default_root() -> Option<PathBuf> {
    Some(dirs::data_local_dir()?.join("capstan"))
}

impl DataDir {
    /// `host` says what the host serves, so that it finds the same folder after a restart. A root
    /// that was named must work. The default one gives way to a temporary folder.
    pub fn open(named: Option<PathBuf>, host: &str) -> anyhow::Result<Self> {
        let id = hex::encode(&digest(&SHA256, host.as_bytes()).as_ref()[..8]);
        if let Some(root) = named {
            return Self::claim(&root, &id)
                .with_context(|| format!("cannot use --data-dir {}", root.display()));
        }
        let default =
            default_root().ok_or(io::ErrorKind::NotFound.into()).and_then(|root| Self::claim(&root, &id));
        default.or_else(|error| {
            warn!(
                error = error.to_string(),
                "no data folder, so rollouts will not survive a restart; set --data-dir"
            );
            Self::temporary(&std::env::temp_dir()).context("nowhere to keep data; set --data-dir")
        })
    }

    fn claim(root: &Path, id: &str) -> io::Result<Self> {
        let hosts = private_folder(&root.join(HOSTS))?;
        let folder = private_folder(&hosts.join(id))?;
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder, _lock: Some(lock), _temporary: None }),
            Err(fs::TryLockError::Error(error)) => Err(error),
            Err(fs::TryLockError::WouldBlock) => {
                warn!(
                    "another host runs these plugins on this cluster; this one's rollouts will not survive a restart"
                );
                Self::temporary(&hosts)
            }
        }
    }

    fn temporary(parent: &Path) -> io::Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let temporary =
            tempfile::Builder::new().prefix("capstan-").permissions(private).tempdir_in(parent)?;
        Ok(Self { folder: temporary.path().to_owned(), _lock: None, _temporary: Some(temporary) })
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join(SOCKET)
    }

    pub(super) fn plugins(&self) -> PathBuf {
        self.folder.join("plugins")
    }
}

/// Where hosts have listened. Some may no longer be running.
pub fn sockets_in(named: Option<PathBuf>) -> Vec<PathBuf> {
    let hosts = named.or_else(default_root).and_then(|root| fs::read_dir(root.join(HOSTS)).ok());
    hosts.into_iter().flatten().flatten().map(|host| host.path().join(SOCKET)).collect()
}
