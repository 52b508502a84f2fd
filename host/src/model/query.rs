//! What a guest asks of the `objects` interface.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::selector::{FieldSelector, LabelSelector};
use super::{Fields, Kind, Selector, Workload};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetQuery {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub fields: Option<Fields>,
    #[serde(default)]
    pub live: bool,
    pub cluster: Option<Workload>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListQuery {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub label_selector: Option<LabelSelector>,
    pub field_selector: Option<FieldSelector>,
    pub fields: Option<Fields>,
    #[serde(default)]
    pub live: bool,
    pub cluster: Option<Workload>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KindQuery {
    pub group: String,
    pub kind: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KindInfo {
    pub resource: String,
    pub namespaced: bool,
    pub versions: Vec<String>,
    pub storage_version: String,
    pub labels: BTreeMap<String, String>,
}

impl GetQuery {
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind).within(self.cluster.clone().map(Arc::new).as_ref())
    }
}

impl ListQuery {
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind).within(self.cluster.clone().map(Arc::new).as_ref())
    }

    pub fn selector(&self) -> Selector {
        Selector {
            labels: self.label_selector.clone().unwrap_or_default(),
            fields: self.field_selector.clone().unwrap_or_default(),
        }
    }
}
