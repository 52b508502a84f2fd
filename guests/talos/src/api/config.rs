//! `TalosConfig`, which belongs to the Talos bootstrap provider.

use capstan_sdk::{ObjectMeta, Redacted, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TalosConfig {
    pub metadata: ObjectMeta,
    pub spec: ConfigSpec,
    #[serde(skip_serializing)]
    pub status: ConfigStatus,
}

impl Resource for TalosConfig {
    const API_VERSION: &'static str = "bootstrap.cluster.x-k8s.io/v1alpha3";
    const KIND: &'static str = "TalosConfig";
    const PLURAL: &'static str = "talosconfigs";
    const FIELDS: &'static [&'static str] = &["/metadata/annotations", "/metadata/ownerReferences", "/spec"];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigStatus {
    pub talos_config: Redacted<String>,
}

// Empty values mean unset, so two specs that Go finds equal are equal here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["generateType"]))]
pub struct ConfigSpec {
    /// The kind of machine configuration to generate. With none, data is used.
    #[schemars(length(max = 32))]
    pub generate_type: String,
    /// The Talos version to generate it for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub talos_version: String,
    /// A whole machine configuration.
    #[serde(skip_serializing_if = "is_default")]
    pub data: Redacted<String>,
    /// JSON patches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub config_patches: Vec<ConfigPatch>,
    /// Strategic merge patches, as YAML.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub strategic_patches: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub hostname: Hostname,
    // What a newer CRD of upstream's admits is passed on.
    #[serde(flatten)]
    #[schemars(skip)]
    pub newer: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigPatch {
    pub op: String,
    pub path: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub value: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hostname {
    /// Where the hostname comes from, such as MachineName.
    pub source: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
