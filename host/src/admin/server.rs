//! The host's end.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinSet, block_in_place};

use super::{Record, Request, Status, Why};
use crate::plugin::Plugins;
use crate::reconcile::Reconciler;

const LARGEST_REQUEST: u64 = 16 << 10;
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);

/// Listens until it is dropped.
pub struct Server {
    path: PathBuf,
    _task: JoinSet<()>,
}

impl Server {
    /// The path's folder must be private already: a socket's mode can only be set after it is bound.
    pub fn start(path: PathBuf, folder: Arc<Plugins>, reconciler: Arc<Reconciler>) -> io::Result<Self> {
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                };
                tokio::spawn(tokio::time::timeout(
                    TIMEOUT,
                    converse(stream, folder.clone(), reconciler.clone()),
                ));
            }
        });
        Ok(Self { path, _task: task })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn converse(
    mut stream: UnixStream,
    folder: Arc<Plugins>,
    reconciler: Arc<Reconciler>,
) -> io::Result<()> {
    // A volume's ownership rules can widen the modes of files behind our back.
    if ![0, rustix::process::geteuid().as_raw()].contains(&stream.peer_cred()?.uid()) {
        return Ok(());
    }
    let mut request = Vec::new();
    (&mut stream).take(LARGEST_REQUEST).read_to_end(&mut request).await?;
    let reply: Result<Value, String> = match serde_json::from_slice(&request) {
        Ok(Request::Status) => Ok(json!(Status { plugins: block_in_place(|| folder.status()) })),
        Ok(Request::Why(subject)) => Ok(json!(Why { objects: reconciler.explain(&subject) })),
        Ok(Request::Record { subject, failed }) => match reconciler.record(&subject, failed).await {
            Ok((recording, was_kept)) => {
                Ok(json!(Record { recording: recording.to_json(), title: recording.title(), was_kept }))
            }
            Err(failure) => Err(failure.message),
        },
        Err(error) => {
            Err(format!("the host does not understand this request; is it another release? {error}"))
        }
    };
    stream.write_all(json!(reply).to_string().as_bytes()).await
}
