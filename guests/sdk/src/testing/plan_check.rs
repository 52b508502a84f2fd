//! Checks a whole plan before any of it is applied.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::imports::World;
use super::store::Key;
use crate::plan::Operation;
use crate::{Error, FailedWrite, Result, Verb, Write, code, names};

#[derive(Default)]
pub(super) struct Checked {
    /// The object of each write.
    pub(super) keys: Vec<Key>,
    /// A resourceVersion that is stated anywhere in the plan guards all its writes to that object.
    pub(super) versions: BTreeMap<Key, Value>,
}

impl World {
    pub(super) fn check_plan(&self, plan: &[Write]) -> Result<Checked, Box<FailedWrite>> {
        let mut checked = Checked::default();
        for (index, write) in plan.iter().enumerate() {
            let key = self.permit(write).and_then(|key| checked.add(plan, write, key));
            key.map_err(|error| self.failure(index, write, error))?;
        }
        Ok(checked)
    }

    fn permit(&self, write: &Write) -> Result<Key> {
        let subject = &write.subject;
        let permitted = |verb| self.permitted_in(write.cluster.as_ref(), subject, verb);
        let key = match write.operation {
            Operation::Create => permitted(Verb::Create),
            Operation::Apply => permitted(Verb::Create).and(permitted(Verb::Patch)),
            Operation::Patch(_) | Operation::AddFinalizer(_) | Operation::RemoveFinalizer(_) => {
                permitted(Verb::Patch)
            }
            Operation::PatchStatus(_) => permitted(Verb::PatchStatus),
            Operation::Delete => permitted(Verb::Delete),
            Operation::Evict if subject["kind"] == "Pod" => permitted(Verb::Evict),
            Operation::Evict => Err(Error::invalid("only a Pod can be evicted")),
            Operation::Event => {
                let mut event = subject["regarding"].clone();
                json_patch::merge(&mut event, &json!({"apiVersion": "v1", "kind": "Event"}));
                self.permitted(&event, Verb::Create)
            }
            Operation::ReleaseLock | Operation::ClearLock if write.cluster.is_some() => {
                Err(Error::invalid("locks are for the management cluster only"))
            }
            Operation::ReleaseLock | Operation::ClearLock => self.lock_key(subject),
        }?;
        names::check_name(&key.name)?;
        Ok(key)
    }
}

impl Checked {
    fn add(&mut self, plan: &[Write], write: &Write, key: Key) -> Result<()> {
        let stated = write.subject.get("metadata").unwrap_or(&write.subject).get("resourceVersion");
        if let Some(stated) = stated.filter(|_| !matches!(write.operation, Operation::Create))
            && self.versions.entry(key.clone()).or_insert_with(|| stated.clone()) != stated
        {
            return Err(Error::new(code::CONFLICT, format!("{key} changed between two reads of this pass")));
        }
        if let Operation::Patch(patch) | Operation::PatchStatus(patch) = &write.operation {
            let is_new = plan.iter().zip(&self.keys).any(|(earlier, its_key)| {
                matches!(earlier.operation, Operation::Create) && !earlier.optional && *its_key == key
            });
            if holds_list(patch) && !is_new && !self.versions.contains_key(&key) {
                return Err(Error::invalid("a merge patch that replaces a list needs a resourceVersion"));
            }
        }
        self.keys.push(key);
        Ok(())
    }
}

fn holds_list(patch: &Value) -> bool {
    patch.is_array() || patch.as_object().is_some_and(|members| members.values().any(holds_list))
}
