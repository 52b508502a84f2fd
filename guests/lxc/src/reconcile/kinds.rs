//! The parts of other controllers' kinds that are read here. Each wake-up costs calls to the daemon,
//! so these are narrow.

use capstan_capi::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, Cluster, MachineSpec, Reference};
use capstan_sdk::{Context, Get, Object, ObjectMeta, Resource, Result};
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Machine {
    metadata: ObjectMeta,
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(flatten)]
    pub common: MachineSpec,
    pub infrastructure_ref: Option<Reference>,
}

impl Resource for Machine {
    const API_VERSION: &'static str = capstan_capi::Machine::API_VERSION;
    const KIND: &'static str = capstan_capi::Machine::KIND;
    const PLURAL: &'static str = capstan_capi::Machine::PLURAL;
    const FIELDS: &'static [&'static str] = &[
        "/metadata/labels/cluster.x-k8s.io~1cluster-name",
        "/metadata/labels/cluster.x-k8s.io~1control-plane",
        "/spec/version",
        "/spec/bootstrap/dataSecretName",
        "/spec/infrastructureRef",
    ];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Machine {
    pub fn is_control_plane(&self) -> bool {
        self.metadata.labels.contains_key(CONTROL_PLANE_LABEL)
    }

    pub fn version(&self) -> Option<&str> {
        self.spec.common.version.as_deref().filter(|version| !version.is_empty())
    }
}

/// A Node of a workload cluster. Its lists are written back whole, so their entries are kept whole.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: ObjectMeta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub taints: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub addresses: Vec<Value>,
}

impl Resource for Node {
    const API_VERSION: &'static str = "v1";
    const KIND: &'static str = "Node";
    const PLURAL: &'static str = "nodes";
    const FIELDS: &'static [&'static str] = &["/spec/providerID", "/spec/taints", "/status/addresses"];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

pub fn cluster_label(metadata: &ObjectMeta) -> Option<&str> {
    metadata.labels.get(CLUSTER_NAME_LABEL).map(String::as_str).filter(|name| !name.is_empty())
}

/// A Cluster without its conditions, which change often.
pub fn cluster(cx: &mut Context, name: &str) -> Result<Option<Cluster>> {
    let fields: Vec<_> =
        Cluster::FIELDS.iter().copied().filter(|field| *field != "/status/conditions").collect();
    cx.get(Get::named(name).fields(&fields))
}

pub fn is_control_plane_initialized(cx: &mut Context, cluster: &Cluster) -> Result<bool> {
    if cluster.status.initialization.control_plane_initialized {
        return Ok(true);
    }
    let whole = cx.get::<Cluster>(cluster.name())?;
    Ok(whole.is_some_and(|cluster| cluster.status.conditions.is_true("ControlPlaneInitialized")))
}
