//! What the host does for a guest outside the cluster.

mod deadline;
pub mod dial;
mod fetch;
mod http;
pub mod keys;
mod pool;

use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;

pub use self::fetch::{Fetch, Fetcher};
use crate::access::Reach;
use crate::model::Failure;

/// Asked just before anything is sent: whether it may be, and where to.
pub type Gate<'a> = dyn Fn() -> Result<Reach, Failure> + Send + Sync + 'a;

/// What all plugins share.
pub struct Outbound {}

/// One plugin's connections and transfers. They end with it.
pub struct Network {}

impl Outbound {
    pub fn new(_downloads: PathBuf, _most: ByteSize) -> Arc<Self> {
        Arc::new(Self {})
    }

    /// `tenant` is the namespace of a tenant's plugin.
    pub fn network(self: &Arc<Self>, _tenant: Option<&str>) -> Arc<Network> {
        Arc::new(Network {})
    }
}
