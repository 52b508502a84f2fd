//! Applies a checked plan in order, leaving out the writes that would change nothing.

use std::sync::Arc;
use std::time::Instant;

use aws_lc_rs::digest::{SHA256, digest};
use http::Method;
use serde_json::{Map, Value, json};
use tracing::warn;

use super::PassClient;
use super::call::Call;
use super::lifecycle::Lifecycle;
use super::place::Located;
use super::plan_check::{Checked, Step};
use super::preconditions::{Preconditions, Versions};
use crate::model::{Code, Dependency, FailedWrite, Failure, Kind, Object, Operation, Write};

/// How often a step that the host itself works out is tried, if it keeps losing races.
pub(super) const ATTEMPTS: usize = 4;

type Body = Map<String, Value>;
/// The object after a write, or `None` if nothing was sent or the object is gone.
type Written = Result<Option<Arc<Object>>, Failure>;

impl PassClient {
    /// Stops at the first write that fails and is not optional. `sent` gets the index of each write
    /// that took a request.
    pub async fn apply(&self, plan: &[Write], sent: &mut Vec<usize>) -> Result<(), FailedWrite> {
        let Checked { steps, mut versions, obstacle } = self.check(plan).await?;
        for step in &steps {
            let requests = self.trail.lock().requests;
            let result = self.apply_step(step, &mut versions).await;
            sent.extend((self.trail.lock().requests > requests).then_some(step.index));
            if let Err(failure) = result {
                let failed = FailedWrite::new(step.index, step.write, failure);
                if !step.write.optional || failed.error.code == Code::Suspended {
                    return Err(failed);
                }
                self.log_ignored(&failed);
            }
        }
        obstacle.map_or(Ok(()), Err)
    }

    pub(super) fn log_ignored(&self, failed: &FailedWrite) {
        warn!(error = self.redactor.scrub(&failed.to_string()), "an optional write failed");
    }

    async fn apply_step(&self, step: &Step<'_>, versions: &mut Versions) -> Result<(), Failure> {
        let Step { write, located, .. } = step;
        let required = versions.required(located).map(str::to_owned);
        let uid = write.target.uid.as_deref().filter(|uid| !uid.is_empty());
        let stated = Preconditions { uid, version: required.as_deref() };
        let written = match &write.operation {
            Operation::Create(object) => {
                self.note_planned_write();
                versions.require(located, self.create(located, object).await?.version);
                None
            }
            Operation::Apply(object) => self.server_side_apply(located, object, stated).await?,
            Operation::Patch(patch) => self.patch(located, None, patch, stated).await?,
            Operation::PatchStatus(status) => {
                let mut status = Value::Object(status.clone());
                self.redactor.scrub_status(&mut status);
                self.patch(located, Some("status"), &only("status", status), stated).await?
            }
            Operation::AddFinalizer(name) => self.set_finalizer(located, name, true, stated).await?,
            Operation::RemoveFinalizer(name) => self.set_finalizer(located, name, false, stated).await?,
            Operation::Delete => {
                let terminating = self.delete(located, stated).await?;
                if terminating.is_none() {
                    versions.forget(located);
                }
                terminating
            }
            Operation::Evict => return self.evict(located, stated).await,
            Operation::Event(event) => {
                return self.send_event(located.kind(), &located.key, uid, event).await;
            }
            Operation::ReleaseLock(lock) => return self.release(located, lock).await,
            Operation::ClearLock => return self.clear(located).await,
        };
        written.inspect(|object| versions.carry(located, object.version));
        Ok(())
    }

    /// Without `managedFields` an apply cannot be judged, but a repeat on the same version can.
    async fn server_side_apply(
        &self,
        located: &Located,
        object: &Body,
        stated: Preconditions<'_>,
    ) -> Written {
        let unconditional = json!(Preconditions::default().added_to(object));
        let cluster = located.kind().cluster.as_ref().map_or(0, |cluster| cluster.connection);
        let digest = digest(&SHA256, format!("{cluster} {}\n{unconditional}", located.key).as_bytes())
            .as_ref()
            .to_vec();
        let led_to = self.plugin.applied.lock().get(&digest).copied();
        let is_repeat = || async {
            let cached = self.cached(located, false).await.flatten();
            cached.is_some_and(|cached| Some(cached.version) == led_to && stated.hold_for(&cached))
        };
        if self.can_skip(located, is_repeat).await {
            return Ok(None);
        }
        self.note_planned_write();
        let call = Call::object(Method::PATCH, &located.place.resource, &located.key);
        let applied = self.store(located, call.apply(&stated.added_to(object))).await?;
        self.plugin.applied.lock().put(digest, applied.version);
        Ok(Some(applied))
    }

    async fn patch(
        &self,
        located: &Located,
        subresource: Option<&str>,
        patch: &Body,
        stated: Preconditions<'_>,
    ) -> Written {
        // The server ignores a UID in a status patch, so a resourceVersion has to stand in for it.
        if stated.uid.is_some() && stated.version.is_none() {
            return self.patch_current(located, subresource, stated, |_| Ok(patch.clone())).await;
        }
        self.send_patch(located, subresource, patch, stated).await
    }

