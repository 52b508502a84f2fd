//! Downloads and uploads that go on between passes.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::call::Returned;
use super::deadline::Deadline;
use super::downloads::{Downloads, Source};
use super::ssh::Destination;
use super::{Gate, ssh};
use crate::model::{Code, Failure};

const AT_ONCE: usize = 8;
const MOST_TRANSFERS: usize = 1024;
const LONGEST: Duration = Duration::from_secs(2 * 60 * 60);
/// A transfer that nobody asks about is stopped, and its result is forgotten.
const ATTENTION: Duration = Duration::from_secs(15 * 60);
/// How long a call waits to learn that there is nothing to transfer.
const FIRST_LOOK: Duration = Duration::from_secs(10);
const GATE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, PartialEq)]
pub(super) struct Order {
    pub source: Source,
    pub destination: Option<Destination>,
}

#[derive(Clone)]
enum Stage {
    Looking,
    Moving,
    Ended(Result<u64, Failure>),
}

struct Transfer {
    order: Order,
    stage: watch::Receiver<Stage>,
    progress: Arc<Progress>,
    _task: JoinSet<()>,
}

struct Progress {
    bytes: AtomicU64,
    asked_at: Mutex<Instant>,
}

impl Progress {
    fn is_wanted(&self) -> bool {
        self.asked_at.lock().elapsed() < ATTENTION
    }
}

pub(super) struct Transfers {
    known: Mutex<Vec<Transfer>>,
    mover: Arc<Mover>,
}

struct Mover {
    downloads: Downloads,
    ssh: ssh::Client,
    turns: Semaphore,
}

impl Transfers {
    pub fn new(downloads: Downloads, ssh: ssh::Client) -> Self {
        Self {
            known: Mutex::default(),
            mover: Mover { downloads, ssh, turns: Semaphore::new(AT_ONCE) }.into(),
        }
    }

    pub fn clear(&self) {
        self.known.lock().clear();
    }

    /// Starts the transfer, or says how far it is. Its end is told once.
    pub async fn poll(&self, order: Order, gate: Arc<Gate<'static>>) -> Result<Returned, Failure> {
        order.source.check(&gate()?)?;
        let (mut stage, progress) = self.find_or_start(order, gate)?;
        // What is there already is done in one call. Else a plugin with two files might never see both done.
        let _ =
            tokio::time::timeout(FIRST_LOOK, stage.wait_for(|stage| !matches!(stage, Stage::Looking))).await;
        let now = stage.borrow().clone();
        let (done, bytes) = match now {
            Stage::Ended(result) => {
                self.known.lock().retain(|transfer| !Arc::ptr_eq(&transfer.progress, &progress));
                (true, result?)
            }
            _ => (false, progress.bytes.load(Relaxed)),
        };
        Ok(Returned::new(&json!({"done": done, "bytes": bytes})))
    }

    fn find_or_start(
        &self,
        order: Order,
        gate: Arc<Gate<'static>>,
    ) -> Result<(watch::Receiver<Stage>, Arc<Progress>), Failure> {
        let mut known = self.known.lock();
        // A task that ended with no result is simply begun again.
        known.retain(|Transfer { stage, progress, .. }| {
            progress.is_wanted()
                && (stage.has_changed().is_ok() || matches!(*stage.borrow(), Stage::Ended(_)))
        });
        if let Some(Transfer { stage, progress, .. }) = known.iter().find(|transfer| transfer.order == order)
        {
            *progress.asked_at.lock() = Instant::now();
            return Ok((stage.clone(), progress.clone()));
        }
        if known.len() >= MOST_TRANSFERS {
            return Err(Failure::new(
                Code::Throttled,
                format!("the plugin has {MOST_TRANSFERS} transfers already"),
            ));
        }

        let (announce, stage) = watch::channel(Stage::Looking);
        let progress = Arc::new(Progress { bytes: 0.into(), asked_at: Instant::now().into() });
        let mut task = JoinSet::new();
        task.spawn(self.mover.clone().supervise(order.clone(), announce, progress.clone(), gate));
        known.push(Transfer { order, stage: stage.clone(), progress: progress.clone(), _task: task });
        Ok((stage, progress))
    }
}

impl Mover {
    async fn supervise(
        self: Arc<Self>,
        order: Order,
        announce: watch::Sender<Stage>,
        progress: Arc<Progress>,
        gate: Arc<Gate<'static>>,
    ) {
        let stopped = async {
            while gate().is_ok() && progress.is_wanted() {
                tokio::time::sleep(GATE_INTERVAL).await;
            }
        };
        tokio::select! {
            result = self.transfer(&order, &announce, &progress.bytes, &*gate) => {
                // By the next call the machine may have been wiped, so that call looks for itself.
                let is_passing = match &result {
                    Ok(_) => order.destination.is_some() && matches!(*announce.borrow(), Stage::Moving),
                    Err(failure) => failure.code == Code::Suspended,
                };
                if !is_passing {
                    announce.send_replace(Stage::Ended(result));
                }
            }
            () = stopped => {}
        }
    }

    async fn transfer(
        &self,
        Order { source, destination }: &Order,
        announce: &watch::Sender<Stage>,
        bytes: &AtomicU64,
        gate: &Gate<'_>,
    ) -> Result<u64, Failure> {
        let there_already = match destination {
            Some(file) => self.ssh.recognise(file, &source.sha256, gate).await?,
            None => self.downloads.find(source).await?.map(|cached| cached.size),
        };
        if let Some(size) = there_already {
            return Ok(size);
        }
        announce.send_replace(Stage::Moving);

        let _turn = self.turns.acquire().await;
        let deadline = Deadline::after(LONGEST);
        let mut cached = deadline.bound("the download", self.downloads.get(source, bytes, gate)).await?;
        if let Some(file) = destination {
            bytes.store(0, Relaxed);
            let content = (Counted(&mut cached.file, bytes), cached.size);
            let sent = self.ssh.stream(file, content, &source.sha256, gate, deadline).await;
            // The copy on the host's disk may be what is damaged.
            if sent.as_ref().is_err_and(|failure| failure.code == Code::Checksum) {
                self.downloads.forget(source);
            }
            sent?;
        }
        Ok(cached.size)
    }
}

struct Counted<'a>(&'a mut tokio::fs::File, &'a AtomicU64);

impl AsyncRead for Counted<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<std::io::Result<()>> {
        let before = buffer.filled().len();
        let poll = Pin::new(&mut *self.0).poll_read(cx, buffer);
        self.1.fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        poll
    }
}
