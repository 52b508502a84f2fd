//! `everything.yaml`, with its placeholders filled in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::text::parse_yaml;
use super::{CONTROL_PLANE, Data, Demo};

static TEMPLATE: LazyLock<Value> = LazyLock::new(|| parse_yaml(include_str!("everything.yaml")));

pub struct Everything(pub Value);

impl Everything {
    /// Asks for the text of each placeholder once, in a fixed order.
    pub fn new(mut text_for: impl FnMut(&str) -> String) -> Self {
        let mut chosen = BTreeMap::new();
        Self(fill(&TEMPLATE, &mut |name| {
            chosen.entry(name.to_owned()).or_insert_with(|| text_for(name)).clone()
        }))
    }

    /// The cluster, with the server `node`, once it has settled.
    pub fn run(&self, format: &str) -> Demo {
        let mut demo = Demo::running();
        for (name, data) in self.0["secrets"].as_object().unwrap() {
            demo.secret(name, data.clone());
        }
        for (name, data) in self.0["configMaps"].as_object().unwrap() {
            demo.config_map(name, data.clone());
        }
        demo.patch("Cluster", "demo", json!({"spec": self.0["cluster"]}));
        demo.patch(CONTROL_PLANE, "cp", json!({"spec": self.0["controlPlane"]}));
        let mut spec = self.0["spec"].clone();
        spec["agentConfig"]["format"] = format.into();
        demo.server("node", spec);
        demo.settle();
        demo
    }

    /// Each file's path, permissions and content.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str, &Value)> {
        let files = self.0["files"].as_array().unwrap().iter();
        files.map(|file| (file[0].as_str().unwrap(), file[1].as_str().unwrap(), &file[2]))
    }

    pub fn assert_contents(&self, data: &Data) {
        for (path, _, expected) in self.files() {
            let found = if expected.is_string() { data.content(path).into() } else { data.yaml(path) };
            assert_eq!(&found, expected, "{path}");
        }
    }
}

fn fill(value: &Value, text_for: &mut dyn FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) => fill_text(text, text_for).into(),
        Value::Array(items) => items.iter().map(|item| fill(item, text_for)).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (fill_text(key, text_for), fill(item, text_for))).collect()
        }
        other => other.clone(),
    }
}

fn fill_text(text: &str, text_for: &mut dyn FnMut(&str) -> String) -> String {
    let Some((before, rest)) = text.split_once('<') else { return text.into() };
    let (name, after) = rest.split_once('>').unwrap();
    format!("{before}{}{after}", text_for(name))
}
