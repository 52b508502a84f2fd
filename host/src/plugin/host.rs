//! What all supervisors work with.

use std::sync::Arc;

use tokio::sync::Notify;

use super::DataDir;
use super::library::Library;
use crate::outbound::Outbound;
use crate::reconcile::Reconciler;
use crate::sandbox::Sandbox;

pub struct Host {
    pub(super) library: Library,
    pub(super) reconciler: Arc<Reconciler>,
    pub(super) outbound: Arc<Outbound>,
    pub(super) data: DataDir,
    /// A job has finished.
    pub(super) stirred: Arc<Notify>,
}

impl Host {
    pub fn new(
        sandbox: Arc<Sandbox>,
        reconciler: Arc<Reconciler>,
        outbound: Arc<Outbound>,
        data: DataDir,
    ) -> Arc<Self> {
        Arc::new(Self { library: Library::new(sandbox), reconciler, outbound, data, stirred: Arc::default() })
    }

    pub(super) fn is_leading(&self) -> bool {
        self.reconciler.api.check_leading().is_ok()
    }
}
