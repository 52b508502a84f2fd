//! What conditions say, and when a pass that has stopped runs again.

use capstan_capi::{ConditionWriter, Contract, Halt, InfraInitialization, READY};
use capstan_sdk::{
    Condition, Conditions, Context, Event, FailedWrite, Next, Object, Resource, Result, Timestamp, code,
};
use serde_json::json;

use crate::settings::Settings;
use crate::stop::Stop;

/// A condition, and the reasons that upstream gives it.
#[derive(Clone, Copy)]
pub struct Aspect {
    pub type_: &'static str,
    pub busy: &'static str,
    pub failed: &'static str,
    pub severity: &'static str,
}

impl Aspect {
    pub const fn new(type_: &'static str, failed: &'static str, severity: &'static str) -> Self {
        Self { type_, busy: "InProgress", failed, severity }
    }

    pub fn failure(&self, message: impl Into<String>) -> Condition {
        unmet(self.type_, self.failed, self.severity, message)
    }
}

pub fn unmet(type_: &str, reason: &str, severity: &str, message: impl Into<String>) -> Condition {
    Condition::new(type_, false).reason(reason).severity(severity).message(message)
}

/// Why a condition of another object is not true, if it says.
pub fn cause<'a>(conditions: &'a Conditions, type_: &str) -> Option<&'a str> {
    let message = conditions.get(type_).filter(|_| !conditions.is_true(type_))?.message.as_deref();
    message.filter(|message| !message.is_empty())
}

pub struct Reporter {
    contract: Contract,
    writer: ConditionWriter,
    now: Timestamp,
    pub settings: Settings,
}

impl Reporter {
    pub fn new<T: Resource>(cx: &mut Context, object: &T) -> Result<Self> {
        let contract = Contract::installed::<T>(cx)?;
        let writer = ConditionWriter::new(cx, contract, object.metadata());
        Ok(Self { contract, writer, now: cx.now(), settings: cx.settings()? })
    }

    pub fn set(&self, conditions: &mut Conditions, condition: Condition) {
        self.writer.set(conditions, condition);
    }

    pub fn met(&self, conditions: &mut Conditions, type_: &str) {
        self.set(conditions, Condition::new(type_, true).reason(type_));
    }

    pub fn paused(&self, conditions: &mut Conditions, is_paused: bool) {
        self.writer.set_paused(conditions, is_paused);
    }

    /// Makes `Ready` say what this condition says.
    pub fn summarise(&self, conditions: &mut Conditions, type_: &str) {
        match conditions.get(type_).cloned() {
            _ if conditions.is_true(type_) => self.met(conditions, READY),
            Some(mut summary) => {
                summary.type_ = READY.into();
                self.set(conditions, summary);
            }
            None => {}
        }
    }

    pub fn initialization(&self) -> Option<InfraInitialization> {
        (self.contract != Contract::V1Beta1).then_some(InfraInitialization { provisioned: true })
    }

    /// For how many seconds a condition has not been true.
    pub fn seconds_unmet(&self, conditions: &Conditions, type_: &str) -> u64 {
        let since = conditions.get(type_).filter(|_| !conditions.is_true(type_));
        let since = since.and_then(|condition| condition.last_transition_time).unwrap_or(self.now);
        u64::try_from(self.now.as_second() - since.as_second()).unwrap_or_default()
    }

    /// Gives the cause in the aspect's condition, and returns the pass's result.
    pub fn stopped(&self, conditions: &mut Conditions, aspect: Aspect, stop: Stop) -> Result<Next> {
        // A failure stays in view while it is retried.
        let has_failed =
            conditions.get(aspect.type_).is_some_and(|it| it.reason.as_deref() == Some(aspect.failed));
        let busy = |message| (!has_failed).then(|| unmet(aspect.type_, aspect.busy, "Info", message));
        let timeout = self.settings.timeout().as_secs();
        let [poll, retry] = [self.settings.interval(), self.settings.retry_delay()].map(Next::After);

        let (condition, next) = match stop {
            Stop::Recorded => (None, Ok(Next::Done)),
            Stop::Halt(halt) => (Some(halt.condition(aspect.type_)), halt.into_next()),
            Stop::Sending(files) if !has_failed && self.seconds_unmet(conditions, aspect.type_) > timeout => {
                (Some(aspect.failure(format!("{files} did not reach the host within {timeout} s"))), Ok(poll))
            }
            Stop::Sending(files) => (busy(format!("sending {files}")), Ok(poll)),
            Stop::Busy(message) => (busy(message), Ok(poll)),
            Stop::Failed(message) => (Some(aspect.failure(message)), Ok(retry)),
            Stop::Final(message) => (Some(aspect.failure(message)), Ok(Next::Done)),
            Stop::Blocked { reason, message } => {
                (Some(unmet(aspect.type_, reason, "Warning", message)), Ok(retry))
            }
        };
        if let Some(condition) = condition {
            self.set(conditions, condition);
        }
        next
    }

    /// Reports a refused write ahead of the next attempt, which may stop the plan before its status.
    pub fn refusal(
        &self,
        cx: &mut Context,
        object: &impl Object,
        conditions: &Conditions,
        failure: Condition,
    ) {
        let mut conditions = conditions.clone();
        self.set(&mut conditions, failure);
        cx.patch_status(object, json!({"conditions": conditions})).optional();
    }
}

/// The write that stopped the last plan, unless it only lost a race.
pub fn refused_write(cx: &Context) -> Option<FailedWrite> {
    cx.failed_write()
        .filter(|write| ![code::CONFLICT, code::ALREADY_EXISTS].contains(&write.error.code()))
        .cloned()
}

/// Raises a Warning Event for a failure, and hands it on.
pub fn warn(cx: &mut Context, object: &impl Object, reason: &str, stop: Stop) -> Stop {
    match &stop {
        Stop::Failed(message) => cx.event(object, Event::warning(reason, message)),
        Stop::Halt(halt) if !matches!(halt, Halt::Waiting { .. }) => {
            cx.event(object, Event::warning(reason, halt.to_string()));
        }
        _ => {}
    }
    stop
}
