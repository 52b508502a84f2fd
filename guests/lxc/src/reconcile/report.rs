//! What an object's status says, in the shape of the installed CRD.

use capstan_capi::{ConditionWriter, Contract, InfraInitialization, READY};
use capstan_sdk::{Condition, Context, Next, Resource, Result};

use crate::api::Progress;
use crate::stop::Stop;

/// A part of the work: its condition, and the reasons for each way in which it can stop.
pub struct Stage {
    pub condition: &'static str,
    /// With its severity.
    pub working: (&'static str, &'static str),
    pub failed: &'static str,
    pub aborted: &'static str,
}

/// Looking at something that is provisioned. It leaves `Ready` alone: a daemon that cannot be asked
/// says nothing about its instances, and health checks would replace them all.
pub const OBSERVING: Stage = Stage::plain("ObservationSucceeded", "Observing", "ObservationFailed");

impl Stage {
    pub const fn plain(condition: &'static str, working: &'static str, failed: &'static str) -> Self {
        Self { condition, working: (working, "Info"), failed, aborted: failed }
    }

    /// Any way of stopping has the one reason `Deleting`.
    pub const fn deleting(condition: &'static str) -> Self {
        Self::plain(condition, "Deleting", "Deleting")
    }

    fn explain(&self, stop: &Stop) -> (&'static str, &'static str) {
        match stop {
            Stop::Waiting(reason, _) => (reason, "Info"),
            Stop::Working(_) | Stop::Booting(_) => self.working,
            Stop::Setback(_) | Stop::Failed(_) => (self.failed, "Warning"),
            Stop::Invalid(_) | Stop::Refused(_) => (self.aborted, "Error"),
        }
    }
}

/// Where and why a pass stopped.
pub struct Stopped(pub &'static Stage, pub Stop);

pub type Outcome<T> = std::result::Result<T, Stopped>;

pub trait During<T> {
    fn during(self, stage: &'static Stage) -> Outcome<T>;
}

impl<T, E: Into<Stop>> During<T> for std::result::Result<T, E> {
    fn during(self, stage: &'static Stage) -> Outcome<T> {
        self.map_err(|cause| Stopped(stage, cause.into()))
    }
}

pub struct Reporter {
    contract: Contract,
    writer: ConditionWriter,
    standard: ConditionWriter,
    /// The conditions that the old form counts while provisioning. Empty afterwards.
    counted: Vec<&'static str>,
}

impl Reporter {
    pub fn new<T: Resource>(cx: &mut Context, object: &T, counted: Vec<&'static str>) -> Result<Self> {
        let contract = Contract::installed::<T>(cx)?;
        let [writer, standard] =
            [contract, Contract::V1Beta2].map(|form| ConditionWriter::new(cx, form, object.metadata()));
        Ok(Self { contract, writer, standard, counted })
    }

    pub fn paused(&self, status: &mut Progress, is_paused: bool) {
        let conditions = match self.contract {
            Contract::V1Beta1 => &mut status.v1beta2.get_or_insert_default().conditions,
            _ => &mut status.conditions,
        };
        self.standard.set_paused(conditions, is_paused);
    }

    pub fn set(&self, status: &mut Progress, condition: Condition) {
        self.writer.set(&mut status.conditions, condition);
    }

    pub fn passed(&self, status: &mut Progress, stage: &Stage) {
        self.set(status, Condition::new(stage.condition, true).reason(stage.condition));
    }

    pub fn ready(&self, status: &mut Progress) {
        status.ready = true;
        if self.contract != Contract::V1Beta1 {
            status.initialization = Some(InfraInitialization { provisioned: true });
        }
        self.set(status, Condition::new(READY, true).reason(READY));
    }

    /// Sets the stage's condition, and `Ready` with it.
    pub fn stopped(&self, status: &mut Progress, Stopped(stage, stop): &Stopped) {
        let ((reason, severity), cause) = (stage.explain(stop), stop.message());
        let condition = |type_| Condition::new(type_, false).reason(reason).severity(severity).message(cause);
        self.set(status, condition(stage.condition));
        if stage.condition == OBSERVING.condition {
            return;
        }
        let mut summary = condition(READY);
        if self.contract == Contract::V1Beta1 && !self.counted.is_empty() && severity != "Error" {
            let done = self.counted.iter().filter(|type_| status.conditions.is_true(type_)).count();
            summary = summary.message(format!("{done} of {} completed: {cause}", self.counted.len()));
        }
        self.set(status, summary);
    }

    /// Ends a pass.
    pub fn conclude(&self, status: &mut Progress, outcome: Outcome<Next>) -> Result<Next> {
        if !matches!(&outcome, Err(Stopped(stage, _)) if stage.condition == OBSERVING.condition) {
            status.conditions.remove(OBSERVING.condition);
        }
        outcome.or_else(|stopped| {
            self.stopped(status, &stopped);
            stopped.1.into_next()
        })
    }
}
