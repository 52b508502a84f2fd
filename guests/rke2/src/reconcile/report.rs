//! The config's status.
//!
//! `Ready`, `DataSecretAvailable` and `CertificatesAvailable` change as they do upstream, because
//! the core and users' alerts read them. What holds a config up goes in `Blocked`.

use capstan_capi::{
    BootstrapInitialization, ConditionWriter, Contract, DATA_SECRET_AVAILABLE, Halt, PAUSED, READY, Step,
    is_paused, refused_secret,
};
use capstan_sdk::{Condition, ConditionStatus, Context, Level, code};
use serde_json::json;

use super::{Scope, credentials};
use crate::api::{Rke2Config, Status};

const CERTIFICATES_AVAILABLE: &str = "CertificatesAvailable";
const BLOCKED: &str = "Blocked";

pub struct Report<'a> {
    config: &'a Rke2Config,
    status: Status,
    writer: ConditionWriter,
}

impl<'a> Report<'a> {
    pub fn new(cx: &Context, config: &'a Rke2Config) -> Self {
        // This version of the kind has only ever had this contract's shape.
        let writer = ConditionWriter::new(cx, Contract::V1Beta2, &config.metadata);
        Self { config, status: config.status.clone(), writer }
    }

    pub fn into_status(self) -> Status {
        self.status
    }

    pub fn is_created(&self) -> bool {
        self.status.is_created()
    }

    pub fn is_complete(&self) -> bool {
        self.is_created() && self.status.data_secret_name.is_some()
    }

    pub fn data_stored(&mut self, secret: &str) {
        self.status.data_secret_name = Some(secret.into());
        self.status.initialization = Some(BootstrapInitialization { data_secret_created: true });
        self.data_available();
        self.certificates_available();
    }

    pub fn data_unavailable(&mut self) {
        // `conclude` adds the cause.
        self.set(Condition::new(DATA_SECRET_AVAILABLE, false).reason("NotAvailable"));
    }

    pub fn certificates_available(&mut self) {
        self.set(Condition::new(CERTIFICATES_AVAILABLE, true).reason("Available"));
    }

    pub fn certificates_failed(&mut self, cause: &Halt) {
        self.set(cause.condition(CERTIFICATES_AVAILABLE).reason("InternalError"));
    }

    /// A finished config has no work to pause, so pausing a cluster need not write to each one.
    pub fn paused(&mut self) {
        if !self.is_created() {
            self.writer.set_paused(&mut self.status.conditions, true);
        }
    }

    /// Ends a pass that could not load the config's owner, control plane or Cluster. Those go
    /// before the config when a cluster is deleted, which is no news.
    pub fn without_scope(&mut self, cause: &Halt) {
        let metadata = &self.config.metadata;
        if !self.is_created() && !metadata.is_deleting() && !is_paused(None, metadata) {
            self.set(blocked(cause));
        }
    }

    /// Reports a Secret that could not be written, ahead of the next attempt.
    pub fn show_failed_write(&self, cx: &mut Context, scope: &Scope) {
        let Some(write) = refused_secret(cx) else { return };
        let cause = Halt::invalid("WriteFailed", write.to_string());
        let mut interim = Self { status: self.status.clone(), ..*self };
        if credentials::is_authority(scope, &write.name) {
            interim.certificates_failed(&cause);
        }
        interim.summarize(Some(&cause));
        cx.patch_status(self.config, json!({"conditions": interim.status.conditions})).optional();
    }

    /// Ends a pass that was not paused.
    pub fn conclude(&mut self, cx: &mut Context, outcome: &Step<()>) {
        let cause = outcome.as_ref().err();
        if let Some(fault @ Halt::Invalid { .. }) = cause {
            let (message, shown) = (fault.to_string(), self.status.conditions.get(BLOCKED));
            if shown.is_none_or(|shown| shown.message.as_ref() != Some(&message)) {
                cx.log(Level::Warn, "cannot make boot data", &[("cause", &message)]);
            }
        }
        if self.status.conditions.get(PAUSED).is_some() {
            self.writer.set_paused(&mut self.status.conditions, false);
        }
        self.summarize(cause);
        if matches!(cause, None | Some(Halt::Waiting { .. })) {
            self.status.observed_generation = self.config.metadata.generation;
        }
    }

    fn summarize(&mut self, cause: Option<&Halt>) {
        match cause {
            Some(cause) => self.set(blocked(cause)),
            None => self.status.conditions.remove(BLOCKED),
        }
        let message = cause.map(Halt::to_string).unwrap_or_default();
        if self.status_of(DATA_SECRET_AVAILABLE) == Some(ConditionStatus::False) {
            if self.is_created() {
                self.data_available();
            } else {
                self.set(
                    Condition::new(DATA_SECRET_AVAILABLE, false).reason("NotAvailable").message(&message),
                );
            }
        }

        let parts = [DATA_SECRET_AVAILABLE, CERTIFICATES_AVAILABLE].map(|type_| self.status_of(type_));
        let ready = if parts.contains(&Some(ConditionStatus::False)) {
            Condition::new(READY, false).reason("NotReady").message(message)
        } else if parts == [Some(ConditionStatus::True); 2] {
            Condition::new(READY, true).reason("Ready")
        } else {
            Condition::new(READY, ConditionStatus::Unknown).reason("ReadyUnknown").message(message)
        };
        // A finished config's summary is left as its last controller worded it.
        let is_settled = self.config.status.is_created()
            && self.status.observed_generation == self.config.metadata.generation
            && self.status_of(READY) == Some(ready.status);
        if !is_settled {
            self.set(ready);
        }
    }

    fn data_available(&mut self) {
        self.set(Condition::new(DATA_SECRET_AVAILABLE, true).reason("Available"));
    }

    fn status_of(&self, type_: &str) -> Option<ConditionStatus> {
        self.status.conditions.get(type_).map(|condition| condition.status)
    }

    fn set(&mut self, condition: Condition) {
        self.writer.set(&mut self.status.conditions, condition);
    }
}

fn blocked(cause: &Halt) -> Condition {
    let reason = match cause {
        Halt::Failed(error) if error.code() == code::DENIED => "AccessNotGranted",
        _ => cause.reason(),
    };
    Condition::new(BLOCKED, true).reason(reason).message(cause.to_string())
}