    /// Patches the object as it is now, and tries again if it changes in between.
    async fn patch_current(
        &self,
        located: &Located,
        subresource: Option<&str>,
        stated: Preconditions<'_>,
        patch_for: impl Fn(&Object) -> Result<Body, Failure>,
    ) -> Written {
        let mut attempts_left = if stated.version.is_some() { 1 } else { ATTEMPTS };
        loop {
            let gone =
                || Failure::new(Code::NotFound, format!("{} is gone, or has another UID", located.key));
            let current = self.current(located, stated).await?.ok_or_else(gone)?;
            let seen = current.version.to_string();
            let pinned = Preconditions { uid: Some(&current.uid), version: stated.version.or(Some(&seen)) };
            attempts_left -= 1;
            match self.send_patch(located, subresource, &patch_for(&current)?, pinned).await {
                Err(failure) if failure.code == Code::Conflict && attempts_left > 0 => {}
                result => return result,
            }
        }
    }

    async fn send_patch(
        &self,
        located: &Located,
        subresource: Option<&str>,
        patch: &Body,
        preconditions: Preconditions<'_>,
    ) -> Written {
        if self.can_skip(located, || self.changes_nothing(located, patch, preconditions)).await {
            return Ok(None);
        }
        self.note_planned_write();
        let call = Call::object(Method::PATCH, &located.place.resource, &located.key);
        let call = subresource.into_iter().fold(call, Call::below);
        self.store(located, call.merge_patch(&preconditions.added_to(patch))).await.map(Some)
    }

    async fn changes_nothing(
        &self,
        located: &Located,
        patch: &Body,
        preconditions: Preconditions<'_>,
    ) -> bool {
        let cached =
            self.cached(located, true).await.flatten().filter(|cached| preconditions.hold_for(cached));
        let touched = |cached: Arc<Object>| cached.part(|name| patch.contains_key(name));
        let Some(before) = cached.and_then(touched) else { return false };
        let mut after = before.clone();
        json_patch::merge(&mut after, &Value::Object(patch.clone()));
        if after == before {
            return true;
        }
        let Some(definition) = self.plugin.cache.definitions.of(&located.place.resource).await else {
            return false;
        };
        definition.schema(located.kind().version()).inspect(|schema| schema.prune_object(&mut after));
        if after == before {
            // A new schema may keep what this one drops.
            (self.subscribe)(Dependency::on_object(&Kind::crd(), &definition.key(), None));
        }
        after == before
    }

    async fn set_finalizer(
        &self,
        located: &Located,
        name: &str,
        present: bool,
        stated: Preconditions<'_>,
    ) -> Written {
        let patch_for = |current: &Object| {
            let mut finalizers = Lifecycle::of(current.json().get().as_bytes())?.finalizers;
            if !present {
                finalizers.retain(|finalizer| finalizer != name);
            } else if !finalizers.iter().any(|finalizer| finalizer == name) {
                finalizers.push(name.to_owned());
            }
            // The server keeps no empty list, so only null compares as unchanged.
            Ok(only("metadata", json!({"finalizers": Some(finalizers).filter(|list| !list.is_empty())})))
        };
        match self.patch_current(located, None, stated, patch_for).await {
            Err(failure) if failure.code == Code::NotFound && !present => Ok(None),
            result => result,
        }
    }

    async fn delete(&self, located: &Located, stated: Preconditions<'_>) -> Written {
        // A stated UID is evidence that the object existed, and the cache may not have seen it yet.
        let is_absent = || async { matches!(self.cached(located, false).await, Some(None)) };
        if stated.uid.is_none() && self.can_skip(located, is_absent).await {
            return Ok(None);
        }
        let Some(current) = self.current(located, stated).await? else { return Ok(None) };
        if stated.hold_for(&current) && current.is_terminating {
            return Ok(Some(current));
        }
        self.within_budget(located, self.remove(located, &current, stated.version)).await
    }

    async fn evict(&self, located: &Located, stated: Preconditions<'_>) -> Result<(), Failure> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": *located.key.name},
            "deleteOptions": {"preconditions": stated.json()},
        });
        let call = Call::object(Method::POST, &located.place.resource, &located.key).eviction();
        match self.within_budget(located, self.send(located, call.json(&eviction))).await {
            Err(failure) if failure.code != Code::NotFound => return Err(failure),
            Err(_) => {}
            // The reply does not say what became of the Pod.
            Ok(_) => located.place.watch.doubt(&located.key),
        }
        Ok(())
    }

    /// The object with the stated UID: from the cache if that fits the preconditions, and otherwise live.
    async fn current(&self, located: &Located, stated: Preconditions<'_>) -> Written {
        let found = match self.cached(located, false).await.flatten() {
            Some(cached) if stated.hold_for(&cached) => Some(cached),
            _ => located.place.view().fetch(&located.key).await?,
        };
        Ok(found.filter(|found| stated.uid.is_none_or(|uid| uid == &*found.uid)))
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
        let Ok(sight) = self.authorize_get(located).await else { return false };
        (self.subscribe)(located.dependency(sight, None));
        is_needless().await
    }

    /// Counts a deletion, unless the pass is tearing down what a user has deleted.
    pub(super) async fn within_budget<T>(
        &self,
        located: &Located,
        deletion: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (brake, is_counted) = (&self.plugin.brake, !self.trail.lock().is_cleaning_up);
        if is_counted {
            brake.count_deletion(located.identity(), Instant::now())?;
        }
        self.note_planned_write();
        let result = deletion.await;
        if is_counted && result.as_ref().is_err_and(|failure| failure.code != Code::Unavailable) {
            brake.refund(&located.identity());
        }
        result
    }

    /// From here on the guarded work may have begun, so the pass keeps the locks that it took.
    fn note_planned_write(&self) {
        self.trail.lock().sent_a_write = true;
    }
}

fn only(name: &str, value: Value) -> Body {
    Body::from_iter([(name.to_owned(), value)])
}
