//! The KubeKey provider, end to end. Outside `system` it has no network grant, and a login that
//! names a missing Secret, so it calls no host.

mod crds;
mod race;
mod system;
mod wake;

use capstan_testbed::fixtures::{self, CORE, name};
use capstan_testbed::{Api, ControlPlane, Host, HostBuilder, Proxy, eventually};
use serde_json::{Value, json};

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const API: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const KINDS: [&str; 5] = ["KKCluster", "KKClusterTemplate", "KKMachine", "KKMachineTemplate", "KKInstance"];

/// The Cluster `demo` in a fresh namespace, served by its own host through a proxy. The tests play
/// Cluster API's core.
struct Site {
    api: &'static Api,
    namespace: String,
    cluster: Value,
    host: Host,
    proxy: Proxy,
}

impl Site {
    async fn start() -> Self {
        let proxy = Proxy::start(ControlPlane::shared().await).await;
        Self::with(proxy, without_timers(), |host| host).await
    }

    async fn with(proxy: Proxy, spec: Value, adjust: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let plane = ControlPlane::shared().await;
        let api = plane.api();
        let namespace = api.fresh_namespace().await;
        let file = json!({"apiVersion": "capstan.dev/v1alpha1", "kind": "ClusterPlugin", "spec": spec});
        let builder = Host::builder(plane).plugin("kubekey").file("kubekey.yaml", file.to_string());
        let host = adjust(builder.namespace(&namespace).through(&proxy)).start().await;
        host.wait_for_controller("kubekey").await;
        for kind in KINDS {
            api.wait_until_served(API, kind).await;
        }
        let mut cluster = fixtures::cluster(&namespace, "demo");
        cluster["spec"]["infrastructureRef"] =
            json!({"apiGroup": GROUP, "kind": "KKCluster", "name": "demo"});
        Self { api, cluster: api.create(cluster).await, namespace, host, proxy }
    }

    fn object(&self, kind: &str, name: &str, spec: Value) -> Value {
        fixtures::config(&self.cluster, API, kind, name, spec)
    }

    async fn add_kk_cluster(&self, spec: Value) -> Value {
        self.api.create(fixtures::owned_by(self.object("KKCluster", "demo", spec), &self.cluster)).await
    }

    /// A Machine and its KKMachine, which is returned. Its boot data is the Secret of the same name.
    async fn add_machine(&self, name: &str, version: &str, spec: Value) -> Value {
        let machine_spec = json!({
            "clusterName": "demo",
            "version": version,
            "bootstrap": {"dataSecretName": name},
            "infrastructureRef": {"apiGroup": GROUP, "kind": "KKMachine", "name": name},
        });
        let mut machine = fixtures::config(&self.cluster, CORE, "Machine", name, machine_spec);
        if spec["roles"][0] == "control-plane" {
            machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = "".into();
        }
        let machine = self.api.create(machine).await;
        self.api.create(fixtures::owned_by(self.object("KKMachine", name, spec), &machine)).await
    }

    async fn add_worker(&self, name: &str) -> Value {
        self.add_machine(name, "v1.34.3", json!({"roles": ["worker"]})).await
    }

    async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.api.get(API, kind, &self.namespace, name).await
    }

    async fn list(&self, kind: &str) -> Vec<Value> {
        self.api.list(API, kind, &self.namespace).await
    }

    /// Waits until a condition, as `STATUS REASON MESSAGE`, holds all these texts.
    async fn wait_for(&self, kind: &str, name: &str, type_: &str, texts: &[&str]) -> Value {
        let mut last = String::new();
        eventually(format!("{type_} of {kind} {name} to say {texts:?}"), async || {
            let object = self.get(kind, name).await?;
            let condition = fixtures::condition(&object, type_)?;
            let said = ["status", "reason", "message"]
                .map(|it| condition[it].as_str().unwrap_or_default())
                .join(" ");
            if said != last {
                println!("{kind} {name}, {type_}: {said}");
                last = said;
            }
            texts.iter().all(|text| last.contains(text)).then_some(object)
        })
        .await
    }

    async fn wait_until_gone(&self, kind: &str, name: &str) {
        eventually(format!("{kind} {name} to go"), async || self.get(kind, name).await.is_none()).await;
    }
}

/// A plugin's spec with which none of its timers fires within a test.
fn without_timers() -> Value {
    json!({"settings": {"waitIntervalSeconds": 3600}})
}

/// A KKCluster's spec with the hosts `h0`, `h1` and so on, at addresses for documentation.
fn inventory(size: usize) -> Value {
    let host = |index| json!({"name": format!("h{index}"), "address": format!("192.0.2.{index}")});
    json!({
        "controlPlaneLoadBalancer": {"host": "192.0.2.200"},
        "nodes": {"auth": {"secret": "missing"}, "instances": (0..size).map(host).collect::<Value>()},
    })
}
