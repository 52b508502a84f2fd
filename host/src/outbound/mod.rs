//! What the host does for a guest outside the cluster.

pub mod keys;

use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;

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
