//! CustomResourceDefinitions, generated from Rust types.
//!
//! The schema comes from [`schemars`]: doc comments become descriptions, and its attributes add
//! validation. CEL rules go on any type or field:
//!
//! ```
//! #[derive(schemars::JsonSchema)]
//! #[schemars(extend("x-kubernetes-validations" = [
//!     {"rule": "self.min <= self.max", "message": "min must not exceed max"}
//! ]))]
//! struct Range {
//!     min: i32,
//!     max: i32,
//! }
//! ```

pub(crate) mod schema;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Resource, group_of};

/// A CustomResourceDefinition. It has the status subresource if its type has a `status`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Crd {
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    namespaced: bool,
    /// Names and schemas. The first is stored.
    versions: Vec<(String, Value)>,
    labels: BTreeMap<String, String>,
    categories: Vec<String>,
    short_names: Vec<String>,
    columns: Vec<Column>,
    scale: Option<Value>,
}

impl Crd {
    /// A namespaced kind that is served and stored at `T`'s version.
    pub fn of<T: Resource + JsonSchema>() -> Self {
        Self {
            group: group_of(T::API_VERSION),
            kind: T::KIND,
            plural: T::PLURAL,
            namespaced: true,
            versions: vec![version::<T>()],
            labels: BTreeMap::new(),
            categories: Vec::new(),
            short_names: Vec::new(),
            columns: Vec::new(),
            scale: None,
        }
    }

    /// Serves another version with the same schema.
    pub fn also_serve(mut self, version: impl Into<String>) -> Self {
        self.versions.push((version.into(), self.versions[0].1.clone()));
        self
    }

    /// Serves `T`'s version with `T`'s schema. Nothing converts: only `apiVersion` is rewritten.
    pub fn also_serve_as<T: Resource + JsonSchema>(mut self) -> Self {
        self.versions.push(version::<T>());
        self
    }

    /// Takes its objects out of namespaces.
    pub fn cluster_scoped(self) -> Self {
        Self { namespaced: false, ..self }
    }

    /// Labels the CRD itself.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds it to a group of kinds that `kubectl get` accepts.
    pub fn category(mut self, name: impl Into<String>) -> Self {
        self.categories.push(name.into());
        self
    }

    /// Adds a short name for `kubectl`.
    pub fn short_name(mut self, name: impl Into<String>) -> Self {
        self.short_names.push(name.into());
        self
    }

    /// Adds a column to `kubectl get`.
    pub fn column(mut self, column: Column) -> Self {
        self.columns.push(column);
        self
    }

    /// Adds the scale subresource, from paths such as `.spec.replicas`.
    pub fn scale(self, spec_replicas: &str, status_replicas: &str, selector: Option<&str>) -> Self {
        let mut scale = json!({"specReplicasPath": spec_replicas, "statusReplicasPath": status_replicas});
        if let Some(selector) = selector {
            scale["labelSelectorPath"] = selector.into();
        }
        Self { scale: Some(scale), ..self }
    }

    /// The version that is stored.
    pub fn storage_version(&self) -> &str {
        &self.versions[0].0
    }

    /// The document that the API server gets.
    pub fn to_json(&self) -> Value {
        let versions = self.versions.iter().map(|(name, schema)| self.version_json(name, schema));
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{}", self.plural, self.group), "labels": self.labels},
            "spec": {
                "group": self.group,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": {
                    "kind": self.kind,
                    "listKind": format!("{}List", self.kind),
                    "plural": self.plural,
                    "singular": self.kind.to_ascii_lowercase(),
                    "categories": self.categories,
                    "shortNames": self.short_names,
                },
                "versions": versions.collect::<Value>(),
            },
        })
    }

    fn version_json(&self, name: &str, schema: &Value) -> Value {
        let mut subresources = json!({});
        if schema["properties"].get("status").is_some() {
            subresources["status"] = json!({});
        }
        if let Some(scale) = &self.scale {
            subresources["scale"] = scale.clone();
        }
        json!({
            "name": name,
            "served": true,
            "storage": name == self.storage_version(),
            "schema": {"openAPIV3Schema": schema},
            "subresources": subresources,
            "additionalPrinterColumns": self.columns,
        })
    }
}

fn version<T: Resource + JsonSchema>() -> (String, Value) {
    let mut schema = schema::structural::<T>();
    for (member, type_) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        schema["properties"][member] = json!({"type": type_});
    }
    // The server drops the status from a new object, so it can never be required.
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|member| member != "status" && member != "metadata");
    }
    (T::API_VERSION.rsplit('/').next().unwrap_or_default().into(), schema)
}

/// A column of `kubectl get`, filled from a JSONPath such as `.status.ready`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Column {
    name: String,
    #[serde(rename = "type")]
    type_: &'static str,
    json_path: String,
    priority: u8,
}

impl Column {
    /// A column of text.
    pub fn string(name: &str, json_path: &str) -> Self {
        Self::new("string", name, json_path)
    }

    /// A column of whole numbers.
    pub fn integer(name: &str, json_path: &str) -> Self {
        Self::new("integer", name, json_path)
    }

    /// A column of `true` and `false`.
    pub fn boolean(name: &str, json_path: &str) -> Self {
        Self::new("boolean", name, json_path)
    }

    /// The object's age.
    pub fn age() -> Self {
        Self::new("date", "Age", ".metadata.creationTimestamp")
    }

    /// Shows the column only with `-o wide`.
    pub fn wide(self) -> Self {
        Self { priority: 1, ..self }
    }

    fn new(type_: &'static str, name: &str, json_path: &str) -> Self {
        Self { name: name.into(), type_, json_path: json_path.into(), priority: 0 }
    }
}
