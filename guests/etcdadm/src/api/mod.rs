//! `EtcdadmConfig`. Doc comments here become the descriptions in its CRD.
//!
//! As in the Go API, empty text means that a field is not set.

mod bottlerocket;
mod machine;

use capstan_capi::BootstrapInitialization;
use capstan_sdk::{Conditions, ObjectMeta, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::bottlerocket::*;
pub use self::machine::*;

/// The boot data of one member of an external etcd cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EtcdadmConfig {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

impl Resource for EtcdadmConfig {
    const API_VERSION: &'static str = "bootstrap.cluster.x-k8s.io/v1beta1";
    const KIND: &'static str = "EtcdadmConfig";
    const PLURAL: &'static str = "etcdadmconfigs";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

/// What goes into the data. Changes after the data is made have no effect.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The kind of data to make. Unset means cloud-config.
    pub format: Option<Format>,
    /// The image already has etcdadm, so nothing installs it.
    pub etcdadm_builtin: bool,
    /// Shell commands that install etcdadm, in place of the default download. cloud-config only.
    pub etcdadm_install_commands: Vec<String>,
    /// Shell commands that run before all others. cloud-config only.
    pub pre_etcdadm_commands: Vec<String>,
    /// Shell commands that run after etcdadm. cloud-config only.
    pub post_etcdadm_commands: Vec<String>,
    /// Which etcd to install, and where. cloud-config only.
    pub cloud_init_config: Option<CloudInitConfig>,
    /// Images and system settings. Needed for Bottlerocket, and used only there.
    pub bottlerocket_config: Option<BottlerocketConfig>,
    /// The TLS cipher suites that etcd accepts, separated by commas.
    pub cipher_suites: String,
    /// Further files to write.
    pub files: Vec<File>,
    /// Accounts to create. Bottlerocket takes only their SSH keys.
    pub users: Vec<User>,
    /// Time synchronization.
    pub ntp: Option<Ntp>,
    /// The proxy through which images are pulled.
    pub proxy: Option<Proxy>,
    /// A registry that stands in for public.ecr.aws.
    pub registry_mirror: Option<RegistryMirror>,
    /// Further certificates to trust. Bottlerocket only.
    pub cert_bundles: Vec<CertBundle>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    CloudConfig,
    Bottlerocket,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudInitConfig {
    /// etcdadm's --version.
    pub version: String,
    /// etcdadm's --release-url.
    #[serde(rename = "etcdReleaseURL")]
    pub etcd_release_url: String,
    /// etcdadm's --install-dir.
    pub install_dir: String,
}

/// Whether the data exists, or why not.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The data is stored. Cores that use the v1beta1 contract read this.
    pub ready: bool,
    /// Cores that use the v1beta2 contract read this.
    pub initialization: Option<BootstrapInitialization>,
    /// The Secret that holds the data.
    pub data_secret_name: Option<String>,
    /// Ready, DataSecretAvailable and Paused.
    pub conditions: Conditions,
}
