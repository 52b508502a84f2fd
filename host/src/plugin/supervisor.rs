//! Keeps one plugin in step with its files.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::{error, info, warn};

use super::crds::CrdKeeper;
use super::document::{self, Mode, Spec};
use super::files::{Files, Look};
use super::folder::Host;
use super::job::Job;
use super::load::{LoadError, Source};
use super::rollout::{Context, Rollout, Stage};
use super::saved::{Rejection, Saved, Shelf};
use super::status::{PluginStatus, Rejected, Release};
use crate::cluster::Brake;
use crate::reconcile::{Assessment, Identity, Routing, Share, Version};
use crate::telemetry::{chain, shorten};

pub struct Supervisor {
    name: Arc<str>,
    host: Arc<Host>,
    files: Files,
    spec: Spec,
    shelf: Shelf,
    saved: Saved,
    /// What the shelf holds, to write only changes.
    written: Saved,
    brake: Arc<Brake>,
    suspended: Option<String>,

    /// Brings back the stable version and the live candidate from before a restart.
    restoring: Option<Job<[Option<Arc<Version>>; 2]>>,
    loading: Option<Job<Result<Arc<Version>, LoadError>>>,
    crds: CrdKeeper,
    stable: Option<Arc<Version>>,
    rollout: Option<Rollout>,

    is_serving: bool,
    is_leaving: bool,
    /// Whether the reconciler has yet to hear of a change, and whether that calls for new passes.
    unrouted: Option<Revisit>,
    file_problem: Option<String>,
    route_problem: Option<String>,
    last_assessment: Option<Arc<Mutex<Assessment>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Revisit {
    No,
    Yes,
}

impl Supervisor {
    pub fn new(host: Arc<Host>, name: Arc<str>, wasm: &Path, at_start: bool) -> Self {
        let shelf = Shelf::new(&host.data.plugins(), &name);
        let saved = shelf.read();
        let last_valid =
            saved.document.as_deref().map_or(Ok(Spec::default()), |text| document::parse(text, &name)).ok();
        let spec = document::beside(wasm, &name).ok().map(|(spec, _)| spec).or(last_valid);
        let mut supervisor = Self {
            files: Files::new(wasm, at_start),
            brake: Brake::new(saved.tripped.clone()).into(),
            written: saved.clone(),
            spec: Spec::default(),
            name,
            host,
            shelf,
            saved,
            suspended: None,
            restoring: None,
            loading: None,
            crds: CrdKeeper::default(),
            stable: None,
            rollout: None,
            is_serving: false,
            is_leaving: false,
            unrouted: None,
            file_problem: None,
            route_problem: None,
            last_assessment: None,
        };
        if let Some(spec) = spec {
            supervisor.adopt(spec);
            supervisor.restore();
        }
        supervisor
    }

    /// Whether it has yet to deal with the files as they are.
    pub fn is_busy(&self) -> bool {
        self.restoring.is_some() || self.loading.is_some() || !self.files.is_settled()
    }

    /// Whether it may still claim kinds that a later plugin wants.
    pub fn is_starting(&self) -> bool {
        !self.is_serving && self.is_busy()
    }

    /// Takes whatever steps are due. False once the plugin has been removed.
    pub fn tick(&mut self, now: Instant, may_start: bool) -> bool {
        if let Some([stable, live]) = Job::collect(&mut self.restoring) {
            self.rollout = live.filter(|_| stable.is_some()).map(Rollout::resume);
            self.stable = stable;
            self.advance(now);
            self.unrouted = Some(Revisit::No);
        }
        if self.restoring.is_some() {
            return true;
        }
        if !self.is_leaving {
            self.follow_files(now);
        }
        if self.is_leaving {
            return !self.leave();
        }
        match Job::collect(&mut self.loading) {
            Some(Ok(version)) => self.take_on(version),
            Some(Err(error)) => self.refuse(chain(&error)),
            None => {}
        }
        // New rules may be meant for a file that is still on its way, not for this candidate.
        if !self.is_busy() || self.rollout.as_ref().is_some_and(Rollout::has_setback) {
            self.advance(now);
        }
        self.follow_brake();
        if self.is_serving || may_start {
            self.route();
        }
        if let Some(newest) = self.newest_live().filter(|_| self.is_serving) {
            self.crds.tick(&self.host, &self.name, newest, &self.spec, now);
        }
        self.save();
        true
    }

