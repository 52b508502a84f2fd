//! `http` and `ssh`, against servers that each test starts on loopback.

mod commands;
mod downloads;
mod grants;
mod http;
mod machine;
mod rollouts;
mod system;
mod tls;
mod web;

use std::ops::Deref;

use capstan_testbed::{HostBuilder, eventually, fixtures, sha256};
use serde_json::{Value, json};

use self::machine::Machine;
use self::web::Web;
use crate::host::stage::*;

const PLUGIN: &str = "scripted";
const YAML: &str = "scripted.yaml";
/// For calls that are not meant to time out, however busy the machine is.
const PATIENT_MS: u64 = 120_000;
/// What a careless `echo` or here-document would change.
const AWKWARD: &str = "a $HOME `id` $(id) \"double\" 'single' \\n \\c %s ü\t!\nEOF\n\n";

/// A [`Stage`] whose plugin may connect to loopback.
struct Site(Stage);

impl Deref for Site {
    type Target = Stage;
    fn deref(&self) -> &Stage {
        &self.0
    }
}

/// The Plugin file, with `more` in place of its usual members.
fn plugin_file(more: Value) -> String {
    let usual = json!({"grants": {"network": [{"hosts": ["127.0.0.1"]}]}, "limits": {"wallTime": "3m"}});
    document(with(usual, more))
}

impl Site {
    async fn new() -> Self {
        Self::with(json!({}), |host| host).await
    }

    async fn with(spec: Value, configure: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        Self(Stage::with(|host| configure(without_proxies(host).file(YAML, plugin_file(spec)))).await)
    }

    /// Takes the steps in one pass, and gives their answers.
    async fn take<const N: usize>(&self, steps: [Value; N]) -> [Value; N] {
        let name = format!("steps-{}", fastrand::u64(..));
        let answers = self.answers_to(&name, steps.as_slice().into()).await;
        std::array::from_fn(|index| answers[index].clone())
    }

    async fn ask(&self, step: Value) -> Value {
        let [answer] = self.take([step]).await;
        answer
    }

    /// Repeats a transfer's call, each time in a new pass, until it is done or fails.
    async fn finish(&self, step: Value) -> Value {
        eventually("the transfer to end", async || {
            Some(self.ask(step.clone()).await).filter(|answer| answer["ok"]["done"] != false)
        })
        .await
    }

    async fn secret(&self, name: &str, data: Value) -> Value {
        let secret = self.api.create(fixtures::secret(&self.namespace, name, data)).await;
        let seen = step("get", [metadata_of(self::secret(name))]);
        eventually("the host to see the Secret", async || self.ask(seen.clone()).await["ok"].is_object())
            .await;
        secret
    }

    async fn suspend(&self, suspend: bool) {
        self.host.put(YAML, plugin_file(json!({"suspend": suspend})));
        self.host
            .wait_for_status(PLUGIN, "the brake to move", |it| it["suspended"].is_null() != suspend)
            .await;
    }

    /// The notes of `capstan why` on a Script's passes.
    async fn why(&self, script: &str) -> Vec<Value> {
        let why = self.host.cli("why").arg(format!("script/{script}")).json(0).await;
        why["objects"][0]["passes"].as_array().unwrap().clone()
    }

    fn assert_not_logged(&self, secret: &str) {
        assert!(!format!("{:?}", self.host.logs()).contains(secret), "the log holds {secret}");
    }
}

fn without_proxies(host: HostBuilder) -> HostBuilder {
    let names = ["ALL_PROXY", "all_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];
    names.into_iter().fold(host, |host, name| host.env(name, ""))
}

/// A `send` step, with `more` members in its request.
fn send(method: &str, url: &str, more: Value) -> Value {
    step("send", [with(json!({"method": method, "url": url, "timeoutMs": PATIENT_MS}), more), Value::Null])
}

fn get(url: &str) -> Value {
    send("GET", url, json!({}))
}

fn run(machine: &Value, command: &str, more: Value) -> Value {
    let request = json!({"machine": machine, "command": command, "timeoutMs": PATIENT_MS});
    step("run", [with(request, more), Value::Null])
}

/// Gives a step its body, standard input or file content.
fn carrying(mut step: Value, content: Value) -> Value {
    step["args"][1] = content;
    step
}

fn text(value: &str) -> Value {
    json!({"text": value})
}

#[track_caller]
fn assert_fails(answer: &Value, code: &str, cause: &str) {
    let is_so = answer["code"] == code && answer["message"].as_str().is_some_and(|it| it.contains(cause));
    assert!(is_so, "expected {code} with {cause:?}, got {answer:#}");
}
