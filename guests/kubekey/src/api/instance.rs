//! `KKInstance`.

use capstan_capi::{CONTROL_PLANE_LABEL, resource};
use capstan_sdk::{Conditions, ObjectMeta, OwnerReference, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{API_VERSION, ContainerManager, GROUP, Host, KKMachine, Repository, annotation};

/// One claimed host. The provider makes and deletes these.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KKInstance {
    pub metadata: ObjectMeta,
    pub spec: InstanceSpec,
    pub status: InstanceStatus,
}

resource!(KKInstance, API_VERSION, "kkinstances");

impl KKInstance {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// None for one that upstream made, until it needs work.
    pub fn progress(&self) -> Option<Progress> {
        let noted = self.annotation(annotation::PROGRESS)?;
        [Progress::Claimed, Progress::Started, Progress::Provisioned]
            .into_iter()
            .find(|it| it.as_str() == noted)
    }

    /// Whether nothing has been done to the host, by upstream either.
    pub fn is_untouched(&self) -> bool {
        self.progress() == Some(Progress::Claimed) && !self.status.conditions.is_true(BOOTSTRAPPED)
    }

    pub fn claimant(&self) -> Option<&OwnerReference> {
        self.metadata.find_owner(GROUP, KKMachine::KIND)
    }

    pub fn is_control_plane(&self) -> bool {
        self.metadata.labels.contains_key(CONTROL_PLANE_LABEL)
    }

    pub fn kubelet_version(&self) -> Option<&str> {
        self.status.node_info.as_ref().map(|info| info.kubelet_version.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Claimed,
    /// Jobs may have run on the host.
    Started,
    Provisioned,
}

impl Progress {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Claimed => "claimed",
            Self::Started => "started",
            Self::Provisioned => "provisioned",
        }
    }
}

/// The condition of the first phase.
pub const BOOTSTRAPPED: &str = "InstanceBootstrapped";
/// True once the kubelet has the version of the last upgrade.
pub const UPGRADED: &str = "KKInstanceInPlaceUpgraded";

/// The values of `status.instanceState`.
pub mod state {
    pub const PENDING: &str = "pending";
    pub const BOOTSTRAPPING: &str = "bootstrapping";
    pub const RUNNING: &str = "running";
    pub const UPGRADING: &str = "InPlaceUpgrading";
    pub const CLEANING: &str = "cleaning";
    pub const CLEANED: &str = "cleaned";
}

/// The inventory's entry, without its password and key, and the KKMachine's choice of software.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceSpec {
    #[serde(flatten)]
    pub host: Host,
    pub container_manager: ContainerManager,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<Repository>,
}

/// How far the host is, and how its Node is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceStatus {
    /// pending, bootstrapping, running, InPlaceUpgrading, cleaning or cleaned.
    pub instance_state: String,
    pub node_ref: Option<NodeReference>,
    pub node_info: Option<NodeInfo>,
    /// While this is set, the provider only deletes it.
    pub failure_reason: Option<String>,
    pub failure_message: Option<String>,
    pub conditions: Conditions,
}

/// The host's Node in the workload cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// What the Node says about itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInfo {
    pub architecture: String,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub container_runtime_version: String,
    pub kernel_version: String,
    pub kube_proxy_version: String,
    pub kubelet_version: String,
    #[serde(rename = "machineID")]
    pub machine_id: String,
    pub operating_system: String,
    pub os_image: String,
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
}
