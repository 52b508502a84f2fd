//! What `capstan try` reports. docs/trying.md describes its JSON.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::store::kind_of;
use crate::model::{Key, Kind, Redactor};

#[derive(Default, Serialize)]
pub struct Transcript {
    /// Whether no pass was due at the end.
    pub quiet: bool,
    pub writes: Vec<InPass<Write>>,
    pub calls: Vec<InPass<Call>>,
    pub objects: Vec<Standing>,
}

#[derive(Serialize)]
pub struct InPass<T> {
    /// Counts all objects' passes, from 1.
    pub pass: usize,
    /// The object that the pass was for.
    pub by: String,
    #[serde(flatten)]
    pub step: T,
}

/// A request that the host's writer sent.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    pub operation: &'static str,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub body: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// An HTTP or SSH call, and its scripted answer, in words.
#[derive(Serialize)]
pub struct Call {
    pub call: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// A request's body, a command's input or a file's content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    pub answer: String,
    pub failed: bool,
}

/// Where an object stands after its last pass.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub passes: usize,
    pub result: String,
    pub failed: bool,
    pub deleted: bool,
    pub waits_for: Vec<String>,
    pub conditions: Vec<Value>,
    /// Why it needs another pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_woken_by: Option<String>,
}

pub enum Step {
    Write(Write),
    Call(Call),
}

/// What the stand-ins have seen of the current pass.
#[derive(Clone, Default)]
pub struct Steps(Arc<Mutex<Vec<Step>>>);

impl Steps {
    pub fn add(&self, step: Step) {
        self.0.lock().push(step);
    }

    pub fn take(&self) -> Vec<Step> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Write {
    pub(super) fn new(
        operation: &'static str,
        kind: &Kind,
        key: &Key,
        body: &Value,
        cluster: Option<String>,
        error: Option<String>,
    ) -> Self {
        let mut body = if matches!(operation, "delete" | "evict") { Value::Null } else { body.clone() };
        if let Some(members) = body.as_object_mut() {
            if let Some(metadata) = members.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.retain(|name, _| !matches!(name.as_str(), "uid" | "resourceVersion"));
            }
            members.retain(|name, value| name != "metadata" || *value != json!({}));
        }
        let [api_version, kind, namespace, name] =
            [&kind.api_version, &kind.name, &key.namespace, &key.name].map(|text| text.to_string());
        Self { operation, api_version, kind, namespace, name, cluster, body, error }
    }

    /// Its target is what the Event is about.
    pub(super) fn event(event: &Value) -> Self {
        let about = &event["involvedObject"];
        let [namespace, name] =
            ["namespace", "name"].map(|member| about[member].as_str().unwrap_or_default());
        let body = json!({"type": event["type"], "reason": event["reason"], "message": event["message"]});
        Self::new("event", &kind_of(about), &Key::new(namespace, name), &body, None, None)
    }

    pub fn is_of_a_secret(&self) -> bool {
        Kind::new(&self.api_version, &self.kind).is_secret()
    }

    /// Hides a Secret's values, and the values of Secrets that the pass handled wherever they went.
    pub(super) fn hide_secrets(&mut self, redactor: &Redactor) {
        for name in ["data", "stringData"].into_iter().filter(|_| self.is_of_a_secret()).collect::<Vec<_>>() {
            match self.body.get_mut(name) {
                Some(Value::Object(values)) => {
                    values.values_mut().filter(|it| !it.is_null()).for_each(|it| *it = HIDDEN.into());
                }
                Some(Value::Null) | None => {}
                Some(misshapen) => *misshapen = HIDDEN.into(),
            }
        }
        scrub(&mut self.body, redactor);
    }
}

impl Call {
    /// A body is hidden whole: it is often a file of keys, in an encoding that the redactor cannot see through.
    pub(super) fn hide_secrets(&mut self, redactor: &Redactor) {
        let texts =
            [&mut self.call, &mut self.answer].into_iter().chain(&mut self.query).chain(&mut self.command);
        texts.for_each(|text| *text = redactor.scrub(text));
        self.body = self.body.take().map(|_| HIDDEN.to_owned());
    }
}

const HIDDEN: &str = "(hidden)";

fn scrub(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.scrub(text),
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, redactor)),
        Value::Object(members) => members.values_mut().for_each(|member| scrub(member, redactor)),
        _ => {}
    }
}
