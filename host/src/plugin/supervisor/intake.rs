//! From a plugin's files to its candidate.

use std::sync::Arc;
use std::time::Instant;

use tracing::{error, info, warn};

use super::{Revisit, Supervisor, was_rejected};
use crate::plugin::document::{self, Spec};
use crate::plugin::files::Look;
use crate::plugin::job::Job;
use crate::plugin::load::{LoadError, Source};
use crate::plugin::rollout::{Rollout, Stage, Terms};
use crate::plugin::saved::Rejection;
use crate::reconcile::{Identity, Version};
use crate::telemetry::{chain, shorten};

impl Supervisor {
    pub(super) fn follow_files(&mut self, now: Instant) {
        match self.files.look(now) {
            Look::Same => {}
            Look::Removed => self.is_leaving = true,
            // Stopping cannot wait for a slow copy beside it.
            Look::Changing => {
                if document::beside(self.files.wasm(), &self.name).is_ok_and(|(spec, _)| spec.suspend) {
                    self.brake.set(true, &self.spec.limits);
                }
            }
            Look::Changed => {
                self.loading = None;
                if let Err(error) = self.read_files() {
                    self.refuse(chain(&error));
                }
            }
        }
    }

    fn read_files(&mut self) -> Result<(), LoadError> {
        let (spec, text) = document::beside(self.files.wasm(), &self.name)?;
        if std::mem::replace(&mut self.saved.document, text) != self.saved.document {
            self.reroute(Revisit::Yes);
        }
        self.adopt(spec);
        self.file_problem = None;

        let source = Source::read(self.files.wasm(), &self.spec)?;
        let terms = self.terms();
        let is = |version: &Arc<Version>| version.identity == source.identity;
        if self.stable.as_ref().is_some_and(is) {
            self.withdraw_candidate();
        } else if let Some(rollout) = self.rollout.as_mut().filter(|rollout| is(&rollout.version)) {
            rollout.set_terms(terms);
        } else if let Some(rejection) = self.rejection_of(&source.identity) {
            self.refuse(was_rejected(&rejection.reason));
        } else {
            let (host, name, shelf, limits) =
                (self.host.clone(), self.name.clone(), self.shelf.clone(), self.spec.policy().limits);
            self.loading = Some(Job::spawn(&self.host.stirred, async move {
                let version = source.compile(&host.sandbox, &name, &limits).await?;
                if let Err(error) = tokio::task::block_in_place(|| shelf.keep_code(&source)) {
                    warn!(
                        plugin = &*name,
                        error = error.to_string(),
                        "cannot save a version for after a restart"
                    );
                }
                Ok(version)
            }));
        }
        Ok(())
    }

    pub(super) fn adopt(&mut self, spec: Spec) {
        self.brake.set(spec.suspend, &spec.limits);
        if std::mem::replace(&mut self.saved.attempt, spec.rollout.attempt) != spec.rollout.attempt {
            self.saved.rejected.clear();
        }
        self.spec = spec;
    }

    /// The file will not be used. What has real objects keeps them.
    pub(super) fn refuse(&mut self, error: String) {
        let error = shorten(&error, 2048);
        self.log_refusal(&error);
        self.file_problem = Some(error);
        if self.rollout.as_ref().is_some_and(|rollout| rollout.trial().is_none()) {
            self.withdraw_candidate();
        }
    }

    pub(super) fn log_refusal(&self, error: &str) {
        error!(plugin = &*self.name, file = self.files.wasm().display().to_string(), error, "plugin refused");
    }

    pub(super) fn take_on(&mut self, version: Arc<Version>) {
        if !self.is_serving {
            (self.stable, self.rollout) = (None, None);
        } else if self.rollout.as_ref().is_some_and(Rollout::has_had_all_objects) {
            self.enter(Stage::Finished);
        }
        self.withdraw_candidate();
        if self.stable.is_some() {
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
