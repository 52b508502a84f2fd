//! What goes into `reconcile`, and what comes out.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Failure, Write};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    pub controller: &'a str,
    pub object: &'a RawValue,
    pub settings: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_write: Option<&'a FailedWrite>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub afresh: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub releasing: bool,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "outcome", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Outcome {
    // Braces, because serde lets unknown members through a unit variant.
    Done {},
    Again { after_ms: u64 },
    Error { code: String, message: String },
}

/// The write that stopped a plan.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedWrite {
    pub index: usize,
    pub operation: String,
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub error: Failure,
}

impl FailedWrite {
    pub fn new(index: usize, write: &Write, error: Failure) -> Self {
        let target = write.target.clone();
        Self {
            index,
            operation: write.operation.name().to_owned(),
            api_version: target.api_version,
            kind: target.kind,
            namespace: target.namespace,
            name: target.name,
            error,
        }
    }
}

impl fmt::Display for FailedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} {} failed: {}", self.operation, self.kind, self.name, self.error)
    }
}
