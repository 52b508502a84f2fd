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
    lock: Option<File>,
    /// The same among replicas, which share `lock`.
    _replica_lock: Option<File>,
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
            Self::temporary().context("nowhere to keep data; set --data-dir")
        })
    }

    fn claim(root: &Path, id: &str) -> io::Result<Self> {
        let folder = private_folder(&private_folder(&root.join(HOSTS))?.join(id))?;
        Ok(Self {
            lock: Some(File::create(folder.join("lock"))?),
            folder,
            _replica_lock: None,
            _temporary: None,
        })
    }

    /// Waits for any other host that serves the same. Two would race, and only one would know what
    /// was rejected or suspended. Replicas under one lease do not race, so each takes a folder of its own.
    pub async fn lock(&mut self, is_replica: bool) -> io::Result<()> {
        let try_lock = if is_replica { File::try_lock_shared } else { File::try_lock };
        let mut has_waited = false;
        while let Some(Err(error)) = self.lock.as_ref().map(try_lock) {
            if let fs::TryLockError::Error(error) = error {
                return Err(error);
            }
            if !std::mem::replace(&mut has_waited, true) {
                warn!("another host runs these plugins on this cluster; waiting for it to stop");
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        if is_replica && self.lock.is_some() { self.take_free_folder() } else { Ok(()) }
    }

    /// The usual one, or else the first free one of `ID.2`, `ID.3` and so on.
    fn take_free_folder(&mut self) -> io::Result<()> {
        let mut number = 1;
        loop {
            let lock = File::create(self.folder.join("replica"))?;
            match lock.try_lock() {
                Ok(()) => {
                    self._replica_lock = Some(lock);
                    return Ok(());
                }
                Err(fs::TryLockError::WouldBlock) => number += 1,
                Err(fs::TryLockError::Error(error)) => return Err(error),
            }
            self.folder = private_folder(&self.folder.with_extension(number.to_string()))?;
        }
    }

    fn temporary() -> io::Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let temporary = tempfile::Builder::new().prefix("capstan-").permissions(private).tempdir()?;
        Ok(Self {
            folder: temporary.path().to_owned(),
            lock: None,
            _replica_lock: None,
            _temporary: Some(temporary),
        })
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join(SOCKET)
    }

    pub fn downloads(&self) -> PathBuf {
        self.folder.join("downloads")
    }

    pub(super) fn resources(&self) -> PathBuf {
        self.folder.join("resources")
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
