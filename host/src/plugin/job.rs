//! A slow step, running beside the folder's ticks.

use std::sync::Arc;

use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;

/// Dropping it cancels the work.
pub struct Job<T> {
    result: oneshot::Receiver<T>,
    _task: JoinSet<()>,
}

impl<T: Send + 'static> Job<T> {
    /// `done` brings the next tick forward.
    pub fn spawn(done: &Arc<Notify>, work: impl Future<Output = T> + Send + 'static) -> Self {
        let ((sender, result), mut task, done) = (oneshot::channel(), JoinSet::new(), done.clone());
        task.spawn(async move {
            let _ = sender.send(work.await);
            done.notify_one();
        });
        Self { result, _task: task }
    }

    /// Takes the result and empties the slot, if the job has finished.
    pub fn collect(slot: &mut Option<Self>) -> Option<T> {
        let result = slot.as_mut()?.result.try_recv().ok()?;
        *slot = None;
        Some(result)
    }
}
