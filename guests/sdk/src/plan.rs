//! Writes. They are staged here, and the host applies them in order after the pass.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::encode;
use crate::{Context, Error, Object, Target, Workload};

/// A staged write. Unless it is [`optional`](Self::optional), its failure stops the plan.
pub struct Write {
    pub(crate) operation: Operation,
    /// The object, target, Event or lock.
    pub(crate) subject: Value,
    pub(crate) optional: bool,
    /// The contract's `cluster` option.
    pub(crate) cluster: Option<Value>,
}

pub(crate) enum Operation {
    Create,
    Apply,
    Patch(Value),
    PatchStatus(Value),
    Delete,
    Evict,
    AddFinalizer(String),
    RemoveFinalizer(String),
    Event,
    ReleaseLock,
    ClearLock,
}

impl Operation {
    /// The name of the contract's function.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Apply => "apply",
            Self::Patch(_) => "patch",
            Self::PatchStatus(_) => "patch-status",
            Self::Delete => "delete",
            Self::Evict => "evict",
            Self::AddFinalizer(_) => "add-finalizer",
            Self::RemoveFinalizer(_) => "remove-finalizer",
            Self::Event => "event",
            Self::ReleaseLock => "release-lock",
            Self::ClearLock => "clear-lock",
        }
    }
}

impl Write {
    /// Lets the plan go on if this write fails.
    pub fn optional(&mut self) -> &mut Self {
        self.optional = true;
        self
    }

    /// Makes this write in a workload cluster. Locks are for the management cluster only.
    pub fn in_cluster(&mut self, cluster: &Workload) -> &mut Self {
        self.cluster = Some(encode(cluster));
        self
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Write").field(&self.operation.name()).finish_non_exhaustive()
    }
}

impl Context {
    /// Creates an object. Derive its name, so that a retry finds it.
    pub fn create(&mut self, object: &(impl Object + Serialize)) -> &mut Write {
        self.stage(Operation::Create, document(object))
    }

    /// Creates or updates an object by server-side apply, taking over any conflicting field.
    pub fn apply(&mut self, object: &(impl Object + Serialize)) -> &mut Write {
        self.stage(Operation::Apply, document(object))
    }

    /// Merge-patches anything but the status. A patch that holds a list needs a resourceVersion.
    pub fn patch(&mut self, target: impl Into<Target>, patch: Value) -> &mut Write {
        self.stage(Operation::Patch(patch), encode(&target.into()))
    }

    /// Merge-patches what is under `status`. For the pass's own object, just change the struct.
    pub fn patch_status(&mut self, target: impl Into<Target>, patch: Value) -> &mut Write {
        self.stage(Operation::PatchStatus(patch), encode(&target.into()))
    }

    /// Deletes an object, and its dependents in the background.
    pub fn delete(&mut self, target: impl Into<Target>) -> &mut Write {
        self.stage(Operation::Delete, encode(&target.into()))
    }

    /// Evicts a Pod, within its disruption budget.
    pub fn evict(&mut self, pod: impl Into<Target>) -> &mut Write {
        self.stage(Operation::Evict, encode(&pod.into()))
    }

    /// Adds a finalizer. It is in place only from the next pass on: return before acting on it.
    pub fn add_finalizer(&mut self, target: impl Into<Target>, finalizer: &str) -> &mut Write {
        self.stage(Operation::AddFinalizer(finalizer.into()), encode(&target.into()))
    }

    /// Removes a finalizer.
    pub fn remove_finalizer(&mut self, target: impl Into<Target>, finalizer: &str) -> &mut Write {
        self.stage(Operation::RemoveFinalizer(finalizer.into()), encode(&target.into()))
    }

    /// Records an Event. Its failure never stops the plan, and repeats are held back.
    pub fn event(&mut self, regarding: impl Into<Target>, event: Event) {
        // Without the resourceVersion, an Event stays identical while its object changes.
        let regarding = regarding.into().at_any_version();
        let Event { type_, reason, message } = event;
        let event = json!({"regarding": regarding, "type": type_, "reason": reason, "message": message});
        self.stage(Operation::Event, event);
    }

    pub(crate) fn stage(&mut self, operation: Operation, subject: Value) -> &mut Write {
        self.plan.push_mut(Write { operation, subject, optional: false, cluster: None })
    }
}

fn document(object: &(impl Object + Serialize)) -> Value {
    let mut document = encode(object);
    document["apiVersion"] = object.api_version().into();
    document["kind"] = object.kind().into();
    document
}

/// Something that happened to an object, for `kubectl describe`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// `Normal` or `Warning`.
    #[serde(rename = "type")]
    pub type_: String,
    /// What happened, in CamelCase.
    pub reason: String,
    /// What happened, for people.
    pub message: String,
}

impl Event {
    /// Something expected.
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { type_: "Normal".into(), reason: reason.into(), message: message.into() }
    }

    /// Something that a person should look at.
    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { type_: "Warning".into(), reason: reason.into(), message: message.into() }
    }
}

/// The write that stopped a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FailedWrite {
    /// Its place in the plan, from 0.
    pub index: usize,
    /// The contract's function, such as `create` or `patch-status`.
    pub operation: String,
    /// Its target's `apiVersion`.
    pub api_version: String,
    /// Its target's kind.
    pub kind: String,
    /// Its target's namespace.
    pub namespace: Option<String>,
    /// Its target's name.
    pub name: String,
    /// Why it failed.
    pub error: Error,
}

impl fmt::Display for FailedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} {} failed: {}", self.operation, self.kind, self.name, self.error)
    }
}
