//! Checks a plan, and applies it to the in-memory cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::imports::World;
use super::locks::holder_of;
use super::store::Key;
use super::{parse, text};
use crate::plan::Operation;
use crate::{Error, FailedWrite, Result, Verb, Write, code};

impl World {
    /// An error means that the plan was refused whole.
    pub(super) fn apply_plan(&mut self, plan: &[Write]) -> Result<Option<FailedWrite>> {
        let keys = plan.iter().map(|write| self.check(write)).collect::<Result<Vec<_>>>()?;
        // Preconditions are judged on each object as the plan found it, which carries them forward.
        let mut versions = BTreeMap::new();
        for (index, (write, key)) in plan.iter().zip(keys).enumerate() {
            if self.session.has_crashed() {
                break;
            }
            let found =
                self.store.objects.get(&key).map(|object| object["metadata"]["resourceVersion"].clone());
            let version = versions.entry(key.clone()).or_insert(found.unwrap_or_default());
            if let Err(error) = self.apply(write, &key, version)
                && !write.optional
            {
                return Ok(Some(FailedWrite {
                    index,
                    operation: write.operation.name().into(),
                    api_version: write.subject["apiVersion"].as_str().unwrap_or("v1").into(),
                    kind: key.kind,
                    namespace: Some(key.namespace).filter(|namespace| !namespace.is_empty()),
                    name: key.name,
                    error,
                }));
            }
        }
        Ok(None)
    }

    fn check(&self, write: &Write) -> Result<Key> {
        let subject = &write.subject;
        if let Operation::Patch(patch) | Operation::PatchStatus(patch) = &write.operation {
            let is_safe = !holds_list(patch) || subject.get("resourceVersion").is_some();
            assert!(is_safe, "a patch that holds a list needs a resourceVersion: {subject}");
        }
        let key = match write.operation {
            Operation::Create => self.permitted(subject, Verb::Create),
            Operation::Apply => {
                self.permitted(subject, Verb::Create).and(self.permitted(subject, Verb::Patch))
            }
            Operation::Patch(_) | Operation::AddFinalizer(_) | Operation::RemoveFinalizer(_) => {
                self.permitted(subject, Verb::Patch)
            }
            Operation::PatchStatus(_) => self.permitted(subject, Verb::PatchStatus),
            Operation::Delete => self.permitted(subject, Verb::Delete),
            Operation::Evict => self.permitted(subject, Verb::Evict),
            Operation::Event => {
                let mut event = subject["regarding"].clone();
                json_patch::merge(&mut event, &json!({"apiVersion": "v1", "kind": "Event"}));
                self.permitted(&event, Verb::Create)
            }
            Operation::ReleaseLock | Operation::ClearLock => self.lock_key(subject),
        }?;
        assert!(!key.name.is_empty() && !key.name.contains('/'), "{:?} is not a valid name", key.name);
        Ok(key)
    }

    fn apply(&mut self, write: &Write, key: &Key, version: &Value) -> Result<()> {
        if let Operation::Event = write.operation {
            self.session.events.push(parse(&write.subject));
            return Ok(());
        }
        let outcome = self.outcome(write, key, version);
        self.session.has_sent_plan_write |= !matches!(outcome, Ok(None));
        self.send(write.operation.name(), key, outcome?)
    }

    /// What the write would make of its object, or none if it would change nothing.
    fn outcome(&self, write: &Write, key: &Key, version: &Value) -> Result<Option<Value>> {
        use Operation::*;
        let Write { operation, subject, .. } = write;
        let fail = |code, what| Err(Error::new(code, format!("{key} {what}")));
        let Some(old) = self.store.objects.get(key) else {
            return match operation {
                Create | Apply => Ok(self.store.admit(key, merged(json!({}), subject, None))),
                Delete | Evict | RemoveFinalizer(_) | ReleaseLock | ClearLock => Ok(None),
                _ => fail(code::NOT_FOUND, "does not exist"),
            };
        };
        let mut finalizers: Vec<String> = old["metadata"].get("finalizers").map(parse).unwrap_or_default();
        let with_finalizers = |list| merged(old.clone(), &json!({"metadata": {"finalizers": list}}), None);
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
        let stated = subject.get("metadata").unwrap_or(subject);
        if stated.get("uid").is_some_and(|uid| *uid != old["metadata"]["uid"])
            || stated.get("resourceVersion").is_some_and(|stated| stated != version)
        {
            return fail(code::CONFLICT, "has changed since it was read");
        }
        Ok(new.and_then(|new| self.store.admit(key, new)))
    }

    /// Stores the object, unless there is none, the host has crashed, or the test fails this write.
    pub(super) fn send(&mut self, operation: &str, key: &Key, object: Option<Value>) -> Result<()> {
        let Some(object) = object else { return Ok(()) };
        if self.session.has_crashed() {
            return Err(Error::new(code::UNAVAILABLE, "the host crashed"));
        }
        let description = format!("{operation} {key}");
        if let Some(index) = self.failures.iter().position(|(write, _)| *write == description) {
            return Err(self.failures.remove(index).1);
        }
        self.store.commit(key, object);
        self.store.stale.remove(key);
        self.session.writes.push(description);
        Ok(())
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

fn holds_list(patch: &Value) -> bool {
    patch.is_array() || patch.as_object().is_some_and(|members| members.values().any(holds_list))
}
