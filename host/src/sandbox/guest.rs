//! A compiled plugin, and the calls into it.

use std::sync::Arc;

use tracing::info;
use wasmtime::component::Component;
use wasmtime::{Store, UpdateDeadline, WasmBacktrace};

use super::bindings::{Plugin, PluginPre};
use super::fault::parse;
use super::instance::Instance;
use super::{Fault, Sandbox, World};
use crate::model::{Limits, Manifest, Outcome, Plan, Redactor, Request, parsed_weight};
use crate::telemetry::shorten;

/// The least that one call may carry out of a guest: a manifest holds whole CRDs.
const TRANSFER_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("it is a component of another world: it does not export capstan:plugin/controller@1")]
    OtherWorld,
    #[error("it does not fit this host's capstan:plugin and WASI 0.2: {0:#}")]
    Mismatch(wasmtime::Error),
}

pub struct Guest {
    sandbox: Arc<Sandbox>,
    linked: PluginPre<Instance>,
}

impl Guest {
    pub fn link(sandbox: Arc<Sandbox>, component: &Component) -> Result<Self, LinkError> {
        let shape = component.component_type();
        if !shape.exports(&sandbox.engine).any(|(name, _)| name.starts_with("capstan:plugin/controller@1.")) {
            return Err(LinkError::OtherWorld);
        }
        let linked = sandbox
            .linker
            .instantiate_pre(component)
            .and_then(PluginPre::new)
            .map_err(LinkError::Mismatch)?;
        Ok(Self { sandbox, linked })
    }

    /// The interfaces of the contract that it uses.
    pub fn imports(&self) -> Vec<String> {
        let shape = self.linked.instance_pre().component().component_type();
        let ours =
            shape.imports(&self.sandbox.engine).filter_map(|(name, _)| name.strip_prefix("capstan:plugin/"));
        let names = ours.map(|name| name.split_once('@').map_or(name, |(name, _version)| name));
        names.filter(|name| *name != "types").map(str::to_owned).collect()
    }

    /// The full names of all that it imports, and of all that it exports.
    pub fn interfaces(&self) -> [Vec<String>; 2] {
        let (shape, engine) = (self.linked.instance_pre().component().component_type(), &self.sandbox.engine);
        [
            shape.imports(engine).map(|(name, _)| name.to_owned()).collect(),
            shape.exports(engine).map(|(name, _)| name.to_owned()).collect(),
        ]
    }

    pub async fn describe(&self, limits: &Arc<Limits>) -> Result<Manifest, Fault> {
        let (manifest, _) = self.call(None, None, limits).await?;
        parse("manifest", &manifest)
    }

    pub async fn reconcile(
        &self,
        world: Arc<dyn World>,
        request: &Request<'_>,
        limits: &Arc<Limits>,
    ) -> Result<(Outcome, Plan), Fault> {
        let request = serde_json::to_vec(request)
            .map_err(|error| Fault::Trap { cause: error.to_string(), backtrace: None })?;
        let (outcome, plan) = self.call(Some(world), Some(request), limits).await?;
        Ok((parse("result", &outcome)?, plan))
    }

    /// Calls `reconcile` with the request, or `describe` if there is none.
    async fn call(
        &self,
        world: Option<Arc<dyn World>>,
        request: Option<Vec<u8>>,
        limits: &Arc<Limits>,
    ) -> Result<(Vec<u8>, Plan), Fault> {
        let mut store = self.new_store(world.clone(), limits);
        let cpu = store.data().cpu.clone();
        let call = async {
            let plugin: Plugin = self.linked.instantiate_async(&mut store).await?;
            match &request {
                Some(request) => plugin.capstan_plugin_controller().call_reconcile(&mut store, request).await,
                None => plugin.capstan_plugin_controller().call_describe(&mut store).await,
            }
        };
        let result =
            tokio::time::timeout(limits.wall_time, self.sandbox.processors.run(&cpu, limits.cpu_time, call))
                .await;

        let Instance { plan, output, used, .. } = store.into_data();
        crate::telemetry::pass::used(cpu.used(), used.memory);
        let output = output.contents();
        if used.log + output.len() as u64 > limits.log_size.as_u64() {
            return Err(Fault::size_limit("logSize", limits.log_size));
        }
        let no_secrets = Redactor::default();
        let redactor = world.as_ref().map_or(&no_secrets, |world| world.redactor());
        let output = if output.is_empty() {
            String::new()
        } else {
            redactor.scrub(String::from_utf8_lossy(&output).trim())
        };
        if !output.is_empty() {
            info!(target: "capstan::guest", text = output, "plugin output");
        }
        match result {
            Ok(Some(Ok(answer))) if parsed_weight(&answer) as u64 > limits.memory.as_u64() => {
                Err(Fault::size_limit("memory", limits.memory))
            }
            Ok(Some(Ok(answer))) => Ok((answer, plan)),
            Ok(Some(Err(error))) => Err(explain(error, &output)),
            Ok(None) => Err(Fault::limit("cpuTime", limits.cpu_time)),
            Err(_) => Err(Fault::limit("wallTime", limits.wall_time)),
        }
    }

    fn new_store(&self, world: Option<Arc<dyn World>>, limits: &Arc<Limits>) -> Store<Instance> {
        let mut store = Store::new(&self.sandbox.engine, Instance::new(world, limits.clone()));
        store.limiter(|instance| instance);
        store.set_hostcall_fuel(TRANSFER_BYTES.saturating_add(limits.plan_size.as_u64() as usize));
        store.set_epoch_deadline(1);
        // tokio's own yield lets the runtime look at its sockets and timers in between.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }
}

fn explain(error: wasmtime::Error, output: &str) -> Fault {
    let backtrace =
        error.downcast_ref::<WasmBacktrace>().map(|backtrace| shorten(&backtrace.to_string(), 8192));
    error.downcast::<Fault>().unwrap_or_else(|error| {
        let cause = error.root_cause().to_string();
        let cause = shorten(cause.strip_prefix("wasm trap: ").unwrap_or(&cause), 256);
        // A panic's message is the last thing that a guest prints.
        let last_words = &output[output.ceil_char_boundary(output.len().saturating_sub(512))..];
        let cause =
            if last_words.is_empty() { cause } else { format!("{cause}, after printing: {last_words}") };
        Fault::Trap { cause, backtrace }
    })
}
