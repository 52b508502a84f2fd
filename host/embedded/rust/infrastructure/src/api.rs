//! The provider's kinds. Doc comments and attributes go into the CRDs.

use capstan_capi::{Endpoint, InfraInitialization, MachineAddress, Template};
use capstan_sdk::{Conditions, ObjectMeta, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha1";

/// What a cluster's machines share.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InfraCluster {
    pub metadata: ObjectMeta,
    pub spec: ClusterSpec,
    pub status: ClusterStatus,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    /// Where the cluster's API server answers.
    pub control_plane_endpoint: Endpoint,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    pub initialization: InfraInitialization,
    pub conditions: Conditions,
}

/// One machine.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InfraMachine {
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// What the machine boots from.
    pub image: String,
    /// The instance, as its Node names it. The provider sets this.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub initialization: InfraInitialization,
    pub addresses: Vec<MachineAddress>,
    pub conditions: Conditions,
}

/// What Cluster API copies for each Machine of a MachineDeployment or a control plane.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InfraMachineTemplate {
    pub metadata: ObjectMeta,
    pub spec: TemplateSpec,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TemplateSpec {
    pub template: Template<MachineSpec>,
}

impl Resource for InfraCluster {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "{{Name}}Cluster";
    const PLURAL: &str = "{{lower}}clusters";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Resource for InfraMachine {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "{{Name}}Machine";
    const PLURAL: &str = "{{lower}}machines";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Resource for InfraMachineTemplate {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "{{Name}}MachineTemplate";
    const PLURAL: &str = "{{lower}}machinetemplates";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}
