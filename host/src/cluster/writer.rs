//! Applies a checked plan in order, and records each reply in the cache.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::Method;
use serde_json::{Map, Value, json};
use tracing::{debug, warn};

use super::PassClient;
use super::api::{Call, decode};
use super::client::Located;
use super::definitions::Definitions;
use super::plan_check::{Step, Versions};
use crate::model::{Code, Dependency, FailedWrite, Failure, Kind, Object, Operation, Stamp, Write};

/// How often a step that the host itself works out is tried again after losing a race.
pub(super) const ATTEMPTS: usize = 4;

/// What a write requires of the stored object.
#[derive(Clone, Copy, Default)]
pub(super) struct Preconditions<'a> {
    pub uid: Option<&'a str>,
    pub version: Option<&'a str>,
}

impl Preconditions<'_> {
    fn hold_for(self, object: &Object) -> bool {
        self.uid.is_none_or(|uid| uid == &*object.uid)
            && self.version.is_none_or(|version| version == object.version.to_string())
    }

    fn json(self) -> Value {
        let members = [("uid", self.uid), ("resourceVersion", self.version)];
        Value::Object(
            members.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect(),
        )
    }

    /// The body with these, and no others, in its metadata.
    fn added_to(self, body: &Value) -> Value {
        let mut body = body.clone();
        if !body["metadata"].is_object() {
            body["metadata"] = json!({});
        }
        json_patch::merge(&mut body["metadata"], &json!({"uid": self.uid, "resourceVersion": self.version}));
        body
    }
}

impl PassClient {
    /// Stops at the first write that fails and is not optional.
    pub async fn apply(&self, plan: &[Write]) -> Result<(), FailedWrite> {
        let (steps, mut versions) = self.check(plan).await?;
        for step in &steps {
            if let Err(failure) = self.apply_step(step, &mut versions).await {
                let failed = FailedWrite::new(step.index, step.write, failure);
                if !step.write.optional {
                    return Err(failed);
                }
                self.log_ignored(&failed);
            }
        }
        Ok(())
    }

    pub(super) fn log_ignored(&self, failed: &FailedWrite) {
        warn!(error = self.redactor.scrub(&failed.to_string()), "an optional write failed");
    }

    async fn apply_step(&self, step: &Step<'_>, versions: &mut Versions) -> Result<(), Failure> {
        let Step { write, located, .. } = step;
        let required = versions.required(located).map(str::to_owned);
        let uid = write.target.uid.as_deref().filter(|uid| !uid.is_empty());
        let preconditions = Preconditions { uid, version: required.as_deref() };
        let written = match &write.operation {
            Operation::Create(object) => {
                let created = self.create(located, &Value::Object(object.clone())).await;
                self.trail.lock().sent_a_write = true;
                versions.require(located, created?.version);
                None
            }
            Operation::Apply(object) => self.server_side_apply(located, object, preconditions).await?,
            Operation::Patch(patch) => self.patch(located, None, &json!(patch), preconditions).await?,
            Operation::PatchStatus(status) => {
                let mut patch = json!({"status": status});
                self.redactor.scrub_status(&mut patch);
                self.patch(located, Some("status"), &patch, preconditions).await?
            }
            Operation::AddFinalizer(name) => self.set_finalizer(located, name, true, preconditions).await?,
            Operation::RemoveFinalizer(name) => {
                self.set_finalizer(located, name, false, preconditions).await?
            }
            Operation::Delete => {
                let terminating = self.delete(located, preconditions).await?;
                if terminating.is_none() {
                    versions.forget(located);
                }
                terminating
            }
            Operation::Evict => return self.evict(located, preconditions).await,
            Operation::Event(event) => {
                return self.send_event(located.kind(), &located.key, uid, event).await;
            }
            Operation::ReleaseLock(lock) => return self.release(located, lock).await,
            Operation::ClearLock => return self.clear(located).await,
        };
        written.inspect(|object| versions.carry(located, object.version));
        Ok(())
    }

    pub(super) async fn create(&self, located: &Located, object: &Value) -> Result<Arc<Object>, Failure> {
        let call = Call::collection(Method::POST, &located.place.resource, &located.key.namespace);
        let call = self.managed(call).json(&Preconditions::default().added_to(object));
        self.record(located, &self.send(located, call).await?)
    }

