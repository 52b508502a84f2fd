//! What the host does for a guest outside the cluster.

mod cache;
pub mod call;
mod contact;
mod deadline;
pub mod dial;
mod downloads;
mod fetch;
mod http;
pub mod keys;
mod network;
mod pool;
mod ssh;
mod transfers;

use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;

use self::cache::Cache;
pub use self::contact::{Act, Contact};
pub use self::fetch::{Fetch, Fetcher};
pub use self::network::Network;
use crate::access::Reach;
use crate::model::Failure;

/// Asked just before anything is sent: whether it may be, and where to.
pub type Gate<'a> = dyn Fn() -> Result<Reach, Failure> + Send + Sync + 'a;

/// What all plugins share.
pub struct Outbound {
    cache: Arc<Cache>,
}

impl Outbound {
    pub fn new(downloads: PathBuf, most: ByteSize) -> Arc<Self> {
        Arc::new(Self { cache: Cache::new(downloads, most) })
    }

    /// `tenant` is the namespace of a tenant's plugin.
    pub fn network(&self, tenant: Option<&str>) -> Arc<Network> {
        Network::new(self.cache.clone(), tenant).into()
    }
}
