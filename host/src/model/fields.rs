//! Field selection: the part of an object that a read asked for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Object;
use super::object::Members;

const MAX_DEPTH: usize = 32;

/// A set of JSON Pointers, as a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Fields {
    whole: bool,
    children: BTreeMap<String, Fields>,
}

impl TryFrom<Vec<String>> for Fields {
    type Error = String;

    fn try_from(pointers: Vec<String>) -> Result<Self, String> {
        let mut fields = Self::default();
        for pointer in pointers {
            fields.insert(parse_pointer(&pointer)?);
        }
        Ok(fields)
    }
}

impl Fields {
    fn insert(&mut self, path: impl IntoIterator<Item = impl Into<String>>) {
        path.into_iter().fold(self, |node, name| node.children.entry(name.into()).or_default()).whole = true;
    }

    pub fn only_metadata(&self) -> bool {
        self.children.keys().all(|name| matches!(name.as_str(), "metadata" | "apiVersion" | "kind"))
    }

    /// The selected fields, and what a write needs to name the object.
    pub fn project(&self, object: &Object) -> Vec<u8> {
        let mut fields = self.clone();
        fields.insert(["apiVersion"]);
        fields.insert(["kind"]);
        for name in ["name", "namespace", "uid", "resourceVersion"] {
            fields.insert(["metadata", name]);
        }
        let mut out = Vec::new();
        fields.write(object.json(), &mut out);
        out
    }

    fn write(&self, json: &RawValue, out: &mut Vec<u8>) {
        let Some(members) = self.descend(Some(json)) else {
            return out.extend(json.get().as_bytes());
        };
        out.push(b'{');
        let present =
            self.children.iter().filter_map(|(name, child)| Some((name, child, members.get(name)?)));
        for (index, (name, child, value)) in present.enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend(serde_json::Value::from(name.as_str()).to_string().as_bytes());
            out.push(b':');
            child.write(value, out);
        }
        out.push(b'}');
    }

    /// Whether the selected fields are the same in both.
    pub fn agree(&self, a: &Object, b: &Object) -> bool {
        self.agree_at(Some(a.json()), Some(b.json()))
    }

    fn agree_at(&self, a: Option<&RawValue>, b: Option<&RawValue>) -> bool {
        if a.map(RawValue::get) == b.map(RawValue::get) {
            return true;
        }
        let (Some(a), Some(b)) = (self.descend(a), self.descend(b)) else { return false };
        self.children.iter().all(|(name, child)| child.agree_at(a.get(name).copied(), b.get(name).copied()))
    }

    /// The members to choose from, or `None` where the value is taken whole.
    fn descend<'a>(&self, json: Option<&'a RawValue>) -> Option<Members<'a>> {
        match json {
            _ if self.whole => None,
            None => Some(Members::new()),
            Some(json) => serde_json::from_str(json.get()).ok(),
        }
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
    use serde_json::{Value, json};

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
        let at = |version, rest| Object::example("w", "u", version, rest);
        let fields = Fields::of(&["/status/ready"]);
        assert!(fields.agree(&at(1, json!({})), &at(2, json!({"status": {"phase": "x"}}))));
        assert!(!fields.agree(&at(1, json!({})), &at(2, json!({"status": {"ready": false}}))));
        assert!(
            !fields.agree(&at(1, json!({"status": {"ready": 1}})), &at(2, json!({"status": {"ready": 2}})))
        );
    }

    #[test]
    fn a_dotted_path_or_an_endless_pointer_is_refused() {
        assert!(Fields::try_from(vec!["spec.size".to_owned()]).unwrap_err().contains("not a JSON Pointer"));
        assert!(Fields::try_from(vec!["/a".repeat(100_000)]).unwrap_err().contains("levels deep"));
    }
}
