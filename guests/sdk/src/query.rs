//! Reads.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{decode, encode};
use crate::{Context, DynamicObject, Resource, Result, Workload, names};

impl Context {
    /// One object, or none if it does not exist. A name will do for the query.
    pub fn get<T: Resource>(&mut self, query: impl Into<Get>) -> Result<Option<T>> {
        self.get_as(T::API_VERSION, T::KIND, T::FIELDS, query.into())
    }

    /// Like [`get`](Self::get), for a kind named at run time.
    pub fn get_dynamic(
        &mut self,
        api_version: &str,
        kind: &str,
        query: impl Into<Get>,
    ) -> Result<Option<DynamicObject>> {
        self.get_as(api_version, kind, &[], query.into())
    }

    /// The objects that match, ordered by namespace and name.
    pub fn list<T: Resource>(&mut self, query: List) -> Result<Vec<T>> {
        self.list_as(T::API_VERSION, T::KIND, T::FIELDS, query)
    }

    /// Like [`list`](Self::list), for a kind named at run time.
    pub fn list_dynamic(&mut self, api_version: &str, kind: &str, query: List) -> Result<Vec<DynamicObject>> {
        self.list_as(api_version, kind, &[], query)
    }

    /// What a kind's CRD says about it, or none if there is no such CRD.
    pub fn kind(&mut self, group: &str, kind: &str) -> Result<Option<KindInfo>> {
        names::check_group(group)?;
        names::check_kind(kind)?;
        let answer = self.imports.kind(&json!({"group": group, "kind": kind}))?;
        answer.map(|bytes| decode("the host's description of a kind", &bytes)).transpose()
    }

    fn get_as<T: DeserializeOwned>(
        &mut self,
        api_version: &str,
        kind: &str,
        fields: &[&str],
        query: Get,
    ) -> Result<Option<T>> {
        names::check_name(&query.name).map_err(|error| error.context(kind))?;
        let mut request = query.options.request(api_version, kind, fields)?;
        request["name"] = query.name.as_str().into();
        let answer = self.imports.get(&request)?;
        answer.map(|bytes| decode(&format!("{kind} {}", query.name), &bytes)).transpose()
    }

    fn list_as<T: DeserializeOwned>(
        &mut self,
        api_version: &str,
        kind: &str,
        fields: &[&str],
        query: List,
    ) -> Result<Vec<T>> {
        let mut request = query.options.request(api_version, kind, fields)?;
        if query.all_namespaces {
            request["namespace"] = "*".into();
        }
        if query.labels != LabelSelector::default() {
            request["labelSelector"] = encode(&query.labels);
        }
        if !query.values.is_empty() {
            request["fieldSelector"] = encode(&query.values);
        }
        let what = format!("a listed {kind}");
        self.imports.list(&request)?.iter().map(|bytes| decode(&what, bytes)).collect()
    }
}

#[derive(Clone, Debug, Default)]
struct Options {
    namespace: Option<String>,
    fields: Option<Vec<String>>,
    live: bool,
    cluster: Option<Workload>,
}

impl Options {
    fn request(&self, api_version: &str, kind: &str, default_fields: &[&str]) -> Result<Value> {
        names::check_api_version(api_version)?;
        names::check_kind(kind)?;
        let mut request = json!({"apiVersion": api_version, "kind": kind});
        if let Some(namespace) = &self.namespace {
            names::check_namespace(namespace)?;
            request["namespace"] = namespace.as_str().into();
        }
        match &self.fields {
            Some(fields) => request["fields"] = fields.as_slice().into(),
            None if default_fields.is_empty() => {}
            None => request["fields"] = default_fields.into(),
        }
        if self.live {
            request["live"] = true.into();
        }
        if let Some(cluster) = &self.cluster {
            request["cluster"] = encode(cluster);
        }
        Ok(request)
    }
}

