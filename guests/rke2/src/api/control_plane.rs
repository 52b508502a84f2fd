//! The part of RKE2ControlPlane that goes into boot data. Its CRD and controller are upstream's.

use capstan_sdk::{ObjectMeta, Resource};
use serde::Deserialize;

use super::{Component, Reference};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ControlPlane {
    pub metadata: ObjectMeta,
    pub spec: ControlPlaneSpec,
    pub status: ControlPlaneStatus,
}

impl ControlPlane {
    pub const GROUP: &str = "controlplane.cluster.x-k8s.io";

    /// Whether it dates from before the provider made etcd's CAs. RKE2 then makes its own.
    pub fn is_legacy(&self) -> bool {
        self.metadata.annotations.contains_key("controlplane.cluster.x-k8s.io/legacy")
    }
}

impl Resource for ControlPlane {
    const API_VERSION: &'static str = "controlplane.cluster.x-k8s.io/v1beta2";
    const KIND: &'static str = "RKE2ControlPlane";
    const PLURAL: &'static str = "rke2controlplanes";
    const FIELDS: &'static [&'static str] = &[
        "/metadata/annotations/controlplane.cluster.x-k8s.io~1legacy",
        "/spec/serverConfig",
        "/spec/manifestsConfigMapReference",
        "/status/availableServerIPs",
    ];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControlPlaneSpec {
    pub server_config: ServerConfig,
    pub manifests_config_map_reference: Reference,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ControlPlaneStatus {
    #[serde(rename = "availableServerIPs")]
    pub servers: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerConfig {
    pub advertise_address: String,
    pub bind_address: String,
    pub tls_san: Vec<String>,
    #[serde(rename = "clusterDNS")]
    pub cluster_dns: String,
    pub cluster_domain: String,
    pub service_node_port_range: String,
    pub cni: String,
    pub cni_multus_enable: bool,
    pub embedded_registry: bool,
    pub supervisor_metrics: bool,
    pub cloud_provider_name: String,
    pub cloud_provider_config_map: Option<Reference>,
    pub disable_components: DisabledComponents,
    #[serde(rename = "kubeAPIServer")]
    pub kube_api_server: Component,
    pub kube_scheduler: Component,
    pub kube_controller_manager: Component,
    pub cloud_controller_manager: Component,
    pub etcd: Etcd,
    pub audit_policy_secret: Option<Reference>,
    pub external_datastore_secret: Option<Reference>,
    pub secrets_encryption: Option<SecretsEncryption>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DisabledComponents {
    pub kubernetes_components: Vec<String>,
    pub plugin_components: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Etcd {
    pub expose_metrics: bool,
    pub backup_config: Backup,
    pub custom_config: Component,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backup {
    pub disable_automatic_snapshots: Option<bool>,
    pub directory: String,
    pub snapshot_name: String,
    pub retention: String,
    pub schedule_cron: String,
    pub s3: Option<S3>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct S3 {
    pub endpoint: String,
    pub bucket: String,
    pub region: String,
    pub folder: String,
    pub enforce_ssl_verify: bool,
    pub s3_credential_secret: Option<Reference>,
    #[serde(rename = "endpointCAsecret")]
    pub endpoint_ca_secret: Option<Reference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretsEncryption {
    pub provider: String,
    pub encryption_key_secret: Reference,
}
