//! A Kubernetes object, kept as compact JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::members::{Members, Parts, Text};
use super::{Key, Kind};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// No valid label holds it.
const SEPARATOR: char = '\0';

pub struct Object {
    pub key: Key,
    pub uid: Box<str>,
    /// The resourceVersion. Within one kind these are ordered.
    pub version: u64,
    /// Whether it holds nothing but its metadata.
    pub partial: bool,
    /// Whether it has a deletionTimestamp.
    pub is_terminating: bool,
    /// Each name and each value, followed by [`SEPARATOR`].
    labels: Box<str>,
    json: Box<RawValue>,
}

/// A member of the JSON that is kept.
#[derive(Serialize)]
#[serde(untagged)]
enum Kept<'a> {
    Raw(&'a RawValue),
    Text(&'a str),
    Map(BTreeMap<&'a str, Kept<'a>>),
}

fn keep<'a>(members: &'a Members, is_kept: impl Fn(&str) -> bool) -> BTreeMap<&'a str, Kept<'a>> {
    let mut kept = BTreeMap::new();
    kept.extend(members.iter().map(|(name, it)| (&*name.0, Kept::Raw(it))).filter(|(name, _)| is_kept(name)));
    kept
}

/// `None` if it is absent or null.
fn member<'a, T: Deserialize<'a>>(members: &Members<'a>, name: &str) -> serde_json::Result<Option<T>> {
    members.get(name).map_or(Ok(None), |json| serde_json::from_str(json.get()))
}

fn required<'a>(members: &Members<'a>, name: &'static str) -> serde_json::Result<Text<'a>> {
    member(members, name)?.ok_or_else(|| serde_json::Error::missing_field(name))
}

impl Object {
    /// Drops `managedFields` and the last-applied annotation, which repeats a Secret's values. With
    /// `partial`, it keeps only the metadata.
    pub fn build(kind: &Kind, Parts { metadata, rest }: &Parts, partial: bool) -> serde_json::Result<Self> {
        let text = |name| member::<Text>(metadata, name).map(|text| text.unwrap_or_default().0);
        let key = Key::new(&text("namespace")?, &required(metadata, "name")?.0);
        let Text(version) = required(metadata, "resourceVersion")?;
        let version = (version.parse())
            .map_err(|_| serde_json::Error::custom(format!("resourceVersion {version:?} is not a number")))?;

        let all_annotations: Members = member(metadata, "annotations")?.unwrap_or_default();
        let annotations = keep(&all_annotations, |name| name != LAST_APPLIED);
        let mut kept_metadata = keep(metadata, |name| !matches!(name, "managedFields" | "annotations"));
        if !annotations.is_empty() {
            kept_metadata.insert("annotations", Kept::Map(annotations));
        }
        let mut kept = keep(rest, |_| !partial);
        // Items of a list, and metadata-only replies, do not carry their own kind.
        kept.insert("apiVersion", Kept::Text(&kind.api_version));
        kept.insert("kind", Kept::Text(&kind.name));
        kept.insert("metadata", Kept::Map(kept_metadata));
        Ok(Self {
            key,
            uid: text("uid")?.into(),
            version,
            partial,
            is_terminating: !text("deletionTimestamp")?.is_empty(),
            labels: pack(member(metadata, "labels")?.unwrap_or_default()),
            json: to_raw_value(&kept)?,
        })
    }

    pub fn without_status(&self, kind: &Kind) -> serde_json::Result<Self> {
        let mut parts: Parts = serde_json::from_str(self.json.get())?;
        parts.rest.remove("status");
        Self::build(kind, &parts, self.partial)
    }

    pub fn json(&self) -> &RawValue {
        &self.json
    }

    pub fn size(&self) -> usize {
        self.json.get().len()
    }

    /// Roughly the memory that it takes in a store.
    pub fn weight(&self) -> usize {
        256 + self.size() + self.key.name.len() + self.uid.len() + self.labels.len()
    }

    /// `None` if it is nested too deeply to parse whole.
    pub fn value(&self) -> Option<Value> {
        serde_json::from_str(self.json.get()).ok()
    }

    /// Like [`Object::value`], with only some of its top-level members.
    pub fn part(&self, is_wanted: impl Fn(&str) -> bool) -> Option<Value> {
        let members: Members = serde_json::from_str(self.json.get()).ok()?;
        let wanted = members.into_iter().filter(|(name, _)| is_wanted(&name.0));
        let parsed = wanted.map(|(name, json)| Some((name.0.into(), serde_json::from_str(json.get()).ok()?)));
        parsed.collect::<Option<Map<_, _>>>().map(Value::Object)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        let mut texts = self.labels.split_terminator(SEPARATOR);
        std::iter::from_fn(|| texts.next().zip(texts.next())).find(|(key, _)| *key == name).map(|(_, it)| it)
    }
}

fn pack(labels: BTreeMap<Text, Text>) -> Box<str> {
    let pairs = labels.iter().map(|(name, value)| [&*name.0, &*value.0]);
    let texts = pairs.filter(|pair| !pair.iter().any(|text| text.contains(SEPARATOR))).flatten();
    let mut packed = String::with_capacity(texts.clone().map(|text| text.len() + 1).sum());
    for text in texts {
        packed.push_str(text);
        packed.push(SEPARATOR);
    }
    packed.into()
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
            let parts: Parts = serde_json::from_str(object.get())?;
            let kind = Kind::new(&required(&parts.rest, "apiVersion")?.0, &required(&parts.rest, "kind")?.0);
            Object::build(&kind, &parts, partial)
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
        let json = value.to_string();
        Self::build(&Self::example_kind(), &serde_json::from_str(&json).unwrap(), false).unwrap().into()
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
    fn a_label_is_found_by_its_name_alone() {
        let labels = json!({"a": "b", "b": "", "c\0d": "e", "f": "\"g\""});
        let object = Object::example("w", "u", 1, json!({"metadata": {"labels": labels}}));
        let found = ["a", "b", "c", "d", "e", "f", ""].map(|name| object.label(name));
        assert_eq!(found, [Some("b"), Some(""), None, None, None, Some("\"g\""), None]);
    }

    #[test]
    fn a_partial_object_keeps_no_body() {
        let json =
            r#"{"data":{"a":"b"},"metadata":{"name":"w","resourceVersion":"1","deletionTimestamp":"t"}}"#;
        let object = Object::build(&Kind::secret(), &serde_json::from_str(json).unwrap(), true).unwrap();
        assert!(object.is_terminating && !object.json().get().contains(r#""data""#));
    }

    #[test]
    fn a_deeply_nested_object_does_not_break_its_watch() {
        let nested = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let json = format!(r#"{{"metadata":{{"name":"w","resourceVersion":"1"}},"spec":{nested}}}"#);
        let object =
            Object::build(&Object::example_kind(), &serde_json::from_str(&json).unwrap(), false).unwrap();
        assert!(object.json().get().contains(&nested));
    }
}
