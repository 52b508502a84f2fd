//! `spec.source`: where a resource's code comes from.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::plugin::load::digest_of;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct SourceSpec {
    #[serde(flatten)]
    pub location: Location,
    /// What `cosign sign-blob` made. An OCI artifact's signature is in its registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// PEM, trusted beside the system's roots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Location {
    Oci {
        reference: String,
        pull_secret: Option<Named>,
        #[serde(default)]
        plain_http: bool,
    },
    Https {
        url: String,
        sha256: String,
    },
    ConfigMap {
        #[serde(flatten)]
        map: Named,
        key: String,
    },
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Named {
    pub name: String,
    /// Only a ClusterPlugin's counts.
    pub namespace: Option<String>,
}

impl Named {
    /// `home` is a tenant's namespace, and empty for a ClusterPlugin.
    pub fn namespace_from<'a>(&'a self, home: &'a str) -> &'a str {
        if home.is_empty() { self.namespace.as_deref().unwrap_or_default() } else { home }
    }
}

impl SourceSpec {
    pub fn config_map(&self) -> Option<&Named> {
        match &self.location {
            Location::ConfigMap { map, .. } => Some(map),
            _ => None,
        }
    }

    /// Tells apart the copies of ConfigMaps. A signature is of the stored bytes, so each has its own.
    pub fn copy_id(&self, digest: &str) -> Option<String> {
        let namespace = self.config_map()?.namespace.as_deref();
        let id = digest_of(json!([digest, self.signature, namespace]).to_string().as_bytes());
        Some(id.chars().skip("sha256:".len()).take(16).collect())
    }

    /// Whether it can come to mean other code with no change in the cluster.
    pub fn is_tag(&self) -> bool {
        matches!(&self.location, Location::Oci { reference, .. } if !reference.contains('@'))
    }
}

/// How to get one digest again.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Provenance {
    pub source: SourceSpec,
    /// The OCI reference by digest.
    pub pinned: Option<String>,
}