macro_rules! read_options {
    ($query:ty) => {
        impl $query {
            /// Reads another namespace than the pass's, which needs a grant.
            pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
                self.options.namespace = Some(namespace.into());
                self
            }

            /// Reads only these JSON Pointers, in place of [`Resource::FIELDS`].
            pub fn fields(mut self, pointers: &[&str]) -> Self {
                self.options.fields = Some(pointers.iter().map(|&pointer| pointer.into()).collect());
                self
            }

            /// Reads in a workload cluster, where a namespace must be stated.
            pub fn in_cluster(mut self, cluster: &Workload) -> Self {
                self.options.cluster = Some(cluster.clone());
                self
            }

            /// Asks the API server, not the cache. In a workload cluster, such a read wakes nothing.
            pub fn live(mut self) -> Self {
                self.options.live = true;
                self
            }
        }
    };
}

read_options!(Get);
read_options!(List);

/// Which object to read, and how.
#[derive(Clone, Debug)]
#[must_use]
pub struct Get {
    name: String,
    options: Options,
}

impl Get {
    /// The cached object of this name in the pass's namespace.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), options: Options::default() }
    }
}

impl<Name: Into<String>> From<Name> for Get {
    fn from(name: Name) -> Self {
        Self::named(name)
    }
}

/// Which objects to read, and how.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct List {
    all_namespaces: bool,
    labels: LabelSelector,
    values: BTreeMap<String, Value>,
    options: Options,
}

impl List {
    /// Every cached object in the pass's namespace.
    pub fn all() -> Self {
        Self::default()
    }

    /// Reads every namespace, which needs a grant.
    pub fn in_all_namespaces(self) -> Self {
        Self { all_namespaces: true, ..self }
    }

    /// Keeps objects with this label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.match_labels.insert(key.into(), value.into());
        self
    }

    /// Keeps objects whose labels meet this requirement.
    pub fn require(mut self, requirement: LabelRequirement) -> Self {
        self.labels.match_expressions.push(requirement);
        self
    }

    /// Keeps objects that match this selector.
    pub fn matching(self, selector: &LabelSelector) -> Self {
        // As expressions, so that a key which is already required narrows and is not replaced.
        let labels = selector.match_labels.iter().map(|(key, value)| LabelRequirement::is_in(key, &[value]));
        labels.chain(selector.match_expressions.iter().cloned()).fold(self, Self::require)
    }

    /// Keeps objects that have this value at this JSON Pointer.
    pub fn field_equals(mut self, pointer: impl Into<String>, value: impl Into<Value>) -> Self {
        self.values.insert(pointer.into(), value.into());
        self
    }
}

/// Selects objects by their labels. Every part must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LabelSelector {
    /// Labels that must have these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelRequirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LabelRequirement {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelRequirement {
    /// The label has one of these values.
    pub fn is_in(key: &str, values: &[&str]) -> Self {
        Self::new(key, Operator::In, values)
    }

    /// The label is absent or has none of these values.
    pub fn not_in(key: &str, values: &[&str]) -> Self {
        Self::new(key, Operator::NotIn, values)
    }

    /// The label is present.
    pub fn exists(key: &str) -> Self {
        Self::new(key, Operator::Exists, &[])
    }

    /// The label is absent.
    pub fn absent(key: &str) -> Self {
        Self::new(key, Operator::DoesNotExist, &[])
    }

    fn new(key: &str, operator: Operator, values: &[&str]) -> Self {
        Self { key: key.into(), operator, values: values.iter().map(|&value| value.into()).collect() }
    }
}

impl LabelSelector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let meets = |requirement: &LabelRequirement| {
            let value = labels.get(&requirement.key);
            let is_listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(meets)
    }
}

/// What a CRD says about its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct KindInfo {
    /// The plural.
    pub resource: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// The versions that are served.
    pub versions: Vec<String>,
    /// The version that is stored.
    pub storage_version: String,
    /// The CRD's own labels.
    pub labels: BTreeMap<String, String>,
}
