//! Works out what a plan would do, by reading only.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::PassClient;
use super::place::Located;
use super::preconditions::Preconditions;
use crate::model::{Code, FailedWrite, Failure, Key, Kind, Operation, Write};

/// One write, as the object before and after it. `None` is absent.
pub struct Effect<'a> {
    pub write: &'a Write,
    pub before: Option<Value>,
    pub after: Option<Value>,
    identity: (Kind, Key),
}

impl PassClient {
    /// Leaves out Events. Of what the API server would refuse, it foresees only an object that is
    /// missing or, unless the plan is made `afresh`, already there.
    pub async fn preview<'a>(&self, plan: &'a [Write], afresh: bool) -> Result<Vec<Effect<'a>>, FailedWrite> {
        let mut effects: Vec<Effect> = Vec::new();
        let checked = self.check(plan).await?;
        for step in checked.steps {
            let (write, located) = (step.write, &step.located);
            if matches!(write.operation, Operation::Event(_)) {
                continue;
            }
            let identity = located.identity();
            let before = match effects.iter().rfind(|earlier| earlier.identity == identity) {
                Some(earlier) => earlier.after.clone(),
                None => self
                    .stored(located)
                    .await
                    .map_err(|failure| FailedWrite::new(step.index, write, failure))?,
            };
            let refusal = match (&write.operation, &before) {
                (Operation::Create(_), Some(_)) if !afresh => {
                    Some(Failure::new(Code::AlreadyExists, "it already exists"))
                }
                (Operation::Patch(_) | Operation::PatchStatus(_) | Operation::AddFinalizer(_), None) => {
                    Some(Failure::new(Code::NotFound, "it does not exist"))
                }
                _ => None,
            };
            match refusal {
                Some(_) if write.optional => continue,
                Some(failure) => return Err(FailedWrite::new(step.index, write, failure)),
                None => {}
            }
            let mut after = outcome(write, before.clone());
            let definition = self.plugin.cache.definitions.of(&located.place.resource).await;
            if let (Some(after), Some(definition)) = (&mut after, definition) {
                definition.schema(located.kind().version()).inspect(|schema| schema.prune_object(after));
            }
            effects.push(Effect { write, before, after, identity });
        }
        checked.obstacle.map_or(Ok(effects), Err)
    }

    async fn stored(&self, located: &Located) -> Result<Option<Value>, Failure> {
        let object = match self.cached(located, true).await {
            Some(object) => object,
            None => located.place.view().fetch(&located.key).await?,
        };
        let Some(object) = object else { return Ok(None) };
        self.redactor.learn_object(located.kind(), &object);
        object.value().map(Some).ok_or_else(|| Failure::invalid("the object is nested too deeply to compare"))
    }
}

fn outcome(write: &Write, object: Option<Value>) -> Option<Value> {
    let is_meant =
        |object: &Value| write.target.uid.as_ref().is_none_or(|uid| object["metadata"]["uid"] == **uid);
    let finalizers = |keep: &dyn Fn(&Value) -> bool| -> Vec<Value> {
        let listed = object.as_ref().and_then(|object| object["metadata"]["finalizers"].as_array());
        listed.into_iter().flatten().filter(|name| keep(name)).cloned().collect()
    };
    let patch = match &write.operation {
        Operation::Create(body) | Operation::Apply(body) => {
            let body = json!(Preconditions::default().added_to(body));
            return Some(merged(object.unwrap_or_default(), &body, write));
        }
        Operation::Delete | Operation::Evict | Operation::ClearLock => {
            return object.filter(|object| !is_meant(object));
        }
        Operation::ReleaseLock(lock) => {
            return object.filter(|object| lock.holder_named_in(object).as_ref() != Some(&lock.holder.name));
        }
        Operation::Event(_) => return object,
        Operation::Patch(patch) => json!(patch),
        Operation::PatchStatus(status) => json!({"status": status}),
        Operation::AddFinalizer(name) if !finalizers(&|other| other == name).is_empty() => return object,
        Operation::AddFinalizer(name) => {
            json!({"metadata": {"finalizers": ([finalizers(&|_| true), vec![json!(name)]].concat())}})
        }
        Operation::RemoveFinalizer(name) => {
            json!({"metadata": {"finalizers": Some(finalizers(&|other| other != name)).filter(|rest| !rest.is_empty())}})
        }
    };
    object.map(|object| merged(object, &patch, write))
}

/// Also folds a Secret's `stringData` into its `data`, as the server does.
fn merged(mut object: Value, patch: &Value, write: &Write) -> Value {
    json_patch::merge(&mut object, patch);
    let members = object.as_object_mut().filter(|_| write.target.kind().is_secret());
    if let Some(Value::Object(texts)) = members.and_then(|members| members.remove("stringData")) {
        let data: Value =
            texts.iter().map(|(key, text)| (key, text.as_str().map(|text| STANDARD.encode(text)))).collect();
        json_patch::merge(&mut object, &json!({"data": data}));
    }
    object
}
