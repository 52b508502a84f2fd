//! How a workload cluster is named.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The cluster that a Secret's kubeconfig leads to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub secret: String,
    #[serde(default = "usual_key")]
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Tells the host's connections apart, so that each wakes only its own readers. 0 in a guest's request.
    #[serde(skip)]
    pub connection: u64,
}

fn usual_key() -> String {
    "value".to_owned()
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_deref().filter(|namespace| !namespace.is_empty()) {
            Some(namespace) => write!(f, "the cluster of Secret {namespace}/{}", self.secret),
            None => write!(f, "the cluster of Secret {}", self.secret),
        }
    }
}
