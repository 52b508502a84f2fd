//! The provider's kinds. Doc comments and attributes go into the CRDs.

use capstan_capi::{BootstrapInitialization, Template};
use capstan_sdk::{Conditions, ObjectMeta, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const API_VERSION: &str = "bootstrap.cluster.x-k8s.io/v1alpha1";

/// How one machine boots.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// Shell commands to run at the first boot, in order.
    pub commands: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub initialization: BootstrapInitialization,
    /// The Secret that holds the boot data.
    pub data_secret_name: Option<String>,
    pub conditions: Conditions,
}

/// What Cluster API copies for each Machine of a MachineDeployment.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ConfigTemplate {
    pub metadata: ObjectMeta,
    pub spec: TemplateSpec,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TemplateSpec {
    pub template: Template<Spec>,
}

impl Resource for Config {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "{{Name}}Config";
    const PLURAL: &str = "{{lower}}configs";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Resource for ConfigTemplate {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "{{Name}}ConfigTemplate";
    const PLURAL: &str = "{{lower}}configtemplates";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}
