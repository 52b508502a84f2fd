//! The four kinds. Doc comments here become the descriptions in their CRDs.
//!
//! As in the Go API, empty text means that a field is not set.

mod cluster;
mod machine;

use capstan_capi::InfraInitialization;
use capstan_sdk::{Conditions, ObjectMeta, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cluster::*;
pub use self::machine::*;

macro_rules! resource {
    ($type:ty, $kind:literal, $plural:literal) => {
        impl Resource for $type {
            const API_VERSION: &'static str = "infrastructure.cluster.x-k8s.io/v1alpha2";
            const KIND: &'static str = $kind;
            const PLURAL: &'static str = $plural;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }
        }
    };
}

resource!(LxcCluster, "LXCCluster", "lxcclusters");
resource!(LxcClusterTemplate, "LXCClusterTemplate", "lxcclustertemplates");
resource!(LxcMachine, "LXCMachine", "lxcmachines");
resource!(LxcMachineTemplate, "LXCMachineTemplate", "lxcmachinetemplates");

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

/// The template itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TemplateSpec<Spec> {
    pub template: capstan_capi::Template<Spec>,
}
