//! Applies a checked plan to the in-memory cluster.

use std::time::Duration;

use serde_json::{Value, json};

use super::imports::World;
use super::locks::holder_of;
use super::plan_check::Checked;
use super::store::Key;
use super::{parse, text};
use crate::plan::Operation;
use crate::{Error, FailedWrite, Result, Write, code};

const EVENT_QUIET_TIME: Duration = Duration::from_mins(10);

impl World {
    /// Stops at the first write that fails and is not optional.
    pub(super) fn apply_plan(&mut self, plan: &[Write], checked: Checked) -> Option<FailedWrite> {
        // Versions are judged on each object as the plan found it, which carries them forward.
        let is_current = |(key, version): &(&Key, &Value)| {
            self.store.objects.get(key).is_none_or(|found| found["metadata"]["resourceVersion"] == **version)
        };
        let outdated: Vec<_> =
            checked.versions.iter().filter(|entry| !is_current(entry)).map(|(key, _)| key).collect();
        for (index, (write, key)) in plan.iter().zip(&checked.keys).enumerate() {
            if self.session.has_crashed() {
                break;
            }
            if let Err(error) = self.apply(write, key, outdated.contains(&key))
                && !write.optional
            {
                return Some(self.failure(index, write, error));
            }
        }
        None
    }

    pub(super) fn failure(&self, index: usize, write: &Write, error: Error) -> FailedWrite {
        let target = write.subject.get("regarding").unwrap_or(&write.subject);
        let key = self.store.key_of(target, &self.session.namespace);
        FailedWrite {
            index,
            operation: write.operation.name().into(),
            // A lock names neither.
            api_version: target["apiVersion"].as_str().unwrap_or("v1").into(),
            kind: target["kind"].as_str().unwrap_or("ConfigMap").into(),
            namespace: Some(key.namespace).filter(|namespace| !namespace.is_empty()),
            name: key.name,
            error,
        }
    }

    fn apply(&mut self, write: &Write, key: &Key, is_outdated: bool) -> Result<()> {
        if let Operation::Event = write.operation {
            self.record_event(&write.subject);
            return Ok(());
        }
        write.cluster.as_ref().map(|cluster| self.connect(cluster)).transpose()?;
        let outcome = self.outcome(write, key, is_outdated);
        let is_lock = matches!(write.operation, Operation::ReleaseLock | Operation::ClearLock);
        self.session.has_sent_plan_write |= !is_lock && !matches!(outcome, Ok(None));
        self.send(write.operation.name(), key, outcome?)
    }

    fn record_event(&mut self, event: &Value) {
        let now = self.store.now;
        self.store.events.retain(|(_, sent)| now < *sent + EVENT_QUIET_TIME);
        if self.store.events.iter().all(|(recent, _)| recent != event) {
            self.store.events.push((event.clone(), now));
            self.session.events.push(parse(event));
        }
    }

    /// What the write would make of its object, or none if it would change nothing.
    fn outcome(&self, write: &Write, key: &Key, is_outdated: bool) -> Result<Option<Value>> {
        use Operation::*;
        let Write { operation, subject, .. } = write;
        let fail = |code, what| Err(Error::new(code, format!("{key} {what}")));
        let stated = subject.get("metadata").unwrap_or(subject);
        let is_another = |old: &Value| stated.get("uid").is_some_and(|uid| *uid != old["metadata"]["uid"]);
        // What was to go is gone if another object has its name.
        let removes = matches!(operation, Delete | RemoveFinalizer(_));
        let Some(old) = self.store.objects.get(key).filter(|old| !(removes && is_another(old))) else {
            return match operation {
                Create | Apply => Ok(self.store.admit(key, merged(json!({}), subject, None))),
                Delete | Evict | RemoveFinalizer(_) | ReleaseLock | ClearLock => Ok(None),
                _ => fail(code::NOT_FOUND, "does not exist"),
            };
        };
        let mut finalizers: Vec<String> = old["metadata"].get("finalizers").map(parse).unwrap_or_default();
        let with_finalizers = |list: Vec<_>| {
            let list = Some(list).filter(|list| !list.is_empty());
            merged(old.clone(), &json!({"metadata": {"finalizers": list}}), None)
        };
        let new = match operation {
            Create => return fail(code::ALREADY_EXISTS, "already exists"),
            Apply => Some(merged(old.clone(), subject, None)),
            Patch(patch) => Some(merged(old.clone(), patch, None)),
            PatchStatus(patch) => Some(merged(old.clone(), &json!({}), Some(patch))),
            AddFinalizer(name) if !finalizers.contains(name) => {
                finalizers.push(name.clone());
                Some(with_finalizers(finalizers))
            }
            RemoveFinalizer(name) if finalizers.contains(name) => {
                finalizers.retain(|present| present != name);
                Some(with_finalizers(finalizers))
            }
            ReleaseLock if holder_of(old, subject).as_deref() != Some(text(&subject["holder"]["name"])) => {
                None
            }
            Delete | Evict | ReleaseLock | ClearLock => self.store.marked_for_deletion(old),
            AddFinalizer(_) | RemoveFinalizer(_) | Event => None,
        };
        if is_another(old) || is_outdated {
            return fail(code::CONFLICT, "has changed since it was read");
        }
        Ok(new.and_then(|new| self.store.admit(key, new)))
    }

    /// Stores the object, unless there is none, the host has crashed, or the test fails this write.
    pub(super) fn send(&mut self, operation: &str, key: &Key, object: Option<Value>) -> Result<()> {
        let Some(object) = object else { return Ok(()) };
        self.session.check_alive()?;
        let description = format!("{operation} {key}");
        if let Some(index) = self.failures.iter().position(|(write, _)| *write == description) {
            return Err(self.failures.remove(index).1);
        }
        self.store.commit(key, object);
        self.store.stale.remove(key);
        let lost = self.lost_replies.iter().position(|write| *write == description);
        self.session.writes.push(description);
        match lost.map(|index| self.lost_replies.remove(index)) {
            Some(write) => Err(Error::new(code::UNAVAILABLE, format!("no answer to {write}"))),
            None => Ok(()),
        }
    }
}

/// The status changes only through its own patch, as with the status subresource.
fn merged(mut object: Value, patch: &Value, status: Option<&Value>) -> Value {
    let mut patch = patch.clone();
    if let Some(members) = patch.as_object_mut() {
        members.remove("status");
        members.extend(status.map(|status| ("status".into(), status.clone())));
    }
    json_patch::merge(&mut object, &patch);
    object
}
