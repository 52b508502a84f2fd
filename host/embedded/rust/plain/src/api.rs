//! The plugin's kind. Doc comments and attributes go into its CRD.

use capstan_sdk::{Conditions, ObjectMeta, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Someone to greet.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Greeting {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Whom to greet.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// What the ConfigMap says.
    pub message: String,
    pub conditions: Conditions,
}

impl Resource for Greeting {
    const API_VERSION: &str = "{{name}}.example.com/v1alpha1";
    const KIND: &str = "Greeting";
    const PLURAL: &str = "greetings";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}
