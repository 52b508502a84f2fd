//! The host's own reads and writes, through the same cache and writer as a pass's.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::access::Access;
use crate::cluster::{Brake, Cache, Mandate, PassClient, PluginClient, Tenant};
use crate::model::{Failure, Kind, Limits, Object, Write};

#[derive(Clone)]
pub struct Client(Arc<PluginClient>);

fn from_json<T: DeserializeOwned>(value: Value) -> Result<T, Failure> {
    serde_json::from_value(value).map_err(|error| Failure::invalid(error.to_string()))
}

impl Client {
    /// With a tenant, it acts as that tenant's ServiceAccount.
    pub fn new(cache: &Arc<Cache>, tenant: Option<Arc<Tenant>>) -> Self {
        let brake = Brake::default();
        brake.set(false, &Limits { deletions: usize::MAX, ..Limits::default() });
        Self(Arc::new(PluginClient::new(cache.clone(), brake.into(), tenant)))
    }

    pub fn within(&self, namespace: &str) -> PassClient {
        let mandate = Mandate { access: Access::of_host(), field_manager: "capstan".to_owned() };
        PassClient::new(self.0.clone(), mandate, namespace.into(), drop)
    }

    pub async fn all(&self, kind: &Kind) -> Result<Vec<Arc<Object>>, Failure> {
        self.0.watch(kind, &Access::of_host())?.all().await
    }

    /// `fields` is as in a plugin's query, and null for all of them.
    pub async fn get(
        &self,
        kind: &str,
        namespace: &str,
        name: &str,
        fields: Value,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let query = json!({"apiVersion": "v1", "kind": kind, "name": name, "fields": fields});
        self.within(namespace).get(&from_json(query)?).await
    }

    /// `operation` and `body` are as in a plan.
    pub async fn write(&self, target: Value, operation: &str, body: Value) -> Result<(), Failure> {
        let client = self.within(target["namespace"].as_str().unwrap_or_default());
        let write: Write =
            from_json(json!({"target": target, "operation": operation, "body": body, "optional": false}))?;
        client.apply(&[write], &mut Vec::new()).await.map_err(|failed| failed.error)
    }
}