    /// Without `managedFields` an apply cannot be judged, but a repeat on the same version can.
    async fn server_side_apply(
        &self,
        located: &Located,
        object: &Map<String, Value>,
        preconditions: Preconditions<'_>,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let object = Preconditions::default().added_to(&json!(object));
        let digest = digest(&SHA256, format!("{}\n{object}", located.key).as_bytes()).as_ref().to_vec();
        let led_to = self.plugin.applied.lock().get(&digest).copied();
        let is_repeat = || async {
            let cached = self.cached(located, false).await.flatten();
            cached.is_some_and(|cached| Some(cached.version) == led_to && preconditions.hold_for(&cached))
        };
        if self.can_skip(located, is_repeat).await {
            return Ok(None);
        }
        let call = Call::object(Method::PATCH, &located.place.resource, &located.key);
        let call = self.managed(call).apply(&preconditions.added_to(&object));
        let applied = self.record(located, &self.send_planned(located, call).await?)?;
        self.plugin.applied.lock().put(digest, applied.version);
        Ok(Some(applied))
    }

    async fn patch(
        &self,
        located: &Located,
        subresource: Option<&str>,
        patch: &Value,
        preconditions: Preconditions<'_>,
    ) -> Result<Option<Arc<Object>>, Failure> {
        if self.can_skip(located, || self.changes_nothing(located, patch, preconditions)).await {
            return Ok(None);
        }
        let call = Call::object(Method::PATCH, &located.place.resource, &located.key);
        let call = self.managed(subresource.into_iter().fold(call, Call::below));
        let reply = self.send_planned(located, call.merge_patch(&preconditions.added_to(patch))).await?;
        self.record(located, &reply).map(Some)
    }

    async fn changes_nothing(
        &self,
        located: &Located,
        patch: &Value,
        preconditions: Preconditions<'_>,
    ) -> bool {
        let cached =
            self.cached(located, true).await.flatten().filter(|cached| preconditions.hold_for(cached));
        let Some(before) = cached.and_then(|cached| cached.value()) else { return false };
        let mut after = before.clone();
        json_patch::merge(&mut after, patch);
        if after == before {
            return true;
        }
        let crd = Definitions::key_of(&located.place.resource);
        let Ok(Some(definition)) = self.plugin.cache.definitions.get(&crd).await else { return false };
        definition.schema(located.kind().version()).inspect(|schema| schema.prune_object(&mut after));
        if after == before {
            // A new schema may keep what this one drops.
            (self.subscribe)(Dependency::on_object(&Kind::crd(), &crd, None));
        }
        after == before
    }

    async fn set_finalizer(
        &self,
        located: &Located,
        name: &str,
        present: bool,
        stated: Preconditions<'_>,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let mut attempts_left = if stated.version.is_some() { 1 } else { ATTEMPTS };
        loop {
            let current = match self.cached(located, false).await.flatten() {
                Some(cached) if stated.hold_for(&cached) => Some(cached),
                _ => located.place.watch.fetch(&located.key).await?,
            };
            let Some(current) = current.filter(|current| stated.uid.is_none_or(|uid| uid == &*current.uid))
            else {
                let gone = Failure::new(Code::NotFound, format!("{} does not exist", located.key));
                return if present { Err(gone) } else { Ok(None) };
            };
            let mut finalizers = Lifecycle::of(current.json().get().as_bytes())?.finalizers;
            if !present {
                finalizers.retain(|finalizer| finalizer != name);
            } else if !finalizers.iter().any(|finalizer| finalizer == name) {
                finalizers.push(name.to_owned());
            }
            // The server keeps no empty list, so only null compares as unchanged.
            let patch = json!({"metadata": {"finalizers": Some(finalizers).filter(|list| !list.is_empty())}});
            let seen = current.version.to_string();
            let preconditions =
                Preconditions { uid: Some(&current.uid), version: stated.version.or(Some(&seen)) };
            attempts_left -= 1;
            match self.patch(located, None, &patch, preconditions).await {
                Err(failure) if failure.code == Code::NotFound && !present => return Ok(None),
                Err(failure) if failure.code == Code::Conflict && attempts_left > 0 => {}
                result => return result,
            }
        }
    }

    /// Returns the object if finalizers or a grace period keep it for now.
    async fn delete(
        &self,
        located: &Located,
        stated: Preconditions<'_>,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let is_absent = || async { matches!(self.cached(located, false).await, Some(None)) };
        if stated.uid.is_none() && self.can_skip(located, is_absent).await {
            return Ok(None);
        }
        let current = match self.cached(located, false).await.flatten() {
            Some(cached) if stated.hold_for(&cached) => Some(cached),
            _ => located.place.watch.fetch(&located.key).await?,
        };
        let Some(current) = current.filter(|current| stated.uid.is_none_or(|uid| uid == &*current.uid))
        else {
            return Ok(None);
        };
        if stated.hold_for(&current) && Lifecycle::of(current.json().get().as_bytes())?.is_terminating() {
            return Ok(Some(current));
        }
        self.trail.lock().sent_a_write = true;
        self.remove(located, &current, stated.version).await
    }

