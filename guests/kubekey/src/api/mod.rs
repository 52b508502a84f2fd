//! The provider's kinds. Doc comments on them become the descriptions in their CRDs.
//!
//! As in the Go API, empty text means that a field is not set.

mod cluster;
pub(crate) mod crds;
pub(crate) mod foreign;
mod instance;
mod inventory;
mod machine;
mod software;

pub use self::cluster::*;
pub use self::instance::*;
pub use self::inventory::*;
pub use self::machine::*;
pub use self::software::*;

const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
pub const GROUP: &str = "infrastructure.cluster.x-k8s.io";

pub const CLUSTER_FINALIZER: &str = "kkcluster.infrastructure.cluster.x-k8s.io";
pub const MACHINE_FINALIZER: &str = "kkmachine.infrastructure.cluster.x-k8s.io";
pub const INSTANCE_FINALIZER: &str = "kkinstance.infrastructure.cluster.x-k8s.io";

/// The label that holds the KKCluster's name.
pub const KK_CLUSTER_LABEL: &str = "kkcluster.infrastructure.cluster.x-k8s.io/cluster-name";

/// Only the first is upstream's. The others are not in a status, because a move drops that.
pub mod annotation {
    /// On a KKCluster, and from there on its KKInstances: the version to upgrade to.
    pub const UPGRADE: &str = "kkcluster.infrastructure.cluster.x-k8s.io/in-place-upgrade-version";
    /// On a Cluster during an upgrade: `true` if the upgrade paused it, `false` if it was paused.
    pub const RESUME: &str = "kkcluster.infrastructure.cluster.x-k8s.io/resume-after-upgrade";
    /// The same for a Node and its cordon.
    pub const UNCORDON: &str = "kkinstance.infrastructure.cluster.x-k8s.io/uncordon-after-upgrade";
    /// On a KKInstance: its [`Progress`](super::Progress).
    pub const PROGRESS: &str = "kkinstance.infrastructure.cluster.x-k8s.io/progress";
    /// On a KKInstance: names the folder of its jobs, which a later claim of the host must not find.
    pub const CLAIM: &str = "kkinstance.infrastructure.cluster.x-k8s.io/claim";
    /// On a KKInstance: the key that its host showed at first contact.
    pub const HOST_KEY: &str = "kkinstance.infrastructure.cluster.x-k8s.io/host-key";
    /// On a KKInstance or its KKMachine, with any value: delete it without cleaning the host.
    pub const SKIP_CLEANUP: &str = "kkinstance.infrastructure.cluster.x-k8s.io/skip-cleanup";
}

/// The text, or the default if it is not set.
pub(crate) fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}
