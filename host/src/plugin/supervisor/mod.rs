//! Keeps one plugin in step with its files, or with its resource.

mod from_files;
mod from_resource;
mod intake;
mod restart;
mod status;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::{error, info, warn};

use self::from_resource::Resource;
pub use self::status::{PluginStatus, Release};
use super::Host;
use super::crds::CrdKeeper;
use super::document::Spec;
use super::files::Files;
use super::job::Job;
use super::load::LoadError;
use super::precedence::{Standing, Taken};
use super::rollout::{Context, Rollout, Stage};
use super::saved::{Rejection, Saved, Shelf};
use crate::cluster::Brake;
use crate::outbound::Network;
use crate::reconcile::{AdmitError, Assessment, Policy, Routing, Share, Version};
use crate::telemetry::{chain, metrics};

pub struct Supervisor {
    name: Arc<str>,
    pub standing: Standing,
    /// A tenant's.
    pub namespace: Option<Arc<str>>,
    host: Arc<Host>,
    origin: Origin,
    spec: Spec,
    shelf: Shelf,
    saved: Saved,
    /// What the shelf holds, to write only changes.
    written: Saved,
    cannot_save: bool,
    brake: Arc<Brake>,
    network: Arc<Network>,
    metrics: Arc<metrics::Plugin>,
    suspended: Option<String>,

    /// Brings back the stable version and the live or held candidate from before a restart.
    restoring: Option<Job<restart::Restored>>,
    loading: Option<Job<Result<Arc<Version>, LoadError>>>,
    crds: CrdKeeper,
    stable: Option<Arc<Version>>,
    rollout: Option<Rollout>,

