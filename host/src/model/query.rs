//! What a guest asks of the `objects` interface.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Fields;
use super::selector::{FieldSelector, LabelSelector};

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
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KindQuery {
    pub group: String,
    pub kind: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KindInfo {
    pub resource: String,
    pub namespaced: bool,
    pub versions: Vec<String>,
    pub storage_version: String,
    pub labels: BTreeMap<String, String>,
}
