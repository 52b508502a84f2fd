//! What a config's status and Events say.

use capstan_capi::{
    BootstrapInitialization, ConditionWriter, Contract, DATA_SECRET_AVAILABLE, Halt, READY, refused_secret,
};
use capstan_sdk::{Condition, Conditions, Context, Event};
use serde_json::json;

use crate::api::EtcdadmConfig;

pub struct Reporter {
    contract: Contract,
    writer: ConditionWriter,
}

impl Reporter {
    pub fn new(cx: &Context, contract: Contract, config: &EtcdadmConfig) -> Self {
        Self { contract, writer: ConditionWriter::new(cx, contract, &config.metadata) }
    }

    pub fn paused(&self, config: &mut EtcdadmConfig, is_paused: bool) {
        self.writer.set_paused(&mut config.status.conditions, is_paused);
    }

    pub fn ready(&self, config: &mut EtcdadmConfig) {
        let status = &mut config.status;
        status.ready = true;
        if self.contract != Contract::V1Beta1 {
            status.initialization = Some(BootstrapInitialization { data_secret_created: true });
        }
        for (type_, reason) in [(READY, "Ready"), (DATA_SECRET_AVAILABLE, "Available")] {
            let condition = Condition::new(type_, true).reason(reason).message("the boot data is stored");
            self.writer.set(&mut status.conditions, condition);
        }
    }

    pub fn halted(&self, cx: &mut Context, config: &mut EtcdadmConfig, halt: &Halt) {
        self.set_not_ready(&mut config.status.conditions, halt);
        if !matches!(halt, Halt::Waiting { .. }) {
            cx.event(config, Event::warning(halt.reason(), halt.to_string()));
        }
    }

    /// Reports a Secret that could not be written, ahead of the next attempt.
    pub fn failed_write(&self, cx: &mut Context, config: &EtcdadmConfig) {
        let Some(write) = refused_secret(cx) else { return };
        let halt = Halt::invalid("WriteFailed", write.to_string());
        let mut conditions = config.status.conditions.clone();
        self.set_not_ready(&mut conditions, &halt);
        cx.patch_status(config, json!({"conditions": conditions})).optional();
        cx.event(config, Event::warning(halt.reason(), halt.to_string()));
    }

    fn set_not_ready(&self, conditions: &mut Conditions, halt: &Halt) {
        for type_ in [READY, DATA_SECRET_AVAILABLE] {
            self.writer.set(conditions, halt.condition(type_));
        }
    }
}
