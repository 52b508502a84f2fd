//! A host with the scripted guest, behind a proxy and in a namespace of its own.

use std::time::Duration;

use capstan_testbed::fixtures::{self, name};
use capstan_testbed::{Api, ControlPlane, Host, HostBuilder, Proxy, Request, eventually};
use serde_json::{Value, json};

pub const TEST_API: &str = "test.capstan.dev/v1";

pub struct Stage {
    pub host: Host,
    pub proxy: Proxy,
    pub api: Api,
    pub namespace: String,
}

impl Stage {
    pub async fn new() -> Self {
        Self::with(|host| host).await
    }

    pub async fn with(configure: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        Self::on(ControlPlane::shared().await, |host, namespace| configure(host.namespace(namespace))).await
    }

    pub async fn on(plane: &ControlPlane, configure: impl FnOnce(HostBuilder, &str) -> HostBuilder) -> Self {
        let (api, proxy) = (plane.api().clone(), lagging_proxy(plane).await);
        let namespace = api.fresh_namespace().await;
        let host =
            configure(Host::builder(plane).plugin("scripted").through(&proxy), &namespace).start().await;
        host.wait_for_controller("scripted").await;
        api.wait_until_served(TEST_API, "Note").await;
        Self { host, proxy, api, namespace }
    }

    pub fn object(&self, kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": TEST_API, "kind": kind, "metadata": {"namespace": self.namespace, "name": name}, "spec": spec})
    }

    /// A Script that takes its steps in every pass.
    pub async fn script(&self, name: &str, steps: Value) -> Value {
        self.api.create(self.object("Script", name, json!({"steps": steps}))).await
    }

    /// Runs the steps in one pass, and gives the Script's status. The cache may lack what was just written.
    pub async fn run_once(&self, name: &str, steps: Value) -> Value {
        let script =
            self.api.create(self.object("Script", name, json!({"once": true, "steps": steps}))).await;
        eventually(format!("{name} to report"), async || {
            self.api.refresh(&script).await.get("status").cloned()
        })
        .await
    }

    /// Runs steps whose writes must succeed, and gives their answers.
    pub async fn answers_to(&self, name: &str, steps: Value) -> Value {
        let status = self.run_once(name, steps).await;
        assert_eq!(status["failedWrite"], Value::Null);
        answers_in(&status)
    }

    /// Waits until part of a Script's answers has a value.
    pub async fn expect(&self, script: &Value, pointer: &str, value: Value) {
        eventually(format!("{pointer} of {} to be {value}", name(script)), async || {
            answers_in(&self.api.refresh(script).await["status"]).pointer(pointer) == Some(&value)
        })
        .await;
    }

    /// Waits for a number of passes, and for the pass that a later change causes. Whatever was
    /// due before then has run, so the count is final.
    pub async fn assert_passes(&self, script: &Value, count: usize) {
        let passes = || self.host.passes(&self.namespace, name(script));
        eventually(format!("pass {count} of {}", name(script)), async || passes() >= count).await;
        self.settle().await;
        assert_eq!(passes(), count, "passes of {}", name(script));
    }

    /// Sends a change through the watches of Scripts and ConfigMaps, and waits for its passes.
    pub async fn settle(&self) {
        let name = format!("barrier-{}", fastrand::u64(..));
        let barrier = self.script(&name, json!([step("get", [metadata_of(config_map(&name))])])).await;
        self.config_map(&name, json!({})).await;
        self.expect(&barrier, "/0/ok/metadata/name", json!(name)).await;
    }

    pub async fn config_map(&self, name: &str, data: Value) -> Value {
        self.api.create(fixtures::config_map(&self.namespace, name, data)).await
    }

    pub async fn stored_map(&self, name: &str) -> Option<Value> {
        self.api.get("v1", "ConfigMap", &self.namespace, name).await
    }

    /// The host's requests with this method whose path ends so, watches aside.
    pub fn requests(&self, method: &str, path_end: &str) -> Vec<Request> {
        let mut requests = self.proxy.requests();
        requests.retain(|request| {
            request.method == method && request.path.ends_with(path_end) && !request.is_watch()
        });
        requests
    }

    pub async fn events_about(&self, name: &str) -> Vec<Value> {
        let mut events = self.api.list("v1", "Event", &self.namespace).await;
        events.retain(|event| event["involvedObject"]["name"] == name);
        events
    }
}

/// Watches keep no order among themselves. Here a Script overtakes what was written just before it, so a
/// test that counts on that order fails every time, and not only on a busy machine.
pub async fn lagging_proxy(plane: &ControlPlane) -> Proxy {
    let proxy = Proxy::start(plane).await;
    proxy.delay_events(Duration::from_millis(150), |watch| !watch.path.ends_with("/scripts"));
    proxy
}

pub fn answers_in(status: &Value) -> Value {
    status["answers"].as_str().map_or(Value::Null, |answers| serde_json::from_str(answers).unwrap())
}

pub fn step<const N: usize>(call: &str, args: [Value; N]) -> Value {
    json!({"call": call, "args": args.as_slice()})
}

/// `base` with more members.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A target, or the query for one object.
pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name})
}

pub fn secret(name: &str) -> Value {
    with(config_map(name), json!({"kind": "Secret"}))
}

pub fn note(name: &str) -> Value {
    json!({"apiVersion": TEST_API, "kind": "Note", "name": name})
}

/// A lock that a Note holds.
pub fn lock(holder: &str) -> Value {
    json!({"name": "lock", "field": "noteName", "holder": note(holder)})
}

pub fn metadata_of(query: Value) -> Value {
    with(query, json!({"fields": []}))
}

pub fn new_config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"made": "yes"}}})
}

/// The content of `NAME.yaml`.
pub fn document(spec: Value) -> String {
    json!({"apiVersion": "capstan.dev/v1alpha1", "kind": "ClusterPlugin", "spec": spec}).to_string()
}
