//! `LXCMachine` and its template.

use std::collections::BTreeMap;

use capstan_capi::{MachineAddress, TemplateSpec};
use capstan_sdk::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Progress;

/// One instance, of the same name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LxcMachine {
    pub metadata: ObjectMeta,
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(oldSelf.providerID) || oldSelf.providerID == '' || has(self.providerID) && self.providerID == oldSelf.providerID",
        "message": "providerID cannot be changed once it is set",
    }]))]
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

/// What the LXCMachines of a control plane or MachineDeployment are made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LxcMachineTemplate {
    pub metadata: ObjectMeta,
    /// The template itself.
    pub spec: Option<TemplateSpec<MachineSpec>>,
}

/// What the instance is made of. Changes after it is created have no effect.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// Set to lxc:///NAME once the instance is provisioned.
    #[serde(rename = "providerID")]
    #[schemars(length(max = 512))]
    pub provider_id: String,
    /// Unset means container. kind runs a kindest/node image, which needs Incus.
    pub instance_type: InstanceType,
    /// Its size, such as c2-m4 for two CPUs and 4 GB.
    pub flavor: String,
    /// Its profiles. Unset means the daemon's default, and an empty list means none.
    pub profiles: Option<Vec<String>>,
    /// Devices, each as NAME,KEY=VALUE,KEY=VALUE. Entries with the same name are merged.
    #[schemars(inner(pattern(r"^[^,]+(,[^,=]+=[^,]*)+$")))]
    pub devices: Vec<String>,
    /// Further instance keys.
    pub config: BTreeMap<String, String>,
    /// Its image. Unset means the upstream project's image for the Machine's version.
    pub image: ImageSpec,
    /// A member or @group of a clustered daemon.
    pub target: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InstanceType {
    #[default]
    #[serde(rename = "")]
    Unset,
    Container,
    VirtualMachine,
    Kind,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ImageSpec {
    /// An alias. VERSION in it becomes the Machine's version. The prefixes ubuntu:, debian:, images:,
    /// capi:, capi-stg: and kind: choose a public server, and replace the other fields.
    pub name: String,
    /// A fingerprint.
    pub fingerprint: String,
    /// The URL of an image server. Unset means the daemon's own images.
    pub server: String,
    /// That server's protocol, such as simplestreams or oci.
    pub protocol: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    #[serde(flatten)]
    pub progress: Progress,
    /// The instance's name and addresses.
    pub addresses: Vec<MachineAddress>,
    /// The load balancer has taken in this control plane machine.
    pub load_balancer_configured: bool,
    /// The Node has its provider ID. It is set only where the LXCCluster has cloudProviderNodePatch.
    pub cloud_provider_node_patch_configured: bool,
}
