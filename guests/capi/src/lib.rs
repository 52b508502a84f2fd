//! The Cluster API contract, for Capstan plugins. Core kinds are read at v1beta2.
//!
//! A provider's pass is a list of [`Step`]s. Each gives its value, or a [`Halt`] that says why the
//! pass ends here and becomes a condition. No wait needs a timer: the step has read what it waits
//! for, so the host wakes the object when that changes.

#![warn(missing_docs)]

mod authority;
mod conditions;
mod content;
mod contract;
mod data_secret;
mod infrastructure;
mod init_lock;
mod kinds;
mod owner;
mod reference;
mod resource;
mod step;
mod version;

pub use authority::Authority;
pub use conditions::{ConditionWriter, DATA_SECRET_AVAILABLE, PAUSED, READY};
pub use content::{SecretKey, require, secret_bytes, secret_text};
pub use contract::{Contract, provider_crd};
pub use data_secret::{BootstrapInitialization, DataSecret, StoredData, refused_secret};
pub use infrastructure::{
    AddressType, InfraInitialization, MachineAddress, Template, TemplateMetadata, TemplateSpec,
};
pub use init_lock::{InitLock, Role};
pub use kinds::*;
pub use owner::{Owner, is_paused, load_owner};
pub use reference::Reference;
pub use step::{Halt, Step};
pub use version::Version;

/// The API group of the core kinds.
pub const GROUP: &str = "cluster.x-k8s.io";

/// The label that ties an object to its Cluster.
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// The annotation that pauses one object, whatever its value.
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";

/// The label of a control plane's Machines, whatever its value.
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";

/// The annotation of an infrastructure cluster that its provider must leave alone.
pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";

/// The `type` of the Secrets that providers write.
pub const SECRET_TYPE: &str = "cluster.x-k8s.io/secret";

/// The file that boot data creates on a machine when it has succeeded.
pub const SUCCESS_MARKER: &str = "/run/cluster-api/bootstrap-success.complete";
