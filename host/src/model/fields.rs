//! Field selection: the part of an object that a read asked for.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Object;
use super::object::Members;

const MAX_DEPTH: usize = 32;
const MOST_POINTERS: usize = 64;

/// A set of JSON Pointers, as a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Fields {
    whole: bool,
    children: Vec<(String, Fields)>,
}

impl TryFrom<Vec<String>> for Fields {
    type Error = String;

    fn try_from(pointers: Vec<String>) -> Result<Self, String> {
        if pointers.len() > MOST_POINTERS {
            return Err(format!("a read may name at most {MOST_POINTERS} fields"));
        }
        let mut fields = Self::default();
        for pointer in pointers {
            fields.insert(parse_pointer(&pointer)?);
        }
        Ok(fields)
    }
}

impl Fields {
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

    /// Roughly its size in memory.
    pub fn weight(&self) -> usize {
        self.children.iter().map(|(name, child)| 96 + name.len() + child.weight()).sum()
    }

    pub fn only_metadata(&self) -> bool {
        self.children.iter().all(|(name, _)| matches!(name.as_str(), "metadata" | "apiVersion" | "kind"))
    }

    /// The selected fields, and what a write needs to name the object.
    pub fn project(&self, object: &Object) -> Vec<u8> {
        let mut fields = self.clone();
        fields.insert(["apiVersion"]);
        fields.insert(["kind"]);
        for name in ["name", "namespace", "uid", "resourceVersion"] {
            fields.insert(["metadata", name]);
        }
        let mut out = Vec::with_capacity(512);
        fields.write(object.json(), &mut out);
        out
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

    /// Whether the selected fields are the same in both.
    pub fn agree(&self, a: Option<&Value>, b: Option<&Value>) -> bool {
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
        let agree = |a: Value, b: Value| Fields::of(&["/status/ready"]).agree(Some(&a), Some(&b));
        assert!(agree(json!({}), json!({"status": {"phase": "x"}})));
        assert!(!agree(json!({}), json!({"status": {"ready": false}})));
        assert!(!agree(json!({"status": {"ready": 1}}), json!({"status": {"ready": 2}})));
    }

    #[test]
    fn a_dotted_path_or_an_endless_pointer_is_refused() {
        assert!(Fields::try_from(vec!["spec.size".to_owned()]).unwrap_err().contains("not a JSON Pointer"));
        assert!(Fields::try_from(vec!["/a".repeat(100_000)]).unwrap_err().contains("levels deep"));
        assert!(Fields::try_from(vec!["/a".to_owned(); 65]).unwrap_err().contains("at most 64"));
    }
}