    is_serving: bool,
    leaving: Option<Leaving>,
    /// Whether the reconciler has yet to hear of a change, and whether that calls for new passes.
    unrouted: Option<Revisit>,
    problem: Option<Problem>,
    route_problem: Option<String>,
    /// Whether that is another plugin.
    is_in_conflict: bool,
    last_assessment: Option<Arc<Mutex<Assessment>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Revisit {
    No,
    Yes,
}

enum Origin {
    Files(Box<Files>),
    Resource(Box<Resource>),
}

impl Origin {
    fn resource(&mut self) -> Option<&mut Resource> {
        match self {
            Self::Files(_) => None,
            Self::Resource(resource) => Some(resource),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Leaving {
    Removed,
    /// Its policy, or what another host has saved, undoes what this supervisor knows.
    ToStartAgain,
}

/// Why what is asked for is not in use.
struct Problem {
    message: String,
    is_rejection: bool,
}

impl Problem {
    fn rejected(reason: &str) -> Self {
        let message = format!("this version was rejected: {reason}. To try it again, change rollout.attempt");
        Self { message, is_rejection: true }
    }
}

impl Supervisor {
    fn new(host: Arc<Host>, name: Arc<str>, mut origin: Origin, shelf: Shelf, saved: Saved) -> Self {
        let order = origin.resource().map(|resource| &resource.order);
        let namespace = order.and_then(|order| order.namespace().cloned());
        Self {
            standing: order.map_or(Standing::File, |order| order.standing.clone()),
            brake: Brake::new(saved.tripped.clone()).into(),
            network: host.outbound.network(namespace.as_deref()),
            metrics: metrics::plugin(&name),
            written: saved.clone(),
            cannot_save: false,
            spec: Spec::default(),
            name,
            namespace,
            host,
            origin,
            shelf,
            saved,
            suspended: None,
            restoring: None,
            loading: None,
            crds: CrdKeeper::default(),
            stable: None,
            rollout: None,
            is_serving: false,
            leaving: None,
            unrouted: None,
            problem: None,
            route_problem: None,
            is_in_conflict: false,
            last_assessment: None,
        }
    }

    /// Whether it has yet to deal with what is asked of it.
    pub fn is_busy(&self) -> bool {
        let is_settled = match &self.origin {
            Origin::Files(files) => files.is_settled(),
            Origin::Resource(resource) => resource.is_settled(),
        };
        self.restoring.is_some() || self.loading.is_some() || !is_settled || self.is_about_to_start()
    }

    fn is_about_to_start(&self) -> bool {
        !self.is_serving && self.stable.is_some() && self.route_problem.is_none()
    }

    /// Whether it may still claim kinds that a later plugin wants.
    pub fn is_starting(&self) -> bool {
        !self.is_serving && self.is_busy()
    }

    /// Takes whatever steps are due. False once the plugin has been removed.
    pub fn tick(&mut self, now: Instant, taken: &mut Taken) -> bool {
        if let Some(restored) = Job::collect(&mut self.restoring) {
            (self.stable, self.rollout) = restored;
            self.advance(now);
            self.unrouted = Some(Revisit::No);
        }
        if self.leaving.is_none() && self.restoring.is_none() {
            self.follow_files(now);
            self.follow_resource(now);
        }
        if self.leaving.map_or(self.stable.is_none(), |leaving| leaving == Leaving::ToStartAgain) {
            taken.take(&self.namespace, &self.name, self.saved.kinds.iter().map(|kind| kind.as_str().into()));
        }
        if let Some(leaving) = self.leaving {
            return !self.leave(leaving);
        }
        if self.restoring.is_none() {
            self.serve(now, taken);
            self.save();
        }
        self.report(now);
        true
    }

    fn serve(&mut self, now: Instant, taken: &mut Taken) {
        // A restored version must be serving before a new one can be compared with it.
        if self.is_serving || self.stable.is_none() || self.route_problem.is_some() {
            match Job::collect(&mut self.loading) {
                Some(Ok(version)) => self.take_on(version),
                Some(Err(error)) => {
                    let resource = self.origin.resource().filter(|_| error.is_transient());
                    resource.into_iter().for_each(|resource| resource.retry_later(now));
                    self.refuse(chain(&error));
                }
                None => {}
            }
        }
        // A shadow run must find the stable version and the grants of now.
        if self.is_serving && !self.gives_way(taken) {
            self.route();
        }
        self.advance(now);
        self.follow_brake();
        if self.gives_way(taken) {
            return;
        }
        if self.is_serving || taken.is_decided(&self.namespace) {
            self.route();
        }
        let candidate = self.rollout.as_ref().filter(|rollout| rollout.wants_objects()).map(|it| &it.version);
        taken.take(
            &self.namespace,
            &self.name,
            self.stable.iter().chain(candidate).flat_map(|it| it.kinds()).map(|it| it.qualified_name()),
        );
        if let Some(newest) = self.newest_live().filter(|_| self.is_serving) {
            self.crds.tick(&self.host, &self.name, newest, &self.spec, now);
        }
    }

    /// Stops serving if a stronger plugin wants the same objects.
    fn gives_way(&mut self, taken: &Taken) -> bool {
        let live = [self.stable.clone(), self.newest_live()];
        let kinds = live.iter().flatten().flat_map(|version| version.kinds());
        let rival = Some(taken).filter(|_| self.standing != Standing::File);
        let Some(rival) = rival.and_then(|taken| taken.rival(&self.namespace, kinds)) else { return false };
        self.is_serving = self.is_serving && !self.host.reconciler.remove(&self.name);
        self.reroute(Revisit::Yes);
        self.cannot_route(rival, true);
        true
    }

    fn cannot_route(&mut self, error: String, is_in_conflict: bool) {
        self.is_in_conflict = is_in_conflict;
        if self.route_problem.replace(error.clone()).as_ref() != Some(&error) {
            self.log_refusal(&error);
        }
    }

    fn advance(&mut self, now: Instant) {
        let Some(rollout) = &mut self.rollout else { return };
        let stage = match &self.stable {
            Some(stable) => {
                let can_act = self.is_serving
                    && self.brake.reason().is_none()
                    && self.host.is_leading()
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
                    self.metrics.rollout(metrics::Rollout::Promoted);
                    info!(plugin, digest, "rollout finished");
                }
                return;
            }
            Stage::Rejected(reason) => {
                self.metrics.rollout(metrics::Rollout::Rejected);
                error!(plugin, digest, reason, "candidate rejected");
                self.problem = Some(Problem::rejected(&reason));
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
        let reconciler = self.host.reconciler.clone();
        // Leases are read as the host, in any namespace.
        let leases = if self.namespace.is_some() { &[] } else { &newest.manifest.replaces_leases[..] };
        if !self.brake.yield_to(&reconciler.api, leases) && !self.is_serving {
            return;
        }
        let policy = Policy { network: Some(self.network.clone()), ..self.spec.policy() };
        if let Err(error) = reconciler.route(&self.name, Routing { stable, trial, policy }, &self.brake) {
            return self.cannot_route(error.to_string(), matches!(error, AdmitError::Claimed { .. }));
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
    fn leave(&mut self, leaving: Leaving) -> bool {
        (self.restoring, self.loading, self.rollout, self.crds) = Default::default();
        if !self.host.reconciler.remove(&self.name) {
            return false;
        }
        self.leave_workload_clusters();
        if leaving == Leaving::Removed {
            match self.origin {
                Origin::Files(_) => self.shelf.forget_versions(),
                Origin::Resource(_) => self.shelf.remove(),
            }
            info!(plugin = &*self.name, "plugin removed");
        }
        true
    }
}