    /// Deletes exactly this object, which the cache must have seen.
    pub(super) async fn remove(
        &self,
        located: &Located,
        object: &Object,
        version: Option<&str>,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let preconditions = Preconditions { uid: Some(&object.uid), version };
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions.json()});
        let call = Call::object(Method::DELETE, &located.place.resource, &located.key).json(&options);
        match self.send(located, call).await {
            Ok(reply) if Lifecycle::of(&reply)?.is_terminating() => {
                return self.record(located, &reply).map(Some);
            }
            Err(failure) if failure.code != Code::NotFound => return Err(failure),
            _ => self.record_gone(located, &object.uid),
        }
        Ok(None)
    }

    async fn evict(&self, located: &Located, preconditions: Preconditions<'_>) -> Result<(), Failure> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": *located.key.name},
            "deleteOptions": {"preconditions": preconditions.json()},
        });
        let call = Call::object(Method::POST, &located.place.resource, &located.key).below("eviction");
        match self.send_planned(located, call.json(&eviction)).await {
            Err(failure) if failure.code != Code::NotFound => return Err(failure),
            // The reply does not say what became of the Pod.
            _ => located.place.watch.doubt(&located.key),
        }
        Ok(())
    }

    /// What the cache says of the object, or `None` if its kind is not watched.
    async fn cached(&self, located: &Located, with_body: bool) -> Option<Option<Arc<Object>>> {
        let watch = Some(&located.place.watch).filter(|watch| watch.is_started())?;
        if with_body { watch.get(&located.key).await } else { watch.peek(&located.key).await }.ok()
    }

    /// Skipping a write rests on the cache, as a read does, so the pass must wake if that was stale.
    async fn can_skip<F: Future<Output = bool>>(
        &self,
        located: &Located,
        is_needless: impl Fn() -> F,
    ) -> bool {
        if !is_needless().await {
            return false;
        }
        (self.subscribe)(Dependency::on_object(located.kind(), &located.key, None));
        is_needless().await
    }

    fn managed(&self, call: Call) -> Call {
        call.parameter("fieldManager", &self.plugin.field_manager)
    }

    async fn send_planned(&self, located: &Located, call: Call) -> Result<Bytes, Failure> {
        self.trail.lock().sent_a_write = true;
        self.send(located, call).await
    }

    async fn send(&self, located: &Located, call: Call) -> Result<Bytes, Failure> {
        /// A guard, because a pass that runs out of time is dropped in the middle of a request.
        struct Doubt<'a>(Option<&'a Located>);
        impl Drop for Doubt<'_> {
            fn drop(&mut self) {
                self.0.inspect(|located| located.place.watch.doubt(&located.key));
            }
        }

        let mut doubt = Doubt(Some(located));
        let reply = self.plugin.cache.shared.api.send(call).await;
        debug!(kind = &*located.kind().name, name = &*located.key.name, ok = reply.is_ok(), "sent a write");
        if !reply
            .as_ref()
            .is_err_and(|failure| failure.code == Code::Unavailable || failure.code.is_lost_race())
        {
            doubt.0 = None;
        }
        self.plugin.cache.doubt_other_versions(located.kind(), &located.key);
        reply
    }

    fn record(&self, located: &Located, reply: &[u8]) -> Result<Arc<Object>, Failure> {
        let watch = &located.place.watch;
        let object = watch.learn(reply).inspect_err(|_| watch.doubt(&located.key))?;
        self.stamp(located, Some(object.version));
        if Lifecycle::of(reply)?.is_finished() {
            self.record_gone(located, &object.uid);
        }
        Ok(object)
    }

    fn record_gone(&self, located: &Located, uid: &str) {
        located.place.watch.learn_gone(&located.key, uid);
        self.stamp(located, None);
    }

    fn stamp(&self, located: &Located, version: Option<u64>) {
        let stamp = Stamp { kind: located.kind().clone(), key: located.key.clone(), version };
        self.trail.lock().footprint.writes.push(stamp);
    }
}

/// How far along an object's deletion is.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    finalizers: Vec<String>,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
}

impl Lifecycle {
    fn of(json: &[u8]) -> Result<Self, Failure> {
        #[derive(serde::Deserialize)]
        struct Reply {
            #[serde(default)]
            metadata: Lifecycle,
        }
        decode::<Reply>(json).map(|reply| reply.metadata)
    }

    fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The reply to the write that removes the last finalizer still shows the object.
    fn is_finished(&self) -> bool {
        self.is_terminating() && self.finalizers.is_empty() && self.deletion_grace_period_seconds == Some(0)
    }
}
