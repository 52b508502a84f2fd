//! Changing versions under a running host, and the commands that explain it.
//!
//! Versions of the scripted guest differ in one word, their variant. A test starts on `a`, and
//! gives a Script steps that only another variant takes.

mod brake;
mod canary;
mod continuity;
mod definitions;
mod diff;
mod drop_in;
mod explain;
mod members;
mod mishaps;
mod replay;
mod rollback;
mod shadow;
mod soak;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use capstan_testbed::fixtures::{self, name};
use capstan_testbed::{ControlPlane, Host, HostBuilder, LogLine, Proxy, Request, Wasm, eventually};
use serde_json::{Value, json};

use crate::host::stage::*;

const PLUGIN: &str = "scripted";
const WASM: &str = "scripted.wasm";
const YAML: &str = "scripted.yaml";
/// The ConfigMap that every probe reads.
const TICK: &str = "tick";

async fn variant(name: &str) -> Wasm {
    Wasm::built(PLUGIN).patched("variant:a       ", &format!("variant:{name:8}")).compiled().await
}

/// A step that other variants skip.
fn only(variant: &str, step: Value) -> Value {
    with(step, json!({"only": variant}))
}

fn echo(value: &str) -> Value {
    step("echo", [json!(value)])
}

fn trap(message: &str) -> Value {
    step("panic", [json!(message)])
}

fn mentions(text: &Value, part: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(part))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

/// The one entry of `findings` that is about an object.
fn finding<'a>(report: &'a Value, object: &str) -> &'a Value {
    let mut findings = items(&report["findings"]).iter();
    findings.find(|it| mentions(&it["object"], object)).unwrap_or_else(|| panic!("no {object} in {report:#}"))
}

/// A [`Stage`] on which variant `a` serves.
struct Fleet {
    stage: Stage,
    a: Wasm,
}

impl Deref for Fleet {
    type Target = Stage;
    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Stage {
        &mut self.stage
    }
}

impl Fleet {
    async fn new() -> Self {
        Self::with_spec(json!({})).await
    }

    async fn with_spec(spec: Value) -> Self {
        Self::on(ControlPlane::shared().await, |host| host.file(YAML, document(spec))).await
    }

    /// In the modes `shadow` and `canary`, even a first version must be promoted.
    async fn with_rollout(rollout: Value) -> Self {
        let promote = json!({"promote": Wasm::built(PLUGIN).digest()});
        Self::with_spec(json!({"rollout": with(rollout, promote)})).await
    }

    async fn on(plane: &ControlPlane, configure: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let stage = Stage::on(plane, |host, namespace| configure(host.namespace(namespace))).await;
        stage.config_map(TICK, json!({})).await;
        let fleet = Self { stage, a: Wasm::built(PLUGIN) };
        fleet.wait_for("serving", &fleet.a).await;
        fleet
    }

    /// A host on which nothing need serve yet.
    async fn bare(configure: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let plane = ControlPlane::shared().await;
        let (api, proxy) = (plane.api().clone(), lagging_proxy(plane).await);
        let namespace = api.fresh_namespace().await;
        let host = configure(Host::builder(plane).namespace(&namespace).through(&proxy)).start().await;
        Self { stage: Stage { host, proxy, api, namespace }, a: Wasm::built(PLUGIN) }
    }

    fn configure(&self, spec: Value) {
        self.host.put(YAML, document(spec));
    }

    /// Replaces the plugin's file with a variant.
    async fn offer(&self, name: &str) -> Wasm {
        let version = variant(name).await;
        self.host.put(WASM, version.bytes());
        version
    }

    /// Offers a variant, and gives it with the status once its rollout has reached `state`.
    async fn roll_out(&self, name: &str, state: &str) -> (Wasm, Value) {
        let version = self.offer(name).await;
        let status = self.wait_for(state, &version).await;
        (version, status)
    }

    async fn status(&self) -> Value {
        self.host.status(PLUGIN).await
    }

    async fn wait_for(&self, state: &str, version: &Wasm) -> Value {
        self.host.wait_for_state(PLUGIN, state, version).await
    }

    async fn wait_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.host.wait_for_status(PLUGIN, what, holds).await
    }

    /// Suspends the plugin, and then puts `spec` in force. After that the host has read the folder
    /// twice.
    async fn suspend_and_resume(&self, spec: Value) {
        let before = self.status().await["suspended"].clone();
        self.configure(with(spec.clone(), json!({"suspend": true})));
        self.wait_until("the suspension", |status| {
            !status["suspended"].is_null() && status["suspended"] != before
        })
        .await;
        self.configure(spec);
        self.wait_until("its end", |status| status["suspended"].is_null()).await;
    }

    /// A Script that reports which variant ran it at each [`Self::census`], after taking `steps`.
    fn probe(&self, name: &str, labels: Value, steps: &[Value]) -> Value {
        let report = [step("get", [config_map(TICK)]), echo("$variant")];
        let spec = json!({"probe": true, "steps": ([&report, steps].concat())});
        let mut script = self.object("Script", name, spec);
        script["metadata"]["labels"] = labels;
        script
    }

    /// Wakes every probe, and gives the variant that then ran each.
    async fn census(&self) -> BTreeMap<String, String> {
        let tick = fastrand::u64(..).to_string();
        let map = fixtures::config_map(&self.namespace, TICK, json!({}));
        self.api.patch(&map, json!({"data": {"tick": tick}})).await;
        eventually("every probe to report", async || {
            let scripts = self.api.list(TEST_API, "Script", &self.namespace).await;
            let probes = scripts.iter().filter(|script| script["spec"]["probe"] == true);
            let report = |probe: &Value| {
                let answers = answers_in(&probe["status"]);
                let variant = answers[1].as_str().filter(|_| answers[0]["ok"]["data"]["tick"] == tick)?;
                Some((name(probe).to_owned(), variant.to_owned()))
            };
            probes.map(report).collect::<Option<_>>()
        })
        .await
    }

    /// The variant that a new object gets.
    async fn live_variant(&self) -> Value {
        let name = format!("newcomer-{}", fastrand::u64(..));
        self.answers_to(&name, json!([echo("$variant")])).await[0].take()
    }

    /// The host's writes in the namespace.
    fn writes(&self) -> Vec<Request> {
        let mut requests = self.proxy.requests();
        requests.retain(|request| request.is_write() && request.path.contains("/namespaces/"));
        requests
    }

    fn logged(&self, message: &str) -> Vec<LogLine> {
        let mut lines = self.host.logs();
        lines.retain(|line| line.message() == message);
        lines
    }

    fn finished_passes(&self, object: &str) -> Vec<LogLine> {
        let mut lines = self.logged("pass finished");
        lines.retain(|line| line.field("object") == object);
        lines
    }

    async fn wait_for_passes(&self, object: &str, count: usize) {
        let what = format!("pass {count} of {object}");
        eventually(what, async || self.host.passes(&self.namespace, object) >= count).await;
    }
}
