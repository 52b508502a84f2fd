//! The writes that a pass stages.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::weight::{map_weight, parsed_weight};
use super::{Kind, Lock, Workload};

pub type Plan = Vec<Write>;

/// Recordings hold this as it serializes.
#[derive(Deserialize, Serialize)]
pub struct Write {
    pub target: Target,
    #[serde(flatten)]
    pub operation: Operation,
    /// Whether the plan goes on if this fails.
    pub optional: bool,
}

impl Write {
    /// Such as `create Secret demo-ca`.
    pub fn title(&self, home: &str) -> String {
        format!("{} {}", self.operation.name(), self.target.title(home))
    }

    /// Roughly its size in memory.
    pub fn weight(&self) -> usize {
        match &self.operation {
            Operation::Create(body)
            | Operation::Apply(body)
            | Operation::Patch(body)
            | Operation::PatchStatus(body) => size_of::<Self>() + self.target.weight() + map_weight(body),
            _ => serde_json::to_vec(self).map_or(0, |json| parsed_weight(&json)),
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "operation", content = "body", rename_all = "kebab-case")]
pub enum Operation {
    Create(Map<String, Value>),
    Apply(Map<String, Value>),
    Patch(Map<String, Value>),
    PatchStatus(Map<String, Value>),
    Delete,
    Evict,
    AddFinalizer(String),
    RemoveFinalizer(String),
    /// The write's target is the object that the Event is about.
    Event(Event),
    ReleaseLock(Box<Lock>),
    ClearLock,
}

impl Operation {
    pub fn destroys(&self) -> bool {
        matches!(self, Self::Delete | Self::Evict | Self::ClearLock)
    }

    /// The name of the WIT function that staged it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Apply(_) => "apply",
            Self::Patch(_) => "patch",
            Self::PatchStatus(_) => "patch-status",
            Self::Delete => "delete",
            Self::Evict => "evict",
            Self::AddFinalizer(_) => "add-finalizer",
            Self::RemoveFinalizer(_) => "remove-finalizer",
            Self::Event(_) => "event",
            Self::ReleaseLock(_) => "release-lock",
            Self::ClearLock => "clear-lock",
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    /// From the write's options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Workload>,
}

impl Target {
    pub fn named(kind: &Kind, name: &str) -> Self {
        Self {
            api_version: kind.api_version.to_string(),
            kind: kind.name.to_string(),
            namespace: None,
            name: name.to_owned(),
            uid: None,
            resource_version: None,
            cluster: None,
        }
    }

    /// The target that a whole object names.
    pub fn of(object: &Map<String, Value>) -> serde_json::Result<Self> {
        let top = ["apiVersion", "kind"].into_iter().filter_map(|name| Some((name, object.get(name)?)));
        let metadata = ["namespace", "name", "uid", "resourceVersion"]
            .into_iter()
            .filter_map(|name| Some((name, object.get("metadata")?.get(name)?)));
        serde_json::from_value(top.chain(metadata).map(|(name, value)| (name, value.clone())).collect())
    }

    pub fn title(&self, home: &str) -> String {
        let title = |home| super::title(&self.kind, self.namespace.as_deref(), &self.name, home);
        self.cluster.as_ref().map_or_else(|| title(home), |cluster| format!("{} in {cluster}", title("")))
    }

    fn weight(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len())
    }

    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind).within(self.cluster.clone().map(Arc::new).as_ref())
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    #[serde(default)]
    pub optional: bool,
    pub cluster: Option<Workload>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub severity: EventType,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum EventType {
    Normal,
    Warning,
}
