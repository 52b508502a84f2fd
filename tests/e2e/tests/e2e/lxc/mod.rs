//! The Incus/LXD provider: against a mock daemon, and in `system` against a real one.

mod crashes;
mod crds;
pub mod daemon;
mod login;
#[path = "../../../../../guests/lxc/tests/mock/mod.rs"]
pub mod mock;
mod node;
mod system;
mod wake;

use capstan_testbed::fixtures::{self, CLUSTER_LABEL, CORE, name, owned_by};
use capstan_testbed::{Api, ControlPlane, Host, HostBuilder, eventually};
use serde_json::{Value, json};

use self::daemon::MockDaemon;

pub const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1alpha2";

/// `lxc.yaml`, for a plugin that may reach loopback and nothing else.
pub fn plugin_file(settings: Value) -> String {
    let spec = json!({"grants": {"network": [{"hosts": ["127.0.0.1"]}]}, "settings": settings});
    json!({"apiVersion": "capstan.dev/v1alpha1", "kind": "ClusterPlugin", "metadata": {"name": "lxc"}, "spec": spec})
        .to_string()
}

/// A host with the plugin, and the Cluster `demo` in a namespace of its own.
struct Site {
    api: &'static Api,
    namespace: String,
    host: Host,
    cluster: Value,
}

impl Site {
    async fn start(identity: Value) -> Self {
        Self::with(identity, json!({"nodePatch": false}), |host| host).await
    }

    async fn with(identity: Value, settings: Value, adjust: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let plane = ControlPlane::shared().await;
        let api = plane.api();
        let namespace = api.fresh_namespace().await;
        let host = Host::builder(plane).plugin("lxc").file("lxc.yaml", plugin_file(settings));
        let host = adjust(host.namespace(&namespace)).start().await;
        host.wait_for_controller("lxc").await;
        for kind in ["LXCCluster", "LXCMachine", "LXCClusterTemplate", "LXCMachineTemplate"] {
            api.wait_until_served(INFRASTRUCTURE, kind).await;
        }
        api.create(fixtures::secret(&namespace, "login", identity)).await;
        let mut cluster = fixtures::cluster(&namespace, "demo");
        cluster["spec"]["infrastructureRef"] = reference("LXCCluster", "demo");
        let cluster = api.create(cluster).await;
        Self { api, namespace, host, cluster }
    }

    fn object(&self, kind: &str, name: &str, spec: Value) -> Value {
        fixtures::config(&self.cluster, INFRASTRUCTURE, kind, name, spec)
    }

    /// Its containers are unprivileged and get no node settings, as the real daemon of the tests needs.
    async fn lxc_cluster(&self, balancer: Value) -> Value {
        let has_instance = balancer.get("lxc").is_some();
        let mut spec = json!({
            "secretRef": {"name": "login"}, "loadBalancer": balancer,
            "unprivileged": true, "skipDefaultKubeadmProfile": true,
        });
        if !has_instance {
            spec["controlPlaneEndpoint"] = json!({"host": "10.77.0.250", "port": 6443});
        }
        self.api.create(owned_by(self.object("LXCCluster", "demo", spec), &self.cluster)).await
    }

    /// An LXCMachine, with its Machine and bootstrap data. Names that start with `cp` are the control plane's.
    async fn machine(&self, name: &str, spec: Value, data: &str) -> Value {
        self.api.create(fixtures::secret(&self.namespace, name, json!({"value": data}))).await;
        let mut labels = json!({CLUSTER_LABEL: "demo"});
        if name.starts_with("cp") {
            labels["cluster.x-k8s.io/control-plane"] = "".into();
        }
        let machine = json!({
            "apiVersion": CORE, "kind": "Machine", "metadata": {"namespace": self.namespace, "name": name, "labels": labels},
            "spec": {"clusterName": "demo", "bootstrap": {"dataSecretName": name}, "infrastructureRef": reference("LXCMachine", name)},
        });
        let machine = self.api.create(machine).await;
        self.api.create(owned_by(self.object("LXCMachine", name, spec), &machine)).await
    }

    /// A machine from an image that the daemon has, with nothing to run.
    async fn plain_machine(&self, name: &str) -> Value {
        self.machine(name, json!({"image": {"name": "busybox"}}), "#cloud-config\n{}\n").await
    }

    /// Waits until `Ready` has this reason, or is `True`, and gives the object.
    async fn expect(&self, object: &Value, state: &str) -> Value {
        self.await_ready(object, state, |ready| ready["reason"] == state || ready["status"] == state).await
    }

    /// Waits until `Ready` has this in its message.
    async fn expect_message(&self, object: &Value, part: &str) {
        self.await_ready(object, part, |ready| {
            ready["message"].as_str().is_some_and(|text| text.contains(part))
        })
        .await;
    }

    /// Prints what it sees on the way, which a failing test shows.
    async fn await_ready(&self, object: &Value, what: &str, is_met: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        eventually(format!("{} to say {what:?}", name(object)), async || {
            let object = self.api.refresh(object).await;
            let ready = fixtures::condition(&object, "Ready")?;
            if std::mem::replace(&mut last, ready.clone()) != *ready {
                eprintln!("{}: {ready}", name(&object));
            }
            is_met(ready).then_some(object)
        })
        .await
    }

    async fn is_gone(&self, object: &Value) -> bool {
        self.api
            .get(INFRASTRUCTURE, object["kind"].as_str().unwrap(), &self.namespace, name(object))
            .await
            .is_none()
    }

    /// Deletes an LXCMachine and then its Machine, as the core does.
    async fn remove(&self, machine: &Value) {
        self.api.delete(machine).await;
        eventually(format!("{} to go", name(machine)), async || self.is_gone(machine).await).await;
        self.api.delete(&self.api.get(CORE, "Machine", &self.namespace, name(machine)).await.unwrap()).await;
    }
}

fn reference(kind: &str, name: &str) -> Value {
    json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": kind, "name": name})
}
