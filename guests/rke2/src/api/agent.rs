//! The settings of one node.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Reference;

/// Settings for every kind of node, servers included.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentConfig {
    #[schemars(extend("default" = "cloud-config"))]
    pub format: Format,
    pub additional_user_data: AdditionalUserData,
    pub ntp: Ntp,
    /// Installs from /opt/install.sh and /opt/rke2-artifacts, which the image must hold.
    pub air_gapped: bool,
    /// The SHA-256 that the checksum list in /opt/rke2-artifacts must have.
    pub air_gapped_checksum: String,
    pub cis_profile: Option<CisProfile>,

    /// Labels that the node registers with, as KEY=VALUE.
    pub node_labels: Vec<String>,
    /// Taints that the node registers with, as KEY=VALUE:EFFECT.
    pub node_taints: Vec<String>,
    /// Not part of the boot data. The RKE2 control plane provider applies them to its nodes.
    pub node_annotations: BTreeMap<String, String>,
    /// Accepted for compatibility. It has no effect.
    pub node_name: String,

    /// Where RKE2 keeps its state.
    pub data_dir: String,
    /// The socket of a container runtime to use in place of RKE2's containerd.
    pub container_runtime_endpoint: String,
    /// The snapshotter that containerd uses.
    pub snapshotter: String,
    /// Turns on SELinux in containerd.
    #[serde(rename = "enableContainerdSElinux")]
    pub selinux: bool,
    /// The image from which RKE2 takes containerd, the kubelet and their tools.
    pub runtime_image: String,
    /// The registry from which all of RKE2's own images come.
    pub system_default_registry: String,
    /// The local port through which the node reaches the servers.
    pub load_balancer_port: i64,
    /// The path, on the node, of a Pod Security Admission configuration.
    pub pod_security_admission_config_file: String,
    /// Makes the kubelet fail, and not change them, if kernel settings differ from its own.
    pub protect_kernel_defaults: bool,
    /// The path, on the node, of a kubelet to use in place of RKE2's.
    pub kubelet_path: String,
    /// Only extraArgs has an effect.
    pub kubelet: Component,
    pub kube_proxy: Component,
    /// A ConfigMap whose key resolv.conf the kubelet gives to Pods.
    pub resolv_conf: Option<Reference>,
    /// A ConfigMap with the keys credential-config.yaml and credential-provider-binaries (a folder).
    pub image_credential_provider_config_map: Option<Reference>,
}

/// The kind of boot data that the node's image reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    CloudConfig,
    Ignition,
}

impl Format {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::CloudConfig => "cloud-config",
            Self::Ignition => "ignition",
        }
    }
}

/// Hardens the node. cis and cis-1.23 need version 1.25 or later, the others an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum CisProfile {
    #[serde(rename = "cis")]
    Current,
    #[serde(rename = "cis-1.23")]
    V1_23,
    #[serde(rename = "cis-1.5")]
    V1_5,
    #[serde(rename = "cis-1.6")]
    V1_6,
}

impl CisProfile {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "cis",
            Self::V1_23 => "cis-1.23",
            Self::V1_5 => "cis-1.5",
            Self::V1_6 => "cis-1.6",
        }
    }
}

/// More boot data. In cloud-config, its keys write_files, ntp and runcmd are left out.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.config) || !has(self.data)", "message": "set config or data, not both"},
]))]
pub struct AdditionalUserData {
    /// A cloud-config document or, with Ignition, a Butane document.
    pub config: String,
    /// Top-level cloud-config keys, each with its value as YAML. Ignition does not use them.
    pub data: BTreeMap<String, String>,
    /// Makes warnings about the Butane document errors.
    pub strict: bool,
}

/// Where the node gets the time.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Ntp {
    /// False keeps the servers from being used.
    pub enabled: Option<bool>,
    /// With none, the image's own settings stay.
    pub servers: Vec<String>,
}

/// Changes to one Kubernetes component.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    /// Further flags, as NAME=VALUE.
    pub extra_args: Vec<String>,
    /// Further environment variables.
    pub extra_env: BTreeMap<String, String>,
    /// Further mounts, from a path on the node to a path in the container.
    pub extra_mounts: BTreeMap<String, String>,
    /// An image to run in place of RKE2's.
    pub override_image: String,
}
