//! What `capstan status` shows of a plugin, and what its resource is told.

use serde::{Deserialize, Serialize};

use super::{Origin, Supervisor};
use crate::model::Report;
use crate::plugin::document::Mode;
use crate::plugin::resource::{self, Reason};
use crate::plugin::rollout::Stage;
use crate::plugin::saved::Rejection;
use crate::reconcile::{Counts, Share, Version};
use std::time::Instant;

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
        let problem = self.problem.as_ref().map(|problem| problem.message.clone());
        PluginStatus {
            name: self.name.to_string(),
            state: state.to_owned(),
            serving: self.stable.as_deref().filter(|_| self.is_serving).map(Release::of),
            candidate: self.rollout.as_ref().map(|rollout| Release::of(&rollout.version)),
            promote: self.rollout.as_ref().map(|rollout| rollout.promotion_id(self.stable.as_deref())),
            reason,
            suspended: self.brake.reason(),
            problem: problem.or(self.route_problem.clone()).or(self.crds.problem()),
            shadow: self.last_assessment.as_ref().map(|assessment| assessment.lock().report.clone()),
            rejected: self.saved.rejected.iter().map(rejected).collect(),
            queue: self.host.reconciler.counts(&self.name),
        }
    }

    pub(super) fn report(&mut self, now: Instant) {
        let is_leading = self.host.is_leading();
        let Some(resource) = self.origin.resource().filter(|_| is_leading) else { return };
        let (order, bar) = (resource.order.clone(), resource.bar.clone());
        if !resource.clerk.is_due(&order, now) {
            return;
        }
        let refusal = self.host.reconciler.refusal(&self.name);
        let newest = self.rollout.as_ref().map(|rollout| &rollout.version).or(self.stable.as_ref());
        let mut not_granted =
            newest.map(|it| self.spec.findings.withheld(&self.spec.grants, it)).unwrap_or_default();
        not_granted
            .extend(self.spec.capped.iter().map(|name| format!("limits.{name} (the PluginPolicy's limits)")));
        let unwatched = refusal.as_ref().filter(|refusal| refusal.is_total).map(|it| it.message.clone());
        let report = resource::Report {
            plugin: self.status(),
            generation: order.generation,
            policy: order.tenancy().map(|tenancy| tenancy.policy.to_string()),
            saved: bar.is_none().then(|| self.saved.to_json()),
            obstacle: bar.map(|reason| (Reason::NotAllowed, reason)).or_else(|| self.obstacle(unwatched)),
            not_granted,
            refusal: refusal.map(|refusal| refusal.message),
        };
        if let Origin::Resource(resource) = &mut self.origin {
            resource.clerk.file(&self.host, &resource.courier, &order, report, now);
        }
    }

    /// The gravest reason why the plugin is not as its spec says.
    fn obstacle(&self, unwatched: Option<String>) -> Option<(Reason, String)> {
        let stage = self.rollout.as_ref().map(|rollout| &rollout.stage);
        let is_on_its_way = stage == Some(&Stage::Shadow) && self.spec.rollout.mode != Mode::Shadow;
        let (rejection, refusal) = match &self.problem {
            Some(problem) if problem.is_rejection => (Some(problem.message.clone()), None),
            problem => (None, problem.as_ref().map(|problem| problem.message.clone())),
        };
        let held = match stage {
            Some(Stage::Held(reason)) => Some(reason.clone()),
            _ => None,
        };
        let progress =
            (self.is_busy() || !self.is_serving || is_on_its_way).then(|| "loading a version".to_owned());
        [
            (Reason::Suspended, self.brake.reason()),
            (Reason::Rejected, rejection),
            (Reason::Refused, refusal),
            (Reason::Conflict, self.route_problem.clone().filter(|_| self.is_in_conflict)),
            (Reason::NotAllowed, self.route_problem.clone()),
            (Reason::Held, held),
            (Reason::Progressing, progress),
            (Reason::CannotWatch, unwatched),
            (Reason::CrdsNotInstalled, self.crds.problem()),
        ]
        .into_iter()
        .find_map(|(reason, message)| Some((reason, message?)))
    }
}
