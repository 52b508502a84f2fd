//! The runtime that owns the bed's connections and tasks.
//!
//! Each `#[tokio::test]` has a runtime that ends with it, and would take along any pooled
//! connection that it had opened for a shared control plane.

use std::panic::resume_unwind;
use std::sync::LazyLock;

use tokio::runtime::{Builder, EnterGuard, Runtime};
use tokio::task::AbortHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("starting the bed's runtime")
});

/// Runs a future to its end, even if the caller stops waiting.
pub async fn run<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    RUNTIME.spawn(future).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}

pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    RUNTIME.spawn_blocking(work).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}

pub fn enter() -> EnterGuard<'static> {
    RUNTIME.enter()
}

/// A task that ends when this is dropped.
pub struct Task(AbortHandle);

impl Task {
    pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(future).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
