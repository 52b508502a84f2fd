//! From what is asked for to a candidate.

use std::sync::Arc;

use tracing::{error, info, warn};

use super::{Origin, Problem, Revisit, Supervisor};
use crate::plugin::document::Spec;
use crate::plugin::job::Job;
use crate::plugin::load::Source;
use crate::plugin::rollout::{Rollout, Stage, Terms};
use crate::plugin::saved::Rejection;
use crate::reconcile::{Identity, Version};
use crate::telemetry::{metrics, shorten};

impl Supervisor {
    pub(super) fn adopt_document(&mut self, spec: Spec, text: Option<String>) {
        if std::mem::replace(&mut self.saved.document, text) != self.saved.document {
            self.reroute(Revisit::Yes);
        }
        self.adopt(spec);
        self.problem = None;
    }

    /// Deals with a version that is known already. True if it is a new one.
    pub(super) fn needs_loading(&mut self, identity: &Identity) -> bool {
        let terms = self.terms();
        let is = |version: &Arc<Version>| version.identity == *identity;
        if self.stable.as_ref().is_some_and(is) {
            self.withdraw_candidate();
        } else if let Some(rollout) = self.rollout.as_mut().filter(|rollout| is(&rollout.version)) {
            rollout.set_terms(terms);
        } else if let Some(rejection) = self.rejection_of(identity) {
            let problem = Problem::rejected(&rejection.reason);
            self.refuse(problem.message.clone());
            self.problem = Some(problem);
        } else {
            return true;
        }
        false
    }

    pub(super) fn offer(&mut self, source: Source) {
        if !self.needs_loading(&source.identity()) {
            return;
        }
        let (host, name, policy) = (self.host.clone(), self.name.clone(), self.spec.policy());
        // A resource's code was kept when it was fetched.
        let shelf = matches!(self.origin, Origin::Files(_)).then(|| self.shelf.clone());
        self.loading = Some(Job::spawn(&self.host.stirred, async move {
            let version = host.library.load(&source, &name, &policy).await?;
            if let Some(Err(error)) =
                shelf.map(|shelf| tokio::task::block_in_place(|| shelf.keep_code(&source.wasm)))
            {
                warn!(
                    plugin = &*name,
                    error = error.to_string(),
                    "cannot save a version for after a restart"
                );
            }
            Ok(version)
        }));
    }

    pub(super) fn adopt(&mut self, spec: Spec) {
        self.brake.set(spec.suspend, &spec.limits);
        if std::mem::replace(&mut self.saved.attempt, spec.rollout.attempt) != spec.rollout.attempt {
            self.saved.rejected.clear();
        }
        if self.spec.grants.reach() != spec.grants.reach() {
            // First, since leaving wakes the readers, and they would connect again.
            if self.is_serving {
                self.host.reconciler.confine(&self.name, spec.grants.reach());
            }
            self.leave_workload_clusters();
        }
        self.network.confine(spec.grants.reach());
        self.spec = spec;
    }

    pub(super) fn leave_workload_clusters(&self) {
        match &self.spec.account {
            Some(account) => account.tenant.leave_workload_clusters(),
            None => self.host.reconciler.cache.leave_workload_clusters(&self.spec.grants.reach()),
        }
    }

    /// What is asked for will not be used. What has real objects keeps them.
    pub(super) fn refuse(&mut self, error: String) {
        let error = shorten(&error, 2048);
        if self.problem.as_ref().is_none_or(|problem| problem.message != error) {
            self.log_refusal(&error);
        }
        self.problem = Some(Problem { message: error, is_rejection: false });
        if self.rollout.as_ref().is_some_and(|rollout| rollout.trial().is_none()) {
            self.withdraw_candidate();
        }
    }

    pub(super) fn log_refusal(&self, error: &str) {
        let file = match &self.origin {
            Origin::Files(files) => Some(files.wasm().display().to_string()),
            Origin::Resource(_) => None,
        };
        error!(plugin = &*self.name, file, error, "plugin refused");
    }

    pub(super) fn take_on(&mut self, version: Arc<Version>) {
        if !self.is_serving {
            (self.stable, self.rollout) = (None, None);
        } else if self.rollout.as_ref().is_some_and(Rollout::has_had_all_objects) {
            self.enter(Stage::Finished);
        }
        self.withdraw_candidate();
        if self.stable.is_some() {
            self.metrics.rollout(metrics::Rollout::Started);
            info!(
                plugin = &*self.name,
                version = version.label(),
                digest = version.identity.digest,
                "candidate loaded"
            );
        }
        (self.rollout, self.last_assessment) = (Some(Rollout::new(version, self.terms())), None);
    }

    fn withdraw_candidate(&mut self) {
        if let Some(rollout) = self.rollout.take() {
            info!(plugin = &*self.name, digest = rollout.version.identity.digest, "candidate withdrawn");
            if rollout.trial().is_some() {
                self.reroute(Revisit::Yes);
            }
        }
    }

    fn terms(&self) -> Terms {
        Terms { rules: self.spec.rollout.clone(), document: self.saved.document.clone() }
    }

    /// Rejected code stays rejected with other settings. Rejected settings do not taint the serving code.
    fn rejection_of(&self, identity: &Identity) -> Option<&Rejection> {
        let is_new_code = self.saved.stable.as_ref().is_none_or(|stable| stable.digest != identity.digest);
        let mut rejected = self.saved.rejected.iter();
        rejected.find(|it| it.identity == *identity || (is_new_code && it.identity.digest == identity.digest))
    }
}
