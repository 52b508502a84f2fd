//! Locks that an object holds, across passes and restarts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{decode, encode};
use crate::plan::Operation;
use crate::{Context, Object, Result, Write};

/// A lock, and the object that would hold it. It is a ConfigMap in the pass's namespace.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Lock {
    name: String,
    field: String,
    holder: Value,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<Value>,
}

impl Lock {
    /// The ConfigMap `name`, whose JSON names the holder in the member `field`.
    pub fn new(name: impl Into<String>, field: impl Into<String>, holder: &impl Object) -> Self {
        let holder = identity(holder);
        Self { name: name.into(), field: field.into(), holder, labels: BTreeMap::new(), owner: None }
    }

    /// Labels the ConfigMap.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Gives the ConfigMap an owner, with which it is deleted.
    pub fn owner(self, object: &impl Object) -> Self {
        let mut owner = identity(object);
        owner["uid"] = object.meta().uid.as_str().into();
        Self { owner: Some(owner), ..self }
    }
}

fn identity(object: &impl Object) -> Value {
    json!({"apiVersion": object.api_version(), "kind": object.kind(), "name": object.name()})
}

/// The answer to [`Context::acquire`].
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Acquisition {
    /// Whether the asking object holds the lock, newly or from before.
    pub acquired: bool,
    /// The name of the object that holds it.
    pub holder: String,
}

impl Context {
    /// Takes the lock at once, or says who has it. A refused pass wakes when the lock or its
    /// holder goes.
    ///
    /// After taking it, read the guarding condition again, [live](crate::Get::live): the lock may
    /// have been free only because the work is done.
    pub fn acquire(&mut self, lock: &Lock) -> Result<Acquisition> {
        decode("the host's answer about a lock", &self.imports.acquire(&encode(lock))?)
    }

    /// Deletes the lock, but only if it names this holder.
    pub fn release_lock(&mut self, lock: &Lock) -> &mut Write {
        self.stage(Operation::ReleaseLock, encode(lock))
    }

    /// Deletes the lock, whoever holds it. For when the guarded work is over.
    pub fn clear_lock(&mut self, lock: &Lock) -> &mut Write {
        self.stage(Operation::ClearLock, encode(lock))
    }
}
