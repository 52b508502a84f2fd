//! What the kinds of every infrastructure provider hold.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The steps of provisioning that are done. They never turn back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InfraInitialization {
    /// The infrastructure is ready for use.
    pub provisioned: bool,
}

/// One way to reach a machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MachineAddress {
    /// What sort of address it is.
    #[serde(rename = "type")]
    pub type_: AddressType,
    /// A name or an IP address.
    #[schemars(length(min = 1, max = 256))]
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "these are a Node's address types")]
pub enum AddressType {
    Hostname,
    InternalIP,
    ExternalIP,
    InternalDNS,
    ExternalDNS,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a doc comment would become a description in each provider's CRD")]
pub struct TemplateSpec<Spec> {
    pub template: Template<Spec>,
}

/// What each object that is made from a template starts with.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Template<Spec> {
    /// Its labels and annotations.
    #[serde(default)]
    pub metadata: TemplateMetadata,
    /// Its spec.
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[allow(missing_docs, reason = "as in any object")]
pub struct TemplateMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}
