//! One controller, and what the SDK does around each of its passes.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::json::{decode, encode, merge_patch};
use crate::plan::Operation;
use crate::{Context, Object, Resource, Result, Write};

/// When an object should have its next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// When the object, or anything that this pass read, changes. Use it for waits too.
    Done,
    /// The same, and at the latest after this time. For what no read can watch.
    After(Duration),
}

type Pass = dyn Fn(&mut Context, &[u8]) -> Result<Next>;

/// Reconciles the objects of one kind.
#[must_use]
pub struct Controller {
    pub(crate) name: String,
    pub(crate) api_version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) resync: Option<Duration>,
    pub(crate) pass: Box<Pass>,
}

impl Controller {
    /// Runs `reconcile` for every `T`.
    ///
    /// What it changes under the object's `status` is patched as the plan's last write, even if it
    /// returns an error. Changes to the rest of the object stay in memory.
    pub fn new<T: Resource + Serialize + 'static>(
        name: impl Into<String>,
        reconcile: impl Fn(&mut Context, &mut T) -> Result<Next> + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            api_version: T::API_VERSION,
            kind: T::KIND,
            plural: T::PLURAL,
            resync: None,
            pass: Box::new(move |cx, object| run(cx, decode(T::KIND, object)?, &reconcile)),
        }
    }

    /// How long an object goes without a pass when nothing changes. The default is ten minutes.
    pub fn resync(self, period: Duration) -> Self {
        Self { resync: Some(period), ..self }
    }

    pub(crate) fn manifest(&self) -> Value {
        let mut entry = json!({"name": self.name, "apiVersion": self.api_version, "kind": self.kind});
        if let Some(period) = self.resync {
            entry["resyncSeconds"] = period.as_secs().max(1).into();
        }
        entry
    }
}

fn run<T: Resource + Serialize>(
    cx: &mut Context,
    mut object: T,
    reconcile: &impl Fn(&mut Context, &mut T) -> Result<Next>,
) -> Result<Next> {
    let target = encode(&object.target());
    // Both sides pass through `T`, so the patch leaves alone the fields that `T` lacks.
    let before = status(&object);
    let result = reconcile(cx, &mut object);
    if let Some(patch) = merge_patch(&before, &status(&object)) {
        let may_be_gone = cx.plan.iter().any(|write| may_remove(write, &target, object.meta().is_deleting()));
        cx.stage(Operation::PatchStatus(patch), target).optional = may_be_gone;
    }
    result
}

fn status(object: &impl Serialize) -> Value {
    encode(object).get_mut("status").map(Value::take).filter(Value::is_object).unwrap_or_else(|| json!({}))
}

fn may_remove(write: &Write, target: &Value, is_deleting: bool) -> bool {
    let removes = match write.operation {
        Operation::Delete => true,
        Operation::RemoveFinalizer(_) => is_deleting,
        _ => false,
    };
    let is_here = write.cluster.is_none();
    removes && is_here && ["kind", "name"].iter().all(|member| write.subject[member] == target[member])
}
