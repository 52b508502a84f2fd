//! Keeps one plugin in step with its files.

mod intake;
mod restart;
mod status;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::{error, info, warn};

pub use self::status::{PluginStatus, Release};
use super::crds::CrdKeeper;
use super::document::{self, Spec};
use super::files::Files;
use super::folder::Host;
use super::job::Job;
use super::load::LoadError;
use super::rollout::{Context, Rollout, Stage};
use super::saved::{Rejection, Saved, Shelf};
use crate::cluster::Brake;
use crate::outbound::Network;
use crate::reconcile::{Assessment, Policy, Routing, Share, Version};
use crate::telemetry::chain;

pub struct Supervisor {
    name: Arc<str>,
    host: Arc<Host>,
    files: Files,
    spec: Spec,
    shelf: Shelf,
    saved: Saved,
    /// What the shelf holds, to write only changes.
    written: Saved,
    cannot_save: bool,
    brake: Arc<Brake>,
    network: Arc<Network>,
    suspended: Option<String>,

    /// Brings back the stable version and the live or held candidate from before a restart.
    restoring: Option<Job<restart::Restored>>,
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
        let last_valid = document::parse_saved(saved.document.as_deref(), &name);
        let spec = document::beside(wasm, &name).ok().map(|(spec, _)| spec).or(last_valid);
        let mut supervisor = Self {
            files: Files::new(wasm, at_start),
            brake: Brake::new(saved.tripped.clone()).into(),
            network: host.outbound.network(None),
            written: saved.clone(),
            cannot_save: false,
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
        if let Some(restored) = Job::collect(&mut self.restoring) {
            (self.stable, self.rollout) = restored;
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
        // A restored version must be serving before a new one can be compared with it.
        if self.is_serving || self.stable.is_none() || self.route_problem.is_some() {
            match Job::collect(&mut self.loading) {
                Some(Ok(version)) => self.take_on(version),
                Some(Err(error)) => self.refuse(chain(&error)),
                None => {}
            }
        }
        // A shadow run must find the stable version and the grants of now.
        if self.is_serving {
            self.route();
        }
        self.advance(now);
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

    fn advance(&mut self, now: Instant) {
        let Some(rollout) = &mut self.rollout else { return };
        let stage = match &self.stable {
            Some(stable) => {
                let can_act = self.is_serving
                    && self.brake.reason().is_none()
                    && self.host.reconciler.is_connected(&self.name);
                rollout.next_stage(
                    &Context { host: &self.host, name: &self.name, stable, spec: &self.spec, can_act },
                    now,
                )
            }
            None => rollout.stage_as_first(&self.saved),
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
        if !self.brake.yield_to(&reconciler.api, &newest.manifest.replaces_leases) && !self.is_serving {
            return;
        }
        let policy = Policy { network: Some(self.network.clone()), ..self.spec.policy() };
        if let Err(error) = reconciler.route(&self.name, Routing { stable, trial, policy }, &self.brake) {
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
}

fn was_rejected(reason: &str) -> String {
    format!("this version was rejected: {reason}. To try it again, change rollout.attempt")
}
