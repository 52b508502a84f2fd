//! Kubernetes Events, without repeats.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::time::Duration;

use http::Method;
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::PassClient;
use super::call::Call;
use crate::model::{Event, Failure, Key, Kind, Resource};
use crate::telemetry::shorten;

const QUIET_TIME: Duration = Duration::from_secs(600);
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();

/// When each distinct Event was last sent.
pub(super) struct RecentEvents {
    sent: Mutex<LruCache<u64, Instant>>,
    hasher: RandomState,
}

impl Default for RecentEvents {
    fn default() -> Self {
        Self { sent: Mutex::new(LruCache::sparse(REMEMBERED)), hasher: RandomState::new() }
    }
}

impl PassClient {
    /// Needs no grant: the host reports a plugin's failures this way too.
    pub async fn send_event(
        &self,
        kind: &Kind,
        key: &Key,
        uid: Option<&str>,
        event: &Event,
    ) -> Result<(), Failure> {
        let recent = &self.plugin.recent_events;
        let identity = recent.hasher.hash_one((kind, key, uid, event));
        if recent.sent.lock().get(&identity).is_some_and(|sent| sent.elapsed() < QUIET_TIME) {
            return Ok(());
        }

        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        if !self.plugin.cache.shared.covers(namespace) {
            return Err(Failure::denied(
                "an Event about a cluster-scoped object is outside the host's --namespace",
            ));
        }
        self.begin_write()?;
        let now = jiff::Timestamp::now();
        let time = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let stem = key.name[..key.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let body = json!({
            "metadata": {"name": format!("{stem}.{:x}", now.as_nanosecond())},
            "involvedObject": {
                "apiVersion": *kind.api_version,
                "kind": *kind.name,
                "namespace": *key.namespace,
                "name": *key.name,
                "uid": uid,
            },
            "type": event.severity,
            "reason": shorten(&self.redactor.scrub(&event.reason), 128),
            "message": shorten(&self.redactor.scrub(&event.message), 1024),
            "source": {"component": self.mandate.field_manager},
            "reportingComponent": self.mandate.field_manager,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        let events = Resource { kind: Kind::event(), plural: "events".into(), namespaced: true };
        self.plugin
            .account()
            .api
            .send(Call::collection(Method::POST, &events, namespace).json(&body))
            .await?;
        recent.sent.lock().put(identity, Instant::now());
        Ok(())
    }
}
