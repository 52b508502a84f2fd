//! `KKMachine` and its template.

use capstan_capi::{InfraInitialization, MachineAddress, TemplateSpec, resource};
use capstan_sdk::{Conditions, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{API_VERSION, ContainerManager, Repository};

/// A Machine's request for one host of the inventory.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KKMachine {
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

resource!(
    KKMachine,
    API_VERSION,
    "kkmachines",
    &["/metadata/annotations", "/metadata/ownerReferences", "/spec"]
);

impl KKMachine {
    /// The name of the KKInstance that it is bound to.
    pub fn instance_name(&self) -> Option<&str> {
        self.spec.provider_id.rsplit('/').next().filter(|name| !name.is_empty())
    }
}

/// Which hosts qualify, and what is installed on the one that is claimed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// Set by the provider: kk:///CLUSTER/INSTANCE.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Set by the provider: the KKInstance's name.
    #[serde(rename = "instanceID")]
    pub instance_id: String,
    /// The first free host that has the first of these roles is claimed, or else the next role's.
    pub roles: Vec<String>,
    pub container_manager: ContainerManager,
    pub repository: Option<Repository>,
}

/// Whether the host is a Node.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    /// The Node has its provider ID. Cores that use the v1beta1 contract read this.
    pub ready: bool,
    /// Cores that use the v1beta2 contract read this.
    pub initialization: Option<InfraInitialization>,
    pub addresses: Vec<MachineAddress>,
    /// The KKInstance's state.
    pub instance_state: String,
    /// Set when the Machine must be replaced.
    pub failure_reason: Option<String>,
    pub failure_message: Option<String>,
    pub conditions: Conditions,
}

/// The KKMachines of a control plane or a MachineDeployment.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KKMachineTemplate {
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: TemplateSpec<MachineSpec>,
}

resource!(KKMachineTemplate, API_VERSION, "kkmachinetemplates");
