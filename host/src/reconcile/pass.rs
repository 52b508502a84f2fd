//! One pass: read the object, run the guest, apply its plan, and report.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tracing::{debug, error, warn};

use super::Work;
use super::live::LiveWorld;
use super::queue::Verdict;
use super::scheduler::Scheduler;
use crate::access::Grants;
use crate::cluster::{PassClient, PluginClient};
use crate::model::{
    Code, Controller, Event, EventType, FailedWrite, Footprint, Manifest, Object, Outcome, Request,
};
use crate::sandbox::{Fault, Guest};
use crate::telemetry::shorten;

/// A plugin that is ready to serve.
pub struct Plugin {
    /// The operator's name for it, which need not be the manifest's.
    pub name: Arc<str>,
    pub guest: Guest,
    pub manifest: Manifest,
    pub grants: Grants,
    pub settings: Map<String, Value>,
}

/// A plugin, and what its passes share.
pub(super) struct Serving {
    pub plugin: Plugin,
    pub client: Arc<PluginClient>,
    /// The write that stopped each object's last plan, with that object's UID.
    pub failed_writes: Mutex<HashMap<Work, (Box<str>, FailedWrite)>>,
}

#[derive(Debug, thiserror::Error)]
enum PassError {
    #[error("{0}; nothing was written")]
    Fault(#[from] Fault),
    #[error("{0}")]
    Write(FailedWrite),
    #[error("{code}: {message}")]
    Reported { code: String, message: String },
}

pub(super) struct Pass<'a> {
    serving: &'a Serving,
    controller: &'a Controller,
    work: &'a Work,
    world: Arc<LiveWorld>,
}

impl<'a> Pass<'a> {
    pub async fn run(
        serving: &'a Serving,
        scheduler: &Arc<Scheduler>,
        work: &'a Work,
    ) -> (Verdict, Footprint) {
        let mut controllers = serving.plugin.manifest.controllers.iter();
        let Some(controller) = controllers.find(|controller| controller.name == *work.controller) else {
            return (Verdict::Gone, Footprint::default());
        };
        let subscribe = {
            let (scheduler, work) = (scheduler.clone(), work.clone());
            move |dependency| scheduler.subscribe(&work, dependency)
        };
        let cluster = PassClient::new(serving.client.clone(), work.key.namespace.clone(), subscribe);
        let world =
            Arc::new(LiveWorld { cluster, read_limit: serving.plugin.guest.limits().read_size.as_u64() });
        let pass = Self { serving, controller, work, world };
        let verdict = pass.visit(scheduler).await;
        (verdict, pass.world.cluster.finish().await)
    }

    async fn visit(&self, scheduler: &Scheduler) -> Verdict {
        let object = match self.world.cluster.own_object(&self.controller.kind(), &self.work.key).await {
            Ok(Some(object)) if scheduler.selects(&object) => object,
            Err(failure) if failure.code != Code::UnknownKind => {
                warn!(error = failure.message, "cannot read the object");
                return Verdict::Failed;
            }
            _ => {
                self.serving.failed_writes.lock().remove(self.work);
                return Verdict::Gone;
            }
        };
        let began = Instant::now();
        let verdict = match self.reconcile(&object).await {
            Ok(verdict) => verdict,
            Err(error) => {
                self.report(&object, &error).await;
                Verdict::Failed
            }
        };
        debug!(?verdict, took = ?began.elapsed(), "pass finished");
        verdict
    }

    async fn reconcile(&self, object: &Object) -> Result<Verdict, PassError> {
        let Serving { plugin, failed_writes, .. } = self.serving;
        let failed_write = failed_writes.lock().get(self.work).filter(|(uid, _)| *uid == object.uid).cloned();
        let request = Request {
            controller: &self.controller.name,
            object: object.json(),
            settings: &plugin.settings,
            failed_write: failed_write.as_ref().map(|(_, write)| write),
        };
        let (outcome, plan) = plugin.guest.reconcile(self.world.clone(), &request).await?;

        if let Err(mut failed) = self.world.cluster.apply(&plan).await {
            // The next pass may put this in a condition, without having read the Secrets that it quotes.
            failed.error.message = self.world.cluster.redactor.scrub(&failed.error.message);
            failed_writes.lock().insert(self.work.clone(), (object.uid.clone(), failed.clone()));
            return Err(PassError::Write(failed));
        }
        failed_writes.lock().remove(self.work);

        let resync = self.controller.resync();
        match outcome {
            Outcome::Again { after_ms } if Duration::from_millis(after_ms) <= resync => {
                Ok(Verdict::Again(Duration::from_millis(after_ms)))
            }
            Outcome::Done {} | Outcome::Again { .. } => Ok(Verdict::Done { resync }),
            Outcome::Error { code, message } => Err(PassError::Reported { code, message }),
        }
    }

    /// A plugin reports its own errors on the object. What it cannot report becomes an Event.
    async fn report(&self, object: &Object, problem: &PassError) {
        let error = shorten(&self.world.cluster.redactor.scrub(&problem.to_string()), 2048);
        let reason = match problem {
            PassError::Reported { .. } => return warn!(error, "the plugin reported an error"),
            PassError::Write(failed) if failed.error.code == Code::Conflict => {
                return debug!(error, "lost a race");
            }
            PassError::Write(failed)
                if failed.error.code.is_lost_race() || failed.error.code == Code::Unavailable =>
            {
                return warn!(error, "a write failed");
            }
            PassError::Write(_) => {
                error!(error, "a write was refused");
                "WriteRefused"
            }
            PassError::Fault(_) => {
                error!(error, "the plugin failed");
                "PluginFailed"
            }
        };
        let event = Event { severity: EventType::Warning, reason: reason.to_owned(), message: error };
        let sent = self
            .world
            .cluster
            .send_event(&self.controller.kind(), &object.key, Some(&object.uid), &event)
            .await;
        if let Err(failure) = sent {
            debug!(error = failure.message, "cannot send an Event");
        }
    }
}
