//! Copies of code from ConfigMaps. Those are edited in place, so each version in use is kept in one that is not.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tracing::debug;

use super::{Errand, Provenance, SourceSpec};
use crate::model::Failure;

pub(super) const COPY_KEY: &str = "code";

impl Errand {
    pub(super) fn copy_name(&self, source: &SourceSpec, digest: &str) -> String {
        let prefix = if self.order.namespace().is_some() { "capstan" } else { "capstan.cluster" };
        format!("{prefix}-{}-{}", self.order.object.key.name, source.copy_id(digest).unwrap_or_default())
    }

    fn copy_target(namespace: &str, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": name})
    }

    pub(super) async fn copy(&self, namespace: &str, name: &str, stored: &[u8]) -> Result<(), Failure> {
        let (client, plugin) = (&self.courier.client, &self.order.object);
        if client.get("ConfigMap", namespace, name, json!([])).await?.is_some() {
            return Ok(());
        }
        let kind = self.order.kind();
        let owner = json!({"apiVersion": *kind.api_version, "kind": *kind.name, "name": *plugin.key.name, "uid": plugin.uid});
        let copy = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "ownerReferences": [owner]},
            "immutable": true,
            "binaryData": {COPY_KEY: STANDARD.encode(stored)},
        });
        client.write(Self::copy_target(namespace, name), "create", copy).await
    }

    /// For a version that is no longer in use.
    pub async fn discard(self, digest: String, provenance: Provenance) {
        let Some(map) = provenance.source.config_map() else { return };
        let name = self.copy_name(&provenance.source, &digest);
        let target = Self::copy_target(map.namespace_from(&self.order.object.key.namespace), &name);
        if let Err(failure) = self.courier.client.write(target, "delete", Value::Null).await {
            debug!(plugin = &*self.order.id, error = failure.message, "cannot delete a copy of the code");
        }
    }
}
