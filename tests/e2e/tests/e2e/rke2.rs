//! The RKE2 provider, end to end.

mod crds;
mod data;
mod flow;
mod init;
mod wake;

use capstan_testbed::fixtures::{self, condition, name};
use capstan_testbed::{Api, ControlPlane, Host, HostBuilder, Proxy, eventually};
use serde_json::{Value, json};

const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io/v1beta2";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1beta2";
const CONFIG_YAML: &str = "/etc/rancher/rke2/config.yaml";
const VERSION: &str = "v1.33.4+rke2r1";

/// A fresh namespace on the shared control plane, served by its own host through a proxy.
struct Site {
    api: &'static Api,
    namespace: String,
    host: Host,
    proxy: Proxy,
}

impl Site {
    async fn start() -> Self {
        Self::start_with(|host, namespace| host.namespace(namespace)).await
    }

    async fn start_with(configure: impl FnOnce(HostBuilder, &str) -> HostBuilder) -> Self {
        let plane = ControlPlane::shared().await;
        let (api, proxy) = (plane.api(), Proxy::start(plane).await);
        api.install_crd(provider_crd(CONTROL_PLANE, "RKE2ControlPlane")).await;
        let namespace = api.fresh_namespace().await;
        let host = configure(Host::builder(plane).plugin("rke2").through(&proxy), &namespace).start().await;
        host.wait_for_controller("rke2").await;
        api.wait_until_served(BOOTSTRAP, "RKE2Config").await;
        api.wait_until_served(BOOTSTRAP, "RKE2ConfigTemplate").await;
        Self { api, namespace, host, proxy }
    }

    /// A cluster whose infrastructure is ready, and that has no server yet.
    async fn cluster(&self, name: &str) -> Cluster {
        self.cluster_with_infrastructure(name, true).await
    }

    async fn cluster_with_infrastructure(&self, name: &str, provisioned: bool) -> Cluster {
        let mut cluster = fixtures::cluster(&self.namespace, name);
        cluster["status"]["initialization"]["infrastructureProvisioned"] = provisioned.into();
        cluster["spec"]["controlPlaneRef"] =
            json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "RKE2ControlPlane", "name": name});
        let object = self.api.create(cluster).await;
        let control_plane = fixtures::config(&object, CONTROL_PLANE, "RKE2ControlPlane", name, json!({}));
        Cluster { api: self.api, control_plane: self.api.create(control_plane).await, object }
    }

    /// A cluster that nodes can join.
    async fn running_cluster(&self, name: &str) -> Cluster {
        let cluster = self.cluster(name).await;
        cluster.open_for_joins().await;
        cluster
    }

    async fn secret(&self, name: &str, data: Value) -> Value {
        self.api.create(fixtures::secret(&self.namespace, name, data)).await
    }

    async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.api.get("v1", kind, &self.namespace, name).await
    }

    /// The host's requests, watches aside, after the first `skip`, with paths from the namespace on.
    fn requests_since(&self, skip: usize) -> Vec<String> {
        let prefix = format!("/namespaces/{}/", self.namespace);
        let requests = self.proxy.requests().into_iter().filter(|request| !request.is_watch()).skip(skip);
        requests
            .map(|request| format!("{} {}", request.method, request.path.rsplit(&prefix).next().unwrap()))
            .collect()
    }
}

struct Cluster {
    api: &'static Api,
    object: Value,
    control_plane: Value,
}

impl Cluster {
    /// Leaves behind what a first server would have.
    async fn open_for_joins(&self) {
        let (namespace, token) = (fixtures::namespace(&self.object), format!("{}-token", name(&self.object)));
        self.api.create(fixtures::secret(namespace, &token, json!({"value": "the-token"}))).await;
        self.mark_initialized().await;
        self.set_server("192.0.2.10").await;
    }

    async fn mark_initialized(&self) {
        let conditions = [fixtures::true_condition("ControlPlaneInitialized")];
        self.api.patch_status(&self.object, json!({"conditions": conditions})).await;
    }

