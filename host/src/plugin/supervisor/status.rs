//! What `capstan status` shows of a plugin.

use serde::{Deserialize, Serialize};

use super::Supervisor;
use crate::model::Report;
use crate::plugin::rollout::Stage;
use crate::plugin::saved::Rejection;
use crate::reconcile::{Counts, Share, Version};

#[derive(Deserialize, Serialize)]
pub struct PluginStatus {
    pub name: String,
    pub state: String,
    pub serving: Option<Release>,
    pub candidate: Option<Release>,
    /// The value of `rollout.promote` that would promote the candidate.
    pub promote: Option<String>,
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
    fn of(version: &Version) -> Self {
        Self { version: version.label(), digest: version.identity.digest.clone() }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Rejected {
    pub digest: String,
    pub reason: String,
}

impl Supervisor {
    pub fn status(&self) -> PluginStatus {
        let stage = self.rollout.as_ref().map(|rollout| &rollout.stage);
        let (state, reason) = match stage {
            Some(Stage::Held(reason)) => ("held", Some(reason.clone())),
            _ if !self.is_serving => ("stopped", None),
            Some(Stage::Shadow) => ("shadow", None),
            Some(Stage::Live { share: Share::All, .. }) => ("armed", None),
            Some(Stage::Live { .. }) => ("canary", None),
            _ => ("serving", None),
        };
        let rejected = |rejection: &Rejection| Rejected {
            digest: rejection.identity.digest.clone(),
            reason: rejection.reason.clone(),
        };
        PluginStatus {
            name: self.name.to_string(),
            state: state.to_owned(),
            serving: self.stable.as_deref().filter(|_| self.is_serving).map(Release::of),
            candidate: self.rollout.as_ref().map(|rollout| Release::of(&rollout.version)),
            promote: self.rollout.as_ref().map(|rollout| rollout.promotion_id(self.stable.as_deref())),
            reason,
            suspended: self.brake.reason(),
            problem: self.file_problem.clone().or(self.route_problem.clone()).or(self.crds.problem()),
            shadow: self.last_assessment.as_ref().map(|assessment| assessment.lock().report.clone()),
            rejected: self.saved.rejected.iter().map(rejected).collect(),
            queue: self.host.reconciler.counts(&self.name),
        }
    }
}
