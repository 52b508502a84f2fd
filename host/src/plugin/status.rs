//! What `capstan status` shows of a plugin.

use serde::{Deserialize, Serialize};

use crate::model::Report;
use crate::reconcile::{Counts, Version};

#[derive(Deserialize, Serialize)]
pub struct PluginStatus {
    pub name: String,
    pub state: String,
    pub serving: Option<Release>,
    pub candidate: Option<Release>,
    pub reason: Option<String>,
    pub suspended: Option<String>,
    pub problem: Option<String>,
    pub shadow: Option<Report>,
    pub rejected: Vec<Rejected>,
    pub queue: Counts,
}

#[derive(Deserialize, Serialize)]
pub struct Release {
    pub version: String,
    pub digest: String,
}

impl Release {
    pub(super) fn of(version: &Version) -> Self {
        Self { version: version.label(), digest: version.identity.digest.clone() }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Rejected {
    pub digest: String,
    pub reason: String,
}
