//! A Kubernetes object, kept as compact JSON.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Key, Kind};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// One level of a JSON object. Deeper levels stay text, which is fast and has no depth limit.
pub(super) type Members<'a> = BTreeMap<Name<'a>, &'a RawValue>;

/// A member's name, borrowed unless it has an escape.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(transparent)]
pub(super) struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&'static str> for Name<'_> {
    fn from(name: &'static str) -> Self {
        Self(name.into())
    }
}

pub struct Object {
    pub key: Key,
    pub uid: Box<str>,
    /// The resourceVersion. Within one kind these are ordered.
    pub version: u64,
    /// Whether it holds nothing but its metadata.
    pub partial: bool,
    labels: Box<[(Box<str>, Box<str>)]>,
    json: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    uid: Box<str>,
    resource_version: String,
    labels: Option<BTreeMap<Box<str>, Box<str>>>,
}

impl Object {
    /// Drops `managedFields` and the last-applied annotation, which repeats a Secret's values.
    pub fn parse(kind: &Kind, json: &[u8]) -> serde_json::Result<Self> {
        Self::build(kind, serde_json::from_slice(json)?, false)
    }

    /// Like [`Object::parse`], but keeps only the metadata.
    pub fn parse_metadata(kind: &Kind, json: &[u8]) -> serde_json::Result<Self> {
        let mut members: Members = serde_json::from_slice(json)?;
        members.retain(|name, _| name.0 == "metadata");
        Self::build(kind, members, true)
    }

    fn build(kind: &Kind, members: Members, partial: bool) -> serde_json::Result<Self> {
        let metadata = members.get("metadata").ok_or_else(|| serde_json::Error::missing_field("metadata"))?;
        let metadata = compact_metadata(metadata)?;
        let identity: Identity = serde_json::from_str(metadata.get())?;
        let version = identity.resource_version.parse().map_err(|_| {
            serde_json::Error::custom(format!(
                "resourceVersion {:?} is not a number",
                identity.resource_version
            ))
        })?;

        // Items of a list, and metadata-only replies, do not carry their own kind.
        let (api_version, name) = (to_raw_value(&*kind.api_version)?, to_raw_value(&*kind.name)?);
        let mut members: Members = members;
        members.insert("apiVersion".into(), &api_version);
        members.insert("kind".into(), &name);
        members.insert("metadata".into(), &metadata);
        Ok(Self {
            key: Key::new(&identity.namespace, &identity.name),
            uid: identity.uid,
            version,
            partial,
            labels: identity.labels.unwrap_or_default().into_iter().collect(),
            json: to_raw_value(&members)?,
        })
    }

    pub fn without_status(&self, kind: &Kind) -> serde_json::Result<Self> {
        let mut members: Members = serde_json::from_str(self.json.get())?;
        members.remove("status");
        Self::build(kind, members, self.partial)
    }

    pub fn json(&self) -> &RawValue {
        &self.json
    }

    pub fn size(&self) -> usize {
        self.json.get().len()
    }

    /// Roughly the memory that it takes in a store.
    pub fn weight(&self) -> usize {
        let labels = self.labels.iter().map(|(key, value)| 64 + key.len() + value.len());
        256 + self.size() + self.key.name.len() + self.uid.len() + labels.sum::<usize>()
    }

    /// `None` if it is nested too deeply to parse whole.
    pub fn value(&self) -> Option<Value> {
        serde_json::from_str(self.json.get()).ok()
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(key, _)| &**key == name).map(|(_, value)| &**value)
    }
}

fn compact_metadata(metadata: &RawValue) -> serde_json::Result<Box<RawValue>> {
    let kept_annotations;
    let mut members: Members = serde_json::from_str(metadata.get())?;
    members.remove("managedFields");
    if let Some(annotations) = members.remove("annotations") {
        let mut annotations = serde_json::from_str::<Option<Members>>(annotations.get())?.unwrap_or_default();
        annotations.remove(LAST_APPLIED);
        if !annotations.is_empty() {
            kept_annotations = to_raw_value(&annotations)?;
            members.insert("annotations".into(), &kept_annotations);
        }
    }
    to_raw_value(&members)
}

/// Leaves the body out: it may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}) at {}", self.key, self.uid, self.version)
    }
}

/// An object in a recording.
#[derive(Clone)]
pub struct Shared(pub Arc<Object>);

#[derive(Deserialize, Serialize)]
struct Saved<J> {
    partial: bool,
    object: J,
}

impl Serialize for Shared {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Saved { partial: self.0.partial, object: self.0.json() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Shared {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Saved::<Box<RawValue>> { partial, object } = Saved::deserialize(deserializer)?;
        let rebuild = || {
            let members: Members = serde_json::from_str(object.get())?;
            let text = |name: &str| {
                serde_json::from_str::<String>(members.get(name).map_or("null", |json| json.get()))
            };
            Object::build(&Kind::new(&text("apiVersion")?, &text("kind")?), members, partial)
        };
        rebuild().map(|object| Self(object.into())).map_err(D::Error::custom)
    }
}

#[cfg(test)]
impl Object {
    /// A Widget in the namespace `ns`, with `rest` merged in.
    pub fn example(name: &str, uid: &str, version: u64, rest: Value) -> Arc<Self> {
        let mut value = serde_json::json!({
            "metadata": {"namespace": "ns", "name": name, "uid": uid, "resourceVersion": version.to_string()},
        });
        json_patch::merge(&mut value, &rest);
        Self::parse(&Self::example_kind(), value.to_string().as_bytes()).unwrap().into()
    }

    pub fn example_kind() -> Kind {
        Kind::new("example.com/v1", "Widget")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bookkeeping_is_dropped_and_the_kind_is_filled_in() {
        let metadata = json!({"managedFields": [{}], "annotations": {LAST_APPLIED: "hunter2", "a": "b"}});
        let object = Object::example("w", "u", 7, json!({"metadata": metadata, "spec": {"size": 1}}));
        let expected = json!({
            "apiVersion": "example.com/v1",
            "kind": "Widget",
            "metadata": {"namespace": "ns", "name": "w", "uid": "u", "resourceVersion": "7", "annotations": {"a": "b"}},
            "spec": {"size": 1},
        });
        assert_eq!(object.value(), Some(expected));
    }

    #[test]
    fn a_deeply_nested_object_does_not_break_its_watch() {
        let nested = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let json = format!(r#"{{"metadata":{{"name":"w","resourceVersion":"1"}},"spec":{nested}}}"#);
        let object = Object::parse(&Object::example_kind(), json.as_bytes()).unwrap();
        assert!(object.json().get().contains(&nested));
    }
}
