//! Patches, and the kubectl commands that apply them.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::text;

/// With the plugin's name, the annotation in which an object keeps the reverse of its patches.
const REVERSE: &str = "reverse.capstan.dev";

#[derive(Clone, PartialEq, Serialize)]
pub struct Target {
    group: &'static str,
    resource: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
}

impl Target {
    pub(super) fn new(group: &'static str, resource: &'static str, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str().map(str::to_owned);
        Self { group, resource, namespace, name: text(&metadata["name"]).to_owned() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource.trim_end_matches('s'), self.name)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

#[derive(Serialize)]
pub struct Step {
    /// For a POSIX shell.
    pub command: String,
    /// What the command sends, if it is one JSON Patch.
    #[serde(flatten)]
    patch: Option<Patch>,
}

#[derive(Serialize)]
struct Patch {
    #[serde(flatten)]
    target: Target,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<&'static str>,
    patch: Vec<Value>,
}

impl Step {
    pub(super) fn kubectl(words: &[&str]) -> Self {
        let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
        Self { command: format!("kubectl {}", words.join(" ")), patch: None }
    }

    pub(super) fn patch(target: Target, subresource: Option<&'static str>, patch: Vec<Value>) -> Self {
        let (object, json) = (format!("{}/{}", target.resource, target.name), json!(patch).to_string());
        let mut words = vec!["patch", &object];
        words.extend(target.namespace.iter().flat_map(|namespace| ["-n", namespace]));
        words.extend(subresource.iter().flat_map(|subresource| ["--subresource", subresource]));
        words.extend(["--type=json", "-p", &json]);
        Self { command: Self::kubectl(&words).command, patch: Some(Patch { target, subresource, patch }) }
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Changes to one object, and their reverse.
pub(super) struct Edit {
    pub target: Target,
    forward: Vec<Value>,
    back: Vec<Value>,
}

impl Edit {
    pub fn new(target: Target) -> Self {
        Self { target, forward: Vec::new(), back: Vec::new() }
    }

    /// The patch is refused unless this holds.
    pub fn require(&mut self, path: &str, value: Value) {
        self.forward.push(json!({"op": "test", "path": path, "value": value}));
    }

    pub fn replace(&mut self, path: &str, old: &Value, new: Value) {
        self.forward.push(json!({"op": "replace", "path": path, "value": new}));
        self.back.push(json!({"op": "replace", "path": path, "value": old}));
    }

    /// Changes a field of a list's item. Both ways are refused if another item has taken its place.
    pub fn replace_in(&mut self, (list, index): (&str, usize), item: &Value, field: &str, new: Value) {
        let is_same = json!({"op": "test", "path": format!("{list}/{index}/name"), "value": item["name"]});
        self.forward.push(is_same.clone());
        self.back.push(is_same);
        self.replace(&format!("{list}/{index}/{field}"), &item[field], new);
    }

    pub fn is_empty(&self) -> bool {
        self.back.is_empty()
    }
}

/// An object's patch, and its way back. The object keeps that, so a lost printout loses nothing.
pub(super) fn pair(
    plugin: &str,
    target: Target,
    object: &Value,
    edit: Option<&Edit>,
) -> (Option<Step>, Option<Step>) {
    let (annotations, path) =
        (&object["metadata"]["annotations"], format!("/metadata/annotations/{REVERSE}~1{plugin}"));
    let kept: Vec<Value> =
        serde_json::from_str(text(&annotations[format!("{REVERSE}/{plugin}")])).unwrap_or_default();
    let mut back = edit.map(|edit| edit.back.clone()).unwrap_or_default();
    // The same again, after something such as an upgrade has undone the patch.
    if kept.starts_with(&back) {
        back.clear();
    }
    back.extend(kept);
    let forward = edit.map(|edit| {
        let mut patch = edit.forward.clone();
        if annotations.is_null() {
            patch.push(json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
        }
        patch.push(json!({"op": "add", "path": path, "value": json!(back).to_string()}));
        Step::patch(target.clone(), None, patch)
    });
    let back = (!back.is_empty()).then(|| {
        back.push(json!({"op": "remove", "path": path}));
        Step::patch(target, None, back)
    });
    (forward, back)
}