    fn restore(&mut self) {
        let code = |identity: &Option<Identity>| self.shelf.code(identity.as_ref()?);
        let [Some(stable), live] = [&self.saved.stable, &self.saved.live].map(code) else { return };
        let (host, name, limits) = (self.host.clone(), self.name.clone(), self.spec.policy().limits);
        self.restoring = Some(Job::spawn(&self.host.stirred, async move {
            let mut versions = [None, None];
            for (source, version) in [Some(stable), live].into_iter().flatten().zip(&mut versions) {
                match source.compile(&host.sandbox, &name, &limits).await {
                    Ok(loaded) => *version = Some(loaded),
                    Err(error) => {
                        warn!(plugin = &*name, error = chain(&error), "cannot bring back a saved version")
                    }
                }
            }
            versions
        }));
    }

    fn follow_files(&mut self, now: Instant) {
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
        let is = |version: &Arc<Version>| version.identity == source.identity;
        if self.stable.as_ref().is_some_and(is) {
            self.withdraw_candidate();
        } else if let Some(rollout) = self.rollout.as_mut().filter(|rollout| is(&rollout.version)) {
            rollout.reconsider();
        } else if let Some(rejection) =
            self.saved.rejected.iter().find(|rejected| rejected.identity == source.identity)
        {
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

    fn adopt(&mut self, spec: Spec) {
        self.brake.set(spec.suspend, &spec.limits);
        if std::mem::replace(&mut self.saved.attempt, spec.rollout.attempt) != spec.rollout.attempt {
            self.saved.rejected.clear();
        }
        self.spec = spec;
    }

    /// The file will not be used. What has real objects keeps them.
    fn refuse(&mut self, error: String) {
        let error = shorten(&error, 2048);
        self.log_refusal(&error);
        self.file_problem = Some(error);
        if self.rollout.as_ref().is_some_and(|rollout| rollout.trial().is_none()) {
            self.withdraw_candidate();
        }
    }

    fn log_refusal(&self, error: &str) {
        error!(plugin = &*self.name, file = self.files.wasm().display().to_string(), error, "plugin refused");
    }

    fn take_on(&mut self, version: Arc<Version>) {
        if !self.is_serving {
            (self.stable, self.rollout) = (None, None);
        } else if self.rollout.as_ref().is_some_and(Rollout::is_armed) {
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
        (self.rollout, self.last_assessment) = (Some(Rollout::new(version)), None);
    }

    fn withdraw_candidate(&mut self) {
        if let Some(rollout) = self.rollout.take() {
            info!(plugin = &*self.name, digest = rollout.version.identity.digest, "candidate withdrawn");
            if rollout.trial().is_some() {
                self.reroute(Revisit::Yes);
            }
        }
    }

    fn advance(&mut self, now: Instant) {
        let (Some(rollout), rules) = (&mut self.rollout, &self.spec.rollout) else { return };
        let must_be_promoted = matches!(rules.mode, Mode::Shadow | Mode::Canary);
        let stage = match &self.stable {
            Some(stable) => rollout
                .next_stage(&Context { host: &self.host, name: &self.name, stable, spec: &self.spec }, now),
            None if must_be_promoted && rules.promote.as_ref() != Some(&rollout.version.identity.digest) => {
                Stage::Held(
                    "there is no serving version to compare it with; set rollout.promote to its digest"
                        .to_owned(),
                )
            }
            None => Stage::Finished,
        };
        self.last_assessment = rollout.assessment.clone();
        if let Some(problem) = rollout.crd_news.take() {
            self.crds.note(problem, now);
        }
        if stage != rollout.stage {
            self.enter(stage);
        }
    }

    fn enter(&mut self, stage: Stage) {
        let Some(mut rollout) = self.rollout.take() else { return };
        let (plugin, version) = (self.name.clone(), rollout.version.clone());
        let (plugin, digest) = (&*plugin, &version.identity.digest);
        let (was_live, was_armed) = (rollout.trial().is_some(), rollout.is_armed());
        rollout.stage = stage.clone();
        if was_live || rollout.trial().is_some() || stage == Stage::Finished {
            self.reroute(if was_armed && stage == Stage::Finished { Revisit::No } else { Revisit::Yes });
        }
        match stage {
            Stage::Shadow => {}
            Stage::Held(reason) => warn!(plugin, digest, reason, "candidate held"),
            Stage::Live { share, .. } => {
                info!(plugin, digest, canary = share != Share::All, "candidate live")
            }
            Stage::Finished => {
                if self.stable.replace(version.clone()).is_some() {
                    info!(plugin, digest, "rollout finished");
                }
                return;
            }
            Stage::Rejected(reason) => {
                error!(plugin, digest, reason, "candidate rejected");
                self.file_problem = Some(was_rejected(&reason));
                return self.saved.rejected.push(Rejection { identity: version.identity.clone(), reason });
            }
        }
        self.rollout = Some(rollout);
    }

    fn follow_brake(&mut self) {
        let reason = self.brake.reason();
        if reason != self.suspended {
            match &reason {
                Some(reason) => warn!(plugin = &*self.name, reason, "plugin suspended"),
                None => info!(plugin = &*self.name, "plugin resumed"),
            }
            self.reroute(if reason.is_some() { Revisit::No } else { Revisit::Yes });
            self.suspended = reason;
        }
    }

    fn reroute(&mut self, revisit: Revisit) {
        self.unrouted = self.unrouted.max(Some(revisit));
    }

    /// A refusal is tried again at every tick, since the plugin in the way may be removed.
    fn route(&mut self) {
        let (Some(revisit), Some(stable)) = (self.unrouted, self.stable.clone()) else { return };
        let trial = self.rollout.as_ref().and_then(Rollout::trial);
        let newest = trial.as_ref().map_or(&stable, |trial| &trial.version).clone();
        let reconciler = &self.host.reconciler;
        if let Err(error) =
            reconciler.route(&self.name, Routing { stable, trial, policy: self.spec.policy() }, &self.brake)
        {
            let error = error.to_string();
            if self.route_problem.replace(error.clone()).as_ref() != Some(&error) {
                self.log_refusal(&error);
            }
            return;
        }
        (self.unrouted, self.route_problem) = (None, None);
        if std::mem::replace(&mut self.is_serving, true) {
            if revisit == Revisit::Yes {
                reconciler.revisit(&self.name);
            }
            return;
        }
        info!(
            plugin = &*self.name,
            version = newest.label(),
            digest = newest.identity.digest,
            "plugin started"
        );
    }

    fn newest_live(&self) -> Option<Arc<Version>> {
        self.rollout
            .as_ref()
            .and_then(Rollout::trial)
            .map(|trial| trial.version)
            .or_else(|| self.stable.clone())
    }

    fn save(&mut self) {
        if self.is_serving {
            self.saved.stable = self.stable.as_ref().map(|stable| stable.identity.clone());
            self.saved.live =
                self.rollout.as_ref().and_then(Rollout::trial).map(|trial| trial.version.identity.clone());
        }
        self.saved.tripped = self.brake.tripped();
        if self.saved == self.written {
            return;
        }
        self.written = self.saved.clone();
        if let Err(error) = self.shelf.write(&self.saved) {
            warn!(
                plugin = &*self.name,
                error = error.to_string(),
                "cannot save the plugin's state for after a restart"
            );
        } else if self.loading.is_none() {
            let in_memory = self.stable.iter().chain(self.rollout.as_ref().map(|rollout| &rollout.version));
            let in_memory = in_memory.map(|version| &version.identity);
            self.shelf.drop_code_except(in_memory.chain(&self.saved.stable).chain(&self.saved.live));
        }
    }

    /// True once its last pass has ended.
    fn leave(&mut self) -> bool {
        (self.loading, self.rollout, self.crds) = Default::default();
        if !self.host.reconciler.remove(&self.name) {
            return false;
        }
        self.shelf.forget_versions();
        info!(plugin = &*self.name, "plugin removed");
        true
    }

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
            reason,
            suspended: self.brake.reason(),
            problem: self.file_problem.clone().or(self.route_problem.clone()).or(self.crds.problem()),
            shadow: self.last_assessment.as_ref().map(|assessment| assessment.lock().report.clone()),
            rejected: self.saved.rejected.iter().map(rejected).collect(),
            queue: self.host.reconciler.counts(&self.name),
        }
    }
}

fn was_rejected(reason: &str) -> String {
    format!("this version was rejected: {reason}. To try it again, change rollout.attempt")
}
