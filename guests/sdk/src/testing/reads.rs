//! Reads, kept so that they can be asked again.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::store::{Key, Store};
use super::{parse, text};
use crate::LabelSelector;

const IDENTITY: [&str; 6] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/uid",
    "/metadata/resourceVersion",
];

/// One entry of a pass's read set. It shows as `get Secret demo`, `live get Cluster demo`,
/// `list Machine`, `kind Widget`, `list Node in demo-kubeconfig`, or `reach demo-kubeconfig` for a
/// workload cluster that did not answer.
#[derive(Clone)]
pub struct Read(Arc<Entry>);

struct Entry {
    subject: Subject,
    key: Key,
    query: Value,
    labels: Option<LabelSelector>,
    /// A list, even for a get.
    answer: Value,
    /// The versions of the objects that it could have seen. Comparing these first keeps a simulation fast.
    versions: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Object,
    Selection,
    Crd,
    Reach,
}

impl Read {
    pub(super) fn object(store: &Store, key: &Key, query: &Value) -> Self {
        Self::new(store, Subject::Object, key.clone(), query)
    }

    pub(super) fn selection(store: &Store, key: &Key, query: &Value) -> Self {
        Self::new(store, Subject::Selection, key.clone(), query)
    }

    pub(super) fn crd(store: &Store, group: &str, kind: &str) -> Self {
        let key = Key { group: group.into(), kind: kind.into(), ..Key::default() };
        Self::new(store, Subject::Crd, key, &Value::Null)
    }

    pub(super) fn reach(store: &Store, kubeconfig: &Key) -> Self {
        Self::new(store, Subject::Reach, kubeconfig.clone(), &Value::Null)
    }

    fn new(store: &Store, subject: Subject, key: Key, query: &Value) -> Self {
        let labels = query.get("labelSelector").map(parse);
        let mut entry =
            Entry { subject, key, query: query.clone(), labels, answer: Value::Null, versions: Vec::new() };
        entry.answer = entry.ask(store);
        entry.versions = entry.visible(store).into_iter().map(version).cloned().collect();
        Self(Arc::new(entry))
    }

    pub(super) fn answer(&self) -> &Value {
        &self.0.answer
    }

    pub(super) fn has_changed(&self, store: &Store) -> bool {
        let entry = &*self.0;
        if matches!(entry.subject, Subject::Crd | Subject::Reach) {
            return entry.ask(store) != entry.answer;
        }
        let versions = entry.visible(store).into_iter().map(version);
        if entry.is_live() && !entry.key.cluster.is_empty() || versions.eq(&entry.versions) {
            return false;
        }
        entry.significant(entry.ask(store)) != entry.significant(entry.answer.clone())
    }
}

fn version(object: &Value) -> &Value {
    &object["metadata"]["resourceVersion"]
}

impl Entry {
    fn is_live(&self) -> bool {
        self.query["live"] == true
    }

    fn ask(&self, store: &Store) -> Value {
        match self.subject {
            Subject::Crd => store.crd(&self.key.group, &self.key.kind).map(kind_info).into_iter().collect(),
            Subject::Reach => store.is_reachable(&self.key.path()).into(),
            Subject::Object | Subject::Selection => {
                let matching = self.visible(store).into_iter().filter(|object| self.selects(object));
                matching.map(|object| self.project(object)).collect()
            }
        }
    }

    /// The objects that it names or could select, as the cache or the server has them.
    fn visible<'a>(&self, store: &'a Store) -> Vec<&'a Value> {
        let stale = Some(&store.stale).filter(|_| !self.is_live());
        if self.subject != Subject::Selection {
            let held_back = stale.and_then(|stale| stale.get(&self.key));
            return held_back.or_else(|| store.objects.get(&self.key)).into_iter().collect();
        }
        let Key { cluster, kind, group, namespace, .. } = &self.key;
        let is_in_scope = |(key, _): &(&Key, &Value)| {
            (&key.cluster, &key.kind, &key.group) == (cluster, kind, group)
                && (namespace == "*" || key.namespace == *namespace)
        };
        let all = store.of_kind(cluster, kind).chain(stale.into_iter().flatten());
        all.filter(is_in_scope).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    fn selects(&self, object: &Value) -> bool {
        let labels = || object["metadata"].get("labels").and_then(parse::<Option<_>>).unwrap_or_default();
        let mut values = self.query["fieldSelector"].as_object().into_iter().flatten();
        self.labels.as_ref().is_none_or(|selector| selector.matches(&labels()))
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
        let Entry { subject, key, .. } = &*self.0;
        let live = if self.0.is_live() { "live " } else { "" };
        match subject {
            Subject::Object => write!(f, "{live}get {key}"),
            Subject::Selection => write!(f, "{live}list {}{}", key.kind, key.place()),
            Subject::Crd => write!(f, "kind {}", key.kind),
            Subject::Reach => write!(f, "reach {}", key.path()),
        }
    }
}

// The answer may be a Secret.
impl fmt::Debug for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
