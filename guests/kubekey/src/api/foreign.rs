//! The parts of other controllers' kinds that this provider reads.

use capstan_capi::{Bootstrap, CONTROL_PLANE_LABEL, resource};
use capstan_sdk::{Conditions, ObjectMeta};
use serde::Deserialize;

use super::NodeInfo;

pub const CONTROL_PLANE_GROUP: &str = "controlplane.cluster.x-k8s.io";
pub const CORE: &str = "cluster.x-k8s.io/v1beta2";
pub const SKIP_DRAIN: &str = "machine.cluster.x-k8s.io/exclude-node-draining";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
}

resource!(
    Machine,
    CORE,
    "machines",
    &[
        "/metadata/annotations/machine.cluster.x-k8s.io~1exclude-node-draining",
        "/metadata/deletionTimestamp",
        "/metadata/labels",
        "/metadata/ownerReferences",
        "/spec/bootstrap/dataSecretName",
        "/spec/clusterName",
        "/spec/deletion",
        "/spec/providerID",
        "/spec/version",
    ]
);

impl Machine {
    pub fn is_control_plane(&self) -> bool {
        self.metadata.labels.contains_key(CONTROL_PLANE_LABEL)
    }

    pub fn data_secret_name(&self) -> Option<&str> {
        self.spec.bootstrap.data_secret_name.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub bootstrap: Bootstrap,
    pub cluster_name: String,
    pub deletion: Deletion,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deletion {
    pub node_drain_timeout_seconds: i64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: ObjectMeta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

resource!(
    Node,
    "v1",
    "nodes",
    &[
        "/metadata/annotations/kkinstance.infrastructure.cluster.x-k8s.io~1uncordon-after-upgrade",
        "/spec/providerID",
        "/spec/unschedulable",
        "/status/conditions",
        "/status/nodeInfo",
    ]
);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub unschedulable: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub conditions: Conditions,
    pub node_info: NodeInfo,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: ObjectMeta,
}

resource!(
    Pod,
    "v1",
    "pods",
    &[
        "/metadata/annotations/kubernetes.io~1config.mirror",
        "/metadata/creationTimestamp",
        "/metadata/deletionTimestamp",
        "/metadata/ownerReferences",
    ]
);

impl Pod {
    /// Whether it belongs to its Node, so that a drain leaves it.
    pub fn is_bound_to_node(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
            || self.metadata.find_owner("apps", "DaemonSet").is_some()
    }
}
