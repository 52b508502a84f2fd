//! Clusters other than the one that the host runs in.

use serde::Serialize;

/// A workload cluster, named by the Secret that holds its kubeconfig.
///
/// The plugin needs `get` on that Secret, and [`allow_in_workload`](crate::Plugin::allow_in_workload)
/// for what it does there. Namespaces there have no default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[must_use]
pub struct Workload {
    secret: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

impl Workload {
    /// The kubeconfig under `value` in this Secret, in the pass's namespace.
    pub fn from_secret(name: impl Into<String>) -> Self {
        Self { secret: name.into(), key: None, namespace: None }
    }

    /// Takes the kubeconfig from another key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Finds the Secret in another namespace, which needs a grant.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}
