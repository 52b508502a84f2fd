//! The kinds that this plugin owns or reads. Their doc comments are the CRDs' descriptions.

mod agent;
mod config;
mod control_plane;
mod registries;

pub use agent::*;
pub use config::*;
pub use control_plane::*;
pub use registries::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// A Secret or ConfigMap. Only its name and namespace are used, and both are needed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Reference {
    pub name: String,
    /// Another namespace than the config's needs a grant from the operator.
    pub namespace: String,
    api_version: String,
    kind: String,
    uid: String,
    resource_version: String,
    field_path: String,
}

impl Reference {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::default() }
    }

    /// `None` for `{}`, which Go clients write where a reference is not optional in their types.
    pub fn if_set(&self) -> Option<&Self> {
        (*self != Self::default()).then_some(self)
    }
}
