//! A lock, and the ConfigMap that stores it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Failure, Object, check_name};

const DATA_KEY: &str = "lock-information";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub name: String,
    /// The JSON member that holds the holder's name.
    pub field: String,
    pub holder: Holder,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Holder {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Owner {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Acquisition {
    pub acquired: bool,
    pub holder: String,
}

impl Lock {
    pub fn config_map(&self) -> Map<String, Value> {
        let metadata =
            json!({"name": self.name, "labels": self.labels, "ownerReferences": self.owner.as_slice()});
        let data = json!({DATA_KEY: json!({&self.field: self.holder.name}).to_string()});
        let members = [
            ("apiVersion", "v1".into()),
            ("kind", "ConfigMap".into()),
            ("metadata", metadata),
            ("data", data),
        ];
        members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub fn is_stored_in(config_map: &Object) -> bool {
        config_map.value().is_some_and(|value| value["data"][DATA_KEY].is_string())
    }

    pub fn holder_named_in(&self, config_map: &Value) -> Option<String> {
        let information: Value = serde_json::from_str(config_map["data"][DATA_KEY].as_str()?).ok()?;
        information[&self.field].as_str().filter(|name| check_name(name).is_ok()).map(str::to_owned)
    }

    /// The name of whoever holds the stored lock.
    pub fn holder_in(&self, config_map: &Object) -> Result<String, Failure> {
        config_map.value().and_then(|value| self.holder_named_in(&value)).ok_or_else(|| {
            Failure::invalid(format!(
                "the lock ConfigMap {} names no holder: its key {DATA_KEY} must be JSON with {:?}. \
                 Delete it if nothing holds it",
                config_map.key, self.field
            ))
        })
    }
}
