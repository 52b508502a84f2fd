//! Reads, kept so that they can be asked again.

use std::fmt;

use serde_json::{Value, json};

use super::store::{Key, Store};
use super::{parse, text};
use crate::{LabelSelector, ObjectMeta};

const IDENTITY: [&str; 6] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/uid",
    "/metadata/resourceVersion",
];

/// One entry of a pass's read set. It shows as `get Secret demo`, `live get Cluster demo`,
/// `list Machine` or `kind Widget`.
#[derive(Clone)]
pub struct Read {
    subject: Subject,
    key: Key,
    query: Value,
    /// A list, even for a get.
    answer: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Object,
    Selection,
    Crd,
}

impl Read {
    pub(super) fn object(store: &Store, key: &Key, query: &Value) -> Self {
        Self::new(store, Subject::Object, key, query)
    }

    pub(super) fn selection(store: &Store, key: &Key, query: &Value) -> Self {
        Self::new(store, Subject::Selection, key, query)
    }

    pub(super) fn crd(store: &Store, group: &str, kind: &str) -> Self {
        let key =
            Key { group: group.into(), kind: kind.into(), namespace: String::new(), name: String::new() };
        Self::new(store, Subject::Crd, &key, &Value::Null)
    }

    fn new(store: &Store, subject: Subject, key: &Key, query: &Value) -> Self {
        let read = Self { subject, key: key.clone(), query: query.clone(), answer: Value::Null };
        Self { answer: read.ask(store), ..read }
    }

    pub(super) fn answer(&self) -> &Value {
        &self.answer
    }

    pub(super) fn has_changed(&self, store: &Store) -> bool {
        self.significant(self.ask(store)) != self.significant(self.answer.clone())
    }

    fn ask(&self, store: &Store) -> Value {
        if self.subject == Subject::Crd {
            return store.crd(&self.key.group, &self.key.kind).map(kind_info).into_iter().collect();
        }
        let mut visible: std::collections::BTreeMap<_, _> = store.objects.iter().collect();
        if self.query["live"] != true {
            visible.extend(&store.stale);
        }
        let matching = visible.into_iter().filter(|(key, object)| self.matches(key, object));
        matching.map(|(_, object)| self.project(object)).collect()
    }

    fn matches(&self, key: &Key, object: &Value) -> bool {
        if self.subject == Subject::Object {
            return *key == self.key;
        }
        let labels = self.query.get("labelSelector").map(parse::<LabelSelector>).unwrap_or_default();
        let mut values = self.query["fieldSelector"].as_object().into_iter().flatten();
        (&key.group, &key.kind) == (&self.key.group, &self.key.kind)
            && (self.key.namespace == "*" || key.namespace == self.key.namespace)
            && labels.matches(&parse::<ObjectMeta>(&object["metadata"]).labels)
            && values.all(|(pointer, value)| object.pointer(pointer) == Some(value))
    }

    fn fields(&self) -> Option<impl Iterator<Item = &str>> {
        self.query["fields"].as_array().map(|fields| fields.iter().map(text))
    }

    fn project(&self, object: &Value) -> Value {
        let Some(fields) = self.fields() else { return object.clone() };
        let mut kept = json!({});
        for pointer in fields.chain(IDENTITY) {
            assert!(pointer.starts_with('/'), "the field {pointer:?} is not a JSON Pointer");
            let path: Vec<_> =
                pointer[1..].split('/').map(|s| s.replace("~1", "/").replace("~0", "~")).collect();
            if let Some(part) = pick(object, &path) {
                json_patch::merge(&mut kept, &part);
            }
        }
        kept
    }

    /// With fields, a new resourceVersion alone wakes nothing, unless the host watches only metadata.
    fn significant(&self, mut answer: Value) -> Value {
        let is_watched_as_metadata =
            self.key.group.is_empty() && ["Secret", "ConfigMap"].contains(&&*self.key.kind);
        let is_seen = |field: &str| !is_watched_as_metadata || field.starts_with("/metadata");
        if self.fields().is_some_and(|mut fields| fields.all(is_seen)) {
            for object in answer.as_array_mut().into_iter().flatten() {
                object["metadata"]["resourceVersion"].take();
            }
        }
        answer
    }
}

/// The value at `path`, inside its parents. A list on the way is kept whole.
fn pick(value: &Value, path: &[String]) -> Option<Value> {
    match path.split_first() {
        Some((member, rest)) if !value.is_array() => Some(json!({member: pick(value.get(member)?, rest)?})),
        _ => Some(value.clone()),
    }
}

fn kind_info(crd: &Value) -> Value {
    let versions = |flag: &'static str| {
        let all = crd["spec"]["versions"].as_array().into_iter().flatten();
        all.filter(move |version| version[flag] == true).map(|version| text(&version["name"]))
    };
    json!({
        "resource": text(&crd["spec"]["names"]["plural"]),
        "namespaced": crd["spec"]["scope"] != "Cluster",
        "versions": versions("served").collect::<Value>(),
        "storageVersion": versions("storage").next().unwrap_or_default(),
        "labels": crd["metadata"].get("labels").unwrap_or(&json!({})),
    })
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let live = if self.query["live"] == true { "live " } else { "" };
        match self.subject {
            Subject::Object => write!(f, "{live}get {}", self.key),
            Subject::Selection => write!(f, "{live}list {}", self.key.kind),
            Subject::Crd => write!(f, "kind {}", self.key.kind),
        }
    }
}

// The answer may be a Secret.
impl fmt::Debug for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
