//! Field selection: the part of an object that a read asked for.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Object;
use super::members::Members;

const MAX_DEPTH: usize = 32;
const MOST_POINTERS: usize = 64;
const MOST_RECENT: NonZeroUsize = NonZeroUsize::new(128).unwrap();
const HEAVIEST_RECENT: usize = 8 << 10;

/// By their JSON. A plugin names the same few selections in every pass.
static RECENT: LazyLock<Mutex<LruCache<Box<str>, Fields>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MOST_RECENT)));
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A set of JSON Pointers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields(Arc<Selection>);

#[derive(Debug, PartialEq, Eq)]
struct Selection {
    hash: u64,
    weight: usize,
    asked: Tree,
    /// Also what a write needs to name the object.
    handed: Tree,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Tree {
    whole: bool,
    children: Vec<(String, Tree)>,
}

impl TryFrom<Vec<String>> for Fields {
    type Error = String;

    fn try_from(pointers: Vec<String>) -> Result<Self, String> {
        if pointers.len() > MOST_POINTERS {
            return Err(format!("a read may name at most {MOST_POINTERS} fields"));
        }
        let mut asked = Tree::default();
        for pointer in pointers {
            asked.insert(parse_pointer(&pointer)?);
        }
        Ok(Self::new(asked))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        if let Some(known) = RECENT.lock().get(json.get()) {
            return Ok(known.clone());
        }
        let pointers: Vec<String> = serde_json::from_str(json.get())
            .map_err(|_| D::Error::custom("`fields` must be a list of JSON Pointers"))?;
        let fields = Self::try_from(pointers).map_err(D::Error::custom)?;
        if json.get().len() + fields.weight() <= HEAVIEST_RECENT {
            RECENT.lock().put(json.into(), fields.clone());
        }
        Ok(fields)
    }
}

impl Default for Fields {
    fn default() -> Self {
        Self::new(Tree::default())
    }
}

impl Hash for Fields {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Fields {
    fn new(asked: Tree) -> Self {
        let mut handed = asked.clone();
        handed.insert(["apiVersion"]);
        handed.insert(["kind"]);
        for name in ["name", "namespace", "uid", "resourceVersion"] {
            handed.insert(["metadata", name]);
        }
        Self(Selection { hash: HASHER.hash_one(&asked), weight: asked.weight(), asked, handed }.into())
    }

    /// Roughly its size in memory.
    pub fn weight(&self) -> usize {
        self.0.weight
    }

    pub fn only_metadata(&self) -> bool {
        self.0.asked.children.iter().all(|(name, _)| matches!(&**name, "metadata" | "apiVersion" | "kind"))
    }

    /// The selected fields, and what a write needs to name the object.
    pub fn project(&self, object: &Object) -> Vec<u8> {
        let mut out = Vec::with_capacity(object.size().min(1024));
        self.0.handed.write(object.json(), &mut out);
        out
    }

    /// Whether the selected fields are the same in both.
    pub fn agree(&self, a: &Value, b: &Value) -> bool {
        self.0.asked.agree(Some(a), Some(b))
    }
}

impl Tree {
    fn insert(&mut self, path: impl IntoIterator<Item = impl Into<String>>) {
        path.into_iter().fold(self, |node, name| node.child(name.into())).whole = true;
    }

    fn child(&mut self, name: String) -> &mut Self {
        let index = self.children.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            self.children.reserve_exact(1);
            self.children.push((name, Self::default()));
            self.children.len() - 1
        });
        &mut self.children[index].1
    }

    fn weight(&self) -> usize {
        self.children.iter().map(|(name, child)| 96 + name.len() + child.weight()).sum()
    }

