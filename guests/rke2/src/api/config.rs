//! RKE2Config and its template.

use capstan_capi::BootstrapInitialization;
use capstan_sdk::{Conditions, ObjectMeta, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentConfig, Registries};

const API_VERSION: &str = "bootstrap.cluster.x-k8s.io/v1beta2";

/// How to turn one Machine, or the machines of one MachinePool, into RKE2 nodes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rke2Config {
    pub metadata: ObjectMeta,
    // Rendering applies the same rules. They are here, and not on the type, because upstream
    // does not hold templates to them.
    /// What to put on the node.
    #[serde(default, skip_serializing)]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "self.?agentConfig.?format.orValue('') != 'ignition' || !has(self.files) \
                || self.files.all(f, !has(f.encoding) || f.encoding == 'base64')",
            "message": "the encodings gzip and gzip+base64 cannot be used with Ignition",
            "fieldPath": ".files",
        },
        {
            "rule": "!self.?privateRegistriesConfig.?configs.hasValue() \
                || self.privateRegistriesConfig.configs.all(host, \
                has(self.privateRegistriesConfig.configs[host].authSecret) \
                || has(self.privateRegistriesConfig.configs[host].tls))",
            "message": "each registry needs authSecret, tls or both",
            "fieldPath": ".privateRegistriesConfig.configs",
        },
    ]))]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

impl Resource for Rke2Config {
    const API_VERSION: &'static str = API_VERSION;
    const KIND: &'static str = "RKE2Config";
    const PLURAL: &'static str = "rke2configs";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

/// What to put on the node.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// Files to write before any command runs.
    pub files: Vec<File>,
    /// Shell commands to run before RKE2 is installed.
    #[serde(rename = "preRKE2Commands")]
    pub pre_commands: Vec<String>,
    /// Shell commands to run after RKE2 has started.
    #[serde(rename = "postRKE2Commands")]
    pub post_commands: Vec<String>,
    #[schemars(extend("default" = {"format": "cloud-config"}))]
    pub agent_config: AgentConfig,
    pub private_registries_config: Registries,
    /// Compresses the boot data, for infrastructure that limits its size.
    pub gzip_user_data: bool,
}

/// A file to write on the node.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// An absolute path.
    pub path: String,
    /// USER or USER:GROUP.
    #[serde(default)]
    pub owner: String,
    /// An octal mode, such as "0640".
    #[serde(default)]
    pub permissions: String,
    pub encoding: Option<Encoding>,
    /// The content, unless contentFrom is set. In cloud-config, Jinja in it is evaluated.
    #[serde(default)]
    pub content: String,
    #[serde(default)]
    pub content_from: FileSource,
}

/// How the content is already encoded. The node decodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Encoding {
    #[serde(rename = "base64")]
    Base64,
    #[serde(rename = "gzip")]
    Gzip,
    #[serde(rename = "gzip+base64")]
    GzipBase64,
}

impl Encoding {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Base64 => "base64",
            Self::Gzip => "gzip",
            Self::GzipBase64 => "gzip+base64",
        }
    }
}

/// Takes the content, byte for byte, from another object.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.secret) || !has(self.configMap)", "message": "set secret or configMap, not both"},
]))]
pub struct FileSource {
    pub secret: Option<KeyReference>,
    pub config_map: Option<KeyReference>,
}

/// One key of a Secret or ConfigMap.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct KeyReference {
    pub name: String,
    /// Defaults to the config's. Any other needs a grant from the operator.
    #[serde(default)]
    pub namespace: String,
    pub key: String,
}

/// How far the boot data has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialization: Option<BootstrapInitialization>,
    /// The Secret that holds the boot data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_secret_name: Option<String>,
    /// The last generation that was handled without a fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Status {
    pub fn is_created(&self) -> bool {
        self.initialization.as_ref().is_some_and(|initialization| initialization.data_secret_created)
    }
}

/// A pattern from which Cluster API makes RKE2Configs.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Rke2ConfigTemplate {
    pub metadata: ObjectMeta,
    pub spec: TemplateSpec,
}

impl Resource for Rke2ConfigTemplate {
    const API_VERSION: &'static str = API_VERSION;
    const KIND: &'static str = "RKE2ConfigTemplate";
    const PLURAL: &'static str = "rke2configtemplates";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

/// The pattern.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct TemplateSpec {
    pub template: Template,
}

/// What each new RKE2Config starts as.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Template {
    pub spec: Spec,
}