    async fn set_server(&self, address: &str) {
        self.api.patch_status(&self.control_plane, json!({"availableServerIPs": [address]})).await;
    }

    fn config(&self, name: &str, spec: Value) -> Value {
        fixtures::config(&self.object, BOOTSTRAP, "RKE2Config", name, spec)
    }

    fn worker_machine(&self, config: &Value) -> Value {
        let mut machine = fixtures::machine(&self.object, config);
        machine["spec"]["version"] = VERSION.into();
        machine
    }

    fn server_machine(&self, config: &Value) -> Value {
        fixtures::owned_by(self.worker_machine(config), &self.control_plane)
    }

    fn pool(&self, config: &Value) -> Value {
        let mut pool = fixtures::machine_pool(&self.object, config);
        pool["spec"]["template"]["spec"]["version"] = VERSION.into();
        pool
    }

    /// Creates the owner that `owner_for` makes, and then a config that it owns.
    async fn add(&self, name: &str, spec: Value, owner_for: impl FnOnce(&Self, &Value) -> Value) -> Node {
        let config = self.config(name, spec);
        let owner = self.api.create(owner_for(self, &config)).await;
        Node { api: self.api, config: self.api.create(fixtures::owned_by(config, &owner)).await, owner }
    }

    async fn server(&self, name: &str) -> Node {
        self.add(name, json!({}), Self::server_machine).await
    }

    async fn worker(&self, name: &str) -> Node {
        self.add(name, json!({}), Self::worker_machine).await
    }
}

/// A config and its Machine or MachinePool. Both have the same name, and so has the data.
struct Node {
    api: &'static Api,
    owner: Value,
    config: Value,
}

impl Node {
    async fn data(&self) -> Data {
        let what = format!("{} to be ready", name(&self.config));
        let is_ready =
            |config: Value| condition(&config, "Ready").is_some_and(|ready| ready["status"] == "True");
        eventually(what, async || is_ready(self.api.refresh(&self.config).await)).await;
        Data::read(self.api, fixtures::namespace(&self.config), name(&self.config)).await
    }

    /// Waits until the config is blocked for this reason, and gives the message.
    async fn blocked(&self, reason: &str) -> String {
        eventually(format!("{} to say {reason}", name(&self.config)), async || {
            let config = self.api.refresh(&self.config).await;
            assert!(config["status"]["dataSecretName"].is_null(), "{} did not wait", name(&config));
            let blocked = condition(&config, "Blocked").filter(|blocked| blocked["reason"] == reason)?;
            Some(blocked["message"].as_str()?.to_owned())
        })
        .await
    }
}

/// A parsed cloud-config.
struct Data(Value);

impl Data {
    async fn read(api: &Api, namespace: &str, name: &str) -> Self {
        let secret = api.get("v1", "Secret", namespace, name).await.expect("a ready config has data");
        Self(serde_saphyr::from_str(&fixtures::secret_text(&secret, "value")).unwrap())
    }

    fn file(&self, path: &str) -> &str {
        let file = self.0["write_files"].as_array().unwrap().iter().find(|file| file["path"] == path);
        file.unwrap_or_else(|| panic!("the data has no {path}"))["content"].as_str().unwrap()
    }

    fn setting(&self, key: &str) -> Value {
        serde_saphyr::from_str::<Value>(self.file(CONFIG_YAML)).unwrap()[key].take()
    }

    fn runs(&self, text: &str) -> bool {
        self.0["runcmd"].as_array().unwrap().iter().any(|command| command.as_str().unwrap().contains(text))
    }
}

/// A stand-in for another provider's CRD.
fn provider_crd(api_version: &str, kind: &str) -> Value {
    let mut crd = fixtures::open_crd(api_version, kind);
    crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta2": "v1beta2"});
    crd
}

/// A spec whose file `/etc/late` comes from the key `text` of the Secret `late`.
fn needs_secret(namespace: &str) -> Value {
    let source = json!({"secret": {"namespace": namespace, "name": "late", "key": "text"}});
    json!({"files": [{"path": "/etc/late", "contentFrom": source}]})
}