    fn write(&self, json: &RawValue, out: &mut Vec<u8>) {
        let members = if self.whole { None } else { serde_json::from_str::<Members>(json.get()).ok() };
        let Some(members) = members else {
            return out.extend(json.get().as_bytes());
        };
        out.push(b'{');
        let present =
            self.children.iter().filter_map(|(name, child)| Some((name, child, members.get(name.as_str())?)));
        for (index, (name, child, value)) in present.enumerate() {
            if index > 0 {
                out.push(b',');
            }
            // Writing to memory cannot fail.
            let _ = serde_json::to_writer(&mut *out, name);
            out.push(b':');
            child.write(value, out);
        }
        out.push(b'}');
    }

    fn agree(&self, a: Option<&Value>, b: Option<&Value>) -> bool {
        if self.whole || [a, b].into_iter().flatten().any(|value| !value.is_object()) {
            return a == b;
        }
        self.children
            .iter()
            .all(|(name, child)| child.agree(a.and_then(|a| a.get(name)), b.and_then(|b| b.get(name))))
    }
}

pub(super) fn parse_pointer(pointer: &str) -> Result<Vec<String>, String> {
    let Some(path) = pointer.strip_prefix('/') else {
        return Err(format!("{pointer:?} is not a JSON Pointer such as \"/spec/size\""));
    };
    if path.split('/').count() > MAX_DEPTH {
        return Err(format!("a JSON Pointer is more than {MAX_DEPTH} levels deep"));
    }
    Ok(path.split('/').map(|name| name.replace("~1", "/").replace("~0", "~")).collect())
}

#[cfg(test)]
impl Fields {
    pub fn of(pointers: &[&str]) -> Self {
        pointers.iter().map(|pointer| pointer.to_string()).collect::<Vec<_>>().try_into().unwrap()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_projection_keeps_the_fields_and_the_identity() {
        let rest = json!({
            "metadata": {"labels": {"a/b": "1", "c": "2"}},
            "spec": {"size": 1, "colour": "red", "parts": [{"x": 1, "y": 2}]},
            "status": {"ready": true},
        });
        let fields = Fields::of(&["/spec/size", "/spec/parts/0/x", "/spec/absent", "/metadata/labels/a~1b"]);
        let projected: Value =
            serde_json::from_slice(&fields.project(&Object::example("w", "u", 1, rest))).unwrap();
        let expected = json!({
            "apiVersion": "example.com/v1",
            "kind": "Widget",
            "metadata": {"namespace": "ns", "name": "w", "uid": "u", "resourceVersion": "1", "labels": {"a/b": "1"}},
            "spec": {"size": 1, "parts": [{"x": 1, "y": 2}]},
        });
        assert_eq!(projected, expected);
    }

    #[test]
    fn only_selected_fields_count_as_a_change() {
        let agree = |a: Value, b: Value| Fields::of(&["/status/ready"]).agree(&a, &b);
        assert!(agree(json!({}), json!({"status": {"phase": "x"}})));
        assert!(!agree(json!({}), json!({"status": {"ready": false}})));
        assert!(!agree(json!({"status": {"ready": 1}}), json!({"status": {"ready": 2}})));
    }

    #[test]
    fn a_selection_is_the_same_whether_or_not_it_was_seen_lately() {
        let parse = |name: usize| serde_json::from_str::<Fields>(&format!(r#"["/spec/{name}"]"#)).unwrap();
        let first = parse(0);
        assert!((1..=2 * MOST_RECENT.get()).all(|name| parse(name) != first));
        assert!(parse(0) == first && parse(0) == Fields::of(&["/spec/0"]));
        assert_eq!(HASHER.hash_one(parse(0)), HASHER.hash_one(first));
    }

    #[test]
    fn a_dotted_path_or_an_endless_pointer_is_refused() {
        assert!(Fields::try_from(vec!["spec.size".to_owned()]).unwrap_err().contains("not a JSON Pointer"));
        assert!(Fields::try_from(vec!["/a".repeat(100_000)]).unwrap_err().contains("levels deep"));
        assert!(Fields::try_from(vec!["/a".to_owned(); 65]).unwrap_err().contains("at most 64"));
    }
}
