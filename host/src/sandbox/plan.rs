//! The `plan` interface. It only stages; grants are checked when the pass has returned.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Fault;
use super::bindings::plan::Host;
use super::bindings::types::Json;
use super::fault::parse;
use super::instance::{Instance, spend};
use crate::model::{Event, EventType, Kind, Lock, Operation, Options, Target, Write, parsed_weight};

type Staged = wasmtime::Result<()>;

impl Host for Instance {
    async fn create(&mut self, object: Json, options: Json) -> Staged {
        self.stage_object(&object, &options, Operation::Create)
    }

    async fn apply(&mut self, object: Json, options: Json) -> Staged {
        self.stage_object(&object, &options, Operation::Apply)
    }

    async fn patch(&mut self, target: Json, patch: Json, options: Json) -> Staged {
        let patch = self.take("patch", &patch)?;
        self.stage_on(&target, Operation::Patch(patch), &options)
    }

    async fn patch_status(&mut self, target: Json, patch: Json, options: Json) -> Staged {
        let patch = self.take("patch", &patch)?;
        self.stage_on(&target, Operation::PatchStatus(patch), &options)
    }

    async fn delete(&mut self, target: Json, options: Json) -> Staged {
        self.stage_on(&target, Operation::Delete, &options)
    }

    async fn evict(&mut self, target: Json, options: Json) -> Staged {
        self.stage_on(&target, Operation::Evict, &options)
    }

    async fn add_finalizer(&mut self, target: Json, finalizer: String, options: Json) -> Staged {
        self.weigh(finalizer.as_bytes())?;
        self.stage_on(&target, Operation::AddFinalizer(finalizer), &options)
    }

    async fn remove_finalizer(&mut self, target: Json, finalizer: String, options: Json) -> Staged {
        self.weigh(finalizer.as_bytes())?;
        self.stage_on(&target, Operation::RemoveFinalizer(finalizer), &options)
    }

    async fn event(&mut self, event: Json) -> Staged {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Report {
            regarding: Target,
            r#type: EventType,
            reason: String,
            message: String,
        }

        let Report { regarding, r#type, reason, message } = self.take("event", &event)?;
        self.stage(
            regarding,
            Operation::Event(Event { severity: r#type, reason, message }),
            br#"{"optional":true}"#,
        )
    }

    async fn release_lock(&mut self, lock: Json, options: Json) -> Staged {
        let lock: Lock = self.take("lock", &lock)?;
        self.stage(
            Target::named(&Kind::config_map(), &lock.name),
            Operation::ReleaseLock(lock.into()),
            &options,
        )
    }

    async fn clear_lock(&mut self, lock: Json, options: Json) -> Staged {
        let lock: Lock = self.take("lock", &lock)?;
        self.stage(Target::named(&Kind::config_map(), &lock.name), Operation::ClearLock, &options)
    }
}

impl Instance {
    fn weigh(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        spend(&mut self.used.plan, bytes.len(), "planSize", self.limits.plan_size)
    }

    fn take<T: DeserializeOwned>(&mut self, what: &'static str, json: &[u8]) -> Result<T, Fault> {
        self.weigh(json)?;
        self.hold(parsed_weight(json))?;
        parse(what, json)
    }

    fn stage_object(
        &mut self,
        object: &[u8],
        options: &[u8],
        operation: fn(Map<String, Value>) -> Operation,
    ) -> Staged {
        let object = self.take("object", object)?;
        let target = Target::of(&object)
            .map_err(|error| Fault::Misuse { what: "object", cause: error.to_string() })?;
        self.stage(target, operation(object), options)
    }

    fn stage_on(&mut self, target: &[u8], operation: Operation, options: &[u8]) -> Staged {
        let target = self.take("target", target)?;
        self.stage(target, operation, options)
    }

    fn stage(&mut self, mut target: Target, operation: Operation, options: &[u8]) -> Staged {
        let world = self.enter()?;
        if self.plan.len() >= self.limits.plan_writes {
            return Err(Fault::limit("planWrites", self.limits.plan_writes).into());
        }
        let Options { optional, cluster } = self.take("set of options", options)?;
        let misuse = |what, cause: &str| Err(Fault::Misuse { what, cause: cause.to_owned() }.into());
        if std::mem::replace(&mut target.cluster, cluster).is_some() {
            return misuse("target", "`cluster` belongs in the options");
        }
        if target.cluster.is_some() && matches!(operation, Operation::ReleaseLock(_) | Operation::ClearLock) {
            return misuse("set of options", "locks are for the management cluster only");
        }
        let write = Write { target, operation, optional };
        world.redactor().learn_write(&write);
        self.plan.push(write);
        Ok(())
    }
}
