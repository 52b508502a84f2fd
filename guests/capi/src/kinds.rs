//! The parts of the core kinds that providers read.
//!
//! Each is read with field selection, so a change to any other part wakes nothing. A provider that
//! needs other parts declares its own [`Resource`] for the kind.

#![allow(missing_docs, reason = "these are Cluster API's own fields")]

use capstan_sdk::{Conditions, Object, ObjectMeta, Resource, Secret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CLUSTER_NAME_LABEL, Reference, SECRET_TYPE};

const API_VERSION: &str = "cluster.x-k8s.io/v1beta2";
const DELETION_POINTER: &str = "/metadata/deletionTimestamp";
const CLUSTER_NAME_LABEL_POINTER: &str = "/metadata/labels/cluster.x-k8s.io~1cluster-name";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cluster {
    /// Only its identity and its deletion.
    pub metadata: ObjectMeta,
    pub spec: ClusterSpec,
    pub status: ClusterStatus,
}

impl Resource for Cluster {
    const API_VERSION: &'static str = API_VERSION;
    const KIND: &'static str = "Cluster";
    const PLURAL: &'static str = "clusters";
    const FIELDS: &'static [&'static str] = &[
        DELETION_POINTER,
        "/spec/paused",
        "/spec/clusterNetwork",
        "/spec/controlPlaneEndpoint",
        "/spec/controlPlaneRef",
        "/spec/infrastructureRef",
        "/status/initialization",
        "/status/conditions",
    ];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Cluster {
    /// `CLUSTER-SUFFIX`, as a cluster's Secrets and ConfigMaps are named.
    pub fn object_name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name())
    }

    /// An empty Secret with the type and label that the core expects, and this controlling owner.
    pub fn new_secret(&self, name: &str, owner: &impl Object) -> Secret {
        let metadata = ObjectMeta::named(name).label(CLUSTER_NAME_LABEL, self.name());
        Secret::new(metadata.owner(owner.controller_reference())).of_type(SECRET_TYPE)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterSpec {
    pub paused: bool,
    pub cluster_network: ClusterNetwork,
    pub control_plane_endpoint: Endpoint,
    pub control_plane_ref: Option<Reference>,
    pub infrastructure_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterNetwork {
    pub api_server_port: Option<i32>,
    pub service_domain: String,
    pub pods: NetworkRanges,
    pub services: NetworkRanges,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NetworkRanges {
    pub cidr_blocks: Vec<String>,
}

/// Where an API server answers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Endpoint {
    /// A name or an address.
    pub host: String,
    /// A TCP port.
    pub port: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClusterStatus {
    pub initialization: ClusterInitialization,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterInitialization {
    pub infrastructure_provisioned: bool,
    pub control_plane_initialized: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    /// Its identity, its deletion, its owners and the cluster label.
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
}

impl Resource for Machine {
    const API_VERSION: &'static str = API_VERSION;
    const KIND: &'static str = "Machine";
    const PLURAL: &'static str = "machines";
    const FIELDS: &'static [&'static str] = &[
        DELETION_POINTER,
        CLUSTER_NAME_LABEL_POINTER,
        "/metadata/ownerReferences",
        "/spec/clusterName",
        "/spec/version",
        "/spec/failureDomain",
        "/spec/bootstrap/dataSecretName",
    ];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSpec {
    pub cluster_name: String,
    pub version: Option<String>,
    pub failure_domain: Option<String>,
    pub bootstrap: Bootstrap,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Bootstrap {
    pub data_secret_name: Option<String>,
}

impl MachineSpec {
    /// The Secret of boot data that the core has already taken, if any.
    pub fn data_secret_name(&self) -> Option<&str> {
        self.bootstrap.data_secret_name.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MachinePool {
    /// Its identity, its deletion and the cluster label.
    pub metadata: ObjectMeta,
    pub spec: MachinePoolSpec,
}

impl Resource for MachinePool {
    const API_VERSION: &'static str = API_VERSION;
    const KIND: &'static str = "MachinePool";
    const PLURAL: &'static str = "machinepools";
    const FIELDS: &'static [&'static str] = &[
        DELETION_POINTER,
        CLUSTER_NAME_LABEL_POINTER,
        "/spec/clusterName",
        "/spec/template/spec/clusterName",
        "/spec/template/spec/version",
        "/spec/template/spec/failureDomain",
        "/spec/template/spec/bootstrap/dataSecretName",
    ];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachinePoolSpec {
    pub cluster_name: String,
    pub template: MachineTemplate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MachineTemplate {
    pub spec: MachineSpec,
}
