//! The four kinds. Doc comments here become the descriptions in their CRDs.
//!
//! As in the Go API, empty text means that a field is not set.

mod cluster;
mod machine;

use capstan_capi::{InfraInitialization, resource};
use capstan_sdk::Conditions;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cluster::*;
pub use self::machine::*;

const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha2";

resource!(LxcCluster as "LXCCluster", API_VERSION, "lxcclusters");
resource!(LxcClusterTemplate as "LXCClusterTemplate", API_VERSION, "lxcclustertemplates");
resource!(LxcMachine as "LXCMachine", API_VERSION, "lxcmachines");
resource!(LxcMachineTemplate as "LXCMachineTemplate", API_VERSION, "lxcmachinetemplates");

/// How far provisioning has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Progress {
    /// It is ready for use. Cores that use the v1beta1 contract read this.
    pub ready: bool,
    /// Cores that use the v1beta2 contract read this.
    pub initialization: Option<InfraInitialization>,
    /// Ready, Paused, and one for each step.
    pub conditions: Conditions,
    /// Only in CRDs of the v1beta1 contract, where it holds Paused.
    #[schemars(skip)]
    pub v1beta2: Option<StandardConditions>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StandardConditions {
    pub conditions: Conditions,
}
