//! The objects and CRDs of the in-memory cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::text;
use crate::crd::schema;
use crate::group_of;

pub(super) const DEFAULT_NAMESPACE: &str = "default";

/// Kinds that have no CRD to say that they are cluster-scoped.
const CLUSTER_SCOPED: [(&str, &str); 10] = [
    ("", "Namespace"),
    ("", "Node"),
    ("", "PersistentVolume"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("rbac.authorization.k8s.io", "ClusterRole"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("storage.k8s.io", "CSINode"),
    ("storage.k8s.io", "StorageClass"),
    ("storage.k8s.io", "VolumeAttachment"),
];

/// The start of 2026.
const START: Timestamp = Timestamp::constant(1_767_225_600, 0);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// The [path](Self::path) of a kubeconfig Secret, or empty for the management cluster.
    pub(super) cluster: String,
    pub(super) kind: String,
    pub(super) group: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Key {
    /// As tests name it: `name`, or `namespace/name` outside the default namespace.
    pub(super) fn path(&self) -> String {
        match self.namespace.as_str() {
            "" | DEFAULT_NAMESPACE => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }

    /// What follows an object's or a kind's name, to say which cluster it is in.
    pub(super) fn place(&self) -> String {
        if self.cluster.is_empty() { String::new() } else { format!(" in {}", self.cluster) }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.kind, self.path(), self.place())
    }
}

#[derive(Clone)]
pub(super) struct Store {
    pub(super) objects: BTreeMap<Key, Value>,
    /// What the cache shows in place of `objects`.
    pub(super) stale: BTreeMap<Key, Value>,
    /// Recent Events, and when each was sent.
    pub(super) events: Vec<(Value, Timestamp)>,
    pub(super) now: Timestamp,
    /// Whether each workload cluster answers.
    pub(super) reachable: BTreeMap<String, bool>,
    /// With their groups and kinds, the newest first.
    crds: Vec<(String, String, Rc<Value>)>,
    revision: u64,
}

impl Store {
    pub(super) fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            stale: BTreeMap::new(),
            events: Vec::new(),
            now: START,
            reachable: BTreeMap::new(),
            crds: Vec::new(),
            revision: 0,
        }
    }

    pub(super) fn install_crd(&mut self, crd: Rc<Value>) {
        let (group, kind) = (text(&crd["spec"]["group"]).into(), text(&crd["spec"]["names"]["kind"]).into());
        self.crds.insert(0, (group, kind, crd));
    }

    pub(super) fn crd(&self, group: &str, kind: &str) -> Option<&Value> {
        let (_, _, crd) =
            self.crds.iter().find(|(its_group, its_kind, _)| its_kind == kind && its_group == group)?;
        Some(crd)
    }

    pub(super) fn is_reachable(&self, cluster: &str) -> bool {
        self.reachable.get(cluster) == Some(&true)
    }

    /// The objects of a kind, in any API group.
    pub(super) fn of_kind(&self, cluster: &str, kind: &str) -> impl Iterator<Item = (&Key, &Value)> {
        let first = Key { cluster: cluster.into(), kind: kind.into(), ..Key::default() };
        self.objects.range(first..).take_while(move |(key, _)| key.kind == kind && key.cluster == cluster)
    }

    pub(super) fn plural(&self, key: &Key) -> String {
        if let Some(crd) = self.crd(&key.group, &key.kind) {
            return text(&crd["spec"]["names"]["plural"]).into();
        }
        let singular = key.kind.to_ascii_lowercase();
        match singular.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
            _ if singular.ends_with('s') => singular + "es",
            _ => singular + "s",
        }
    }

    /// The key that an object, a target or a query names, in the management cluster.
    pub(super) fn key_of(&self, subject: &Value, default_namespace: &str) -> Key {
        let (group, kind) = (group_of(text(&subject["apiVersion"])), text(&subject["kind"]));
        let meta = subject.get("metadata").unwrap_or(subject);
        let is_global = match self.crd(group, kind) {
            Some(crd) => crd["spec"]["scope"] == "Cluster",
            None => CLUSTER_SCOPED.contains(&(group, kind)),
        };
        let namespace = if is_global { "" } else { meta["namespace"].as_str().unwrap_or(default_namespace) };
        Key {
            cluster: String::new(),
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: text(&meta["name"]).into(),
        }
    }

    pub(super) fn find(&self, cluster: &str, kind: &str, name: &str) -> Option<Key> {
        let (namespace, name) = name.split_once('/').unwrap_or((DEFAULT_NAMESPACE, name));
        let is_it = |key: &&Key| key.name == name && [namespace, ""].contains(&&*key.namespace);
        self.of_kind(cluster, kind).map(|(key, _)| key).find(is_it).cloned()
    }

    /// Stores an object on a test's behalf.
    pub(super) fn put(&mut self, cluster: &str, mut object: Value) {
        let key = Key { cluster: cluster.into(), ..self.key_of(&object, DEFAULT_NAMESPACE) };
        assert!(!key.kind.is_empty() && !key.name.is_empty(), "an object needs a kind and a name");
        let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
        for owner in owners.into_iter().flatten().filter(|owner| owner.get("uid").is_none()) {
            let found =
                self.objects.get(&Key { cluster: cluster.into(), ..self.key_of(owner, &key.namespace) });
            owner["uid"] = found.map_or("absent".into(), |found| found["metadata"]["uid"].clone());
        }
        if let Some(object) = self.admit(&key, object) {
            self.commit(&key, object);
        }
    }

    /// The object as the server would store it, or none if that is what it has.
    pub(super) fn admit(&self, key: &Key, mut object: Value) -> Option<Value> {
        if let Some(Value::Object(strings)) = object.as_object_mut().and_then(|o| o.remove("stringData")) {
            for (name, value) in strings {
                object["data"][name] = STANDARD.encode(text(&value)).into();
            }
        }
        self.prune(key, &mut object);
        if !key.namespace.is_empty() {
            object["metadata"]["namespace"] = key.namespace.as_str().into();
        }
        let Some(old) = self.objects.get(key) else { return Some(object) };
        for member in ["uid", "resourceVersion", "generation", "creationTimestamp"] {
            object["metadata"][member] = old["metadata"][member].clone();
        }
        (object != *old).then_some(object)
    }

    pub(super) fn commit(&mut self, key: &Key, mut object: Value) {
        self.revision += 1;
        let old = self.objects.remove(key);
        let has_new_spec = old.as_ref().is_none_or(|old| old["spec"] != object["spec"]);
        let meta = &mut object["metadata"];
        meta["resourceVersion"] = self.revision.to_string().into();
        meta["generation"] = (meta["generation"].as_i64().unwrap_or(0) + i64::from(has_new_spec)).into();
        if old.is_none() {
            meta["uid"] = format!("uid-{}", self.revision).into();
            meta["creationTimestamp"] = json!(self.now);
        }
        if meta["deletionTimestamp"].is_null() || meta["finalizers"].get(0).is_some() {
            self.objects.insert(key.clone(), object);
        }
    }

    pub(super) fn delete(&mut self, key: &Key) {
        if let Some(object) = self.objects.get(key).and_then(|object| self.marked_for_deletion(object)) {
            self.commit(key, object);
        }
    }

    /// None if it is marked already.
    pub(super) fn marked_for_deletion(&self, object: &Value) -> Option<Value> {
        object["metadata"]["deletionTimestamp"].is_null().then(|| {
            let mut object = object.clone();
            object["metadata"]["deletionTimestamp"] = json!(self.now);
            object
        })
    }

    fn prune(&self, key: &Key, object: &mut Value) {
        let name = text(&object["apiVersion"]).rsplit('/').next().unwrap_or_default();
        let versions = self.crd(&key.group, &key.kind).and_then(|crd| crd["spec"]["versions"].as_array());
        let version = versions.into_iter().flatten().find(|version| version["name"] == name);
        let Some(schema) = version.and_then(|version| version.pointer("/schema/openAPIV3Schema")) else {
            return;
        };
        let kept = ["apiVersion", "kind", "metadata"].map(|member| (member, object[member].take()));
        schema::prune(object, schema);
        kept.into_iter().for_each(|(member, value)| object[member] = value);
    }
}
