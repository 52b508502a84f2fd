//! The etcdadm provider, end to end.

mod data;
mod lock;
mod race;
mod wake;

use capstan_testbed::fixtures::{self, ETCDADM, name};
use capstan_testbed::{Api, ControlPlane, Host, Proxy, eventually};
use serde_json::{Value, json};

/// A fresh namespace on the shared control plane, served by its own host through a proxy.
struct Site {
    api: &'static Api,
    namespace: String,
    host: Host,
    proxy: Proxy,
}

impl Site {
    async fn start() -> Self {
        let plane = ControlPlane::shared().await;
        let (api, proxy) = (plane.api(), Proxy::start(plane).await);
        let namespace = api.fresh_namespace().await;
        let host = Host::builder(plane).plugin("etcdadm").namespace(&namespace).through(&proxy).start().await;
        host.wait_for_controller("etcdadm").await;
        api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
        Self { api, namespace, host, proxy }
    }

    async fn cluster(&self, name: &str) -> Value {
        self.api.create(fixtures::cluster(&self.namespace, name)).await
    }

    async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.api.get("v1", kind, &self.namespace, name).await
    }

    /// The members for which the host has ever tried to store `init` data.
    fn would_be_founders(&self) -> Vec<String> {
        let requests = self.proxy.requests();
        let writes = requests.iter().filter(|request| request.body["data"]["value"].is_string());
        let mut members: Vec<_> = writes
            .filter(|write| is_init(&fixtures::secret_text(&write.body, "value")))
            .map(|write| write.body["metadata"]["name"].as_str().or(write.path.rsplit('/').next()))
            .map(|member| member.unwrap().to_owned())
            .collect();
        members.sort();
        members.dedup();
        members
    }
}

/// A Machine and the config that it owns. Both have the same name, and so has the data.
struct Member {
    machine: Value,
    config: Value,
}

impl Member {
    async fn add(api: &Api, cluster: &Value, name: &str) -> Self {
        Self::with_config(api, cluster, fixtures::etcdadm_config(cluster, name)).await
    }

    async fn with_config(api: &Api, cluster: &Value, config: Value) -> Self {
        let machine = api.create(fixtures::machine(cluster, &config)).await;
        Self { config: api.create(fixtures::owned_by(config, &machine)).await, machine }
    }

    fn name(&self) -> &str {
        name(&self.config)
    }

    async fn data(&self, api: &Api) -> Option<String> {
        let secret = api.get("v1", "Secret", fixtures::namespace(&self.config), self.name()).await?;
        Some(fixtures::secret_text(&secret, "value"))
    }

    async fn wait_for_data(&self, api: &Api) -> String {
        let what = format!("{} to be ready", self.name());
        eventually(what, async || is_ready(&api.refresh(&self.config).await)).await;
        self.data(api).await.expect("a ready config has data")
    }

    /// Waits until a condition says that the member waits for `cause`.
    async fn wait_until_blocked_by(&self, api: &Api, cause: &str) {
        eventually(format!("{} to say that it waits for {cause}", self.name()), async || {
            let config = api.refresh(&self.config).await;
            assert!(!is_ready(&config), "{} did not wait for {cause}", self.name());
            let mut conditions = config["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|condition| condition["message"].as_str().is_some_and(|text| text.contains(cause)))
        })
        .await;
    }
}

/// Gives the cluster's lock to a new Machine that has no config, and so never finishes.
async fn occupy_lock(api: &Api, cluster: &Value, holder: &str) -> (Value, Value) {
    let machine = api.create(fixtures::machine(cluster, &fixtures::etcdadm_config(cluster, holder))).await;
    let data = json!({"lock-information": json!({"machineName": holder}).to_string()});
    let lock =
        api.create(fixtures::config_map(fixtures::namespace(cluster), &lock_name(cluster), data)).await;
    (machine, lock)
}

async fn lock_holder(api: &Api, cluster: &Value) -> Option<String> {
    let lock = api.get("v1", "ConfigMap", fixtures::namespace(cluster), &lock_name(cluster)).await?;
    let information: Value =
        serde_json::from_str(lock["data"]["lock-information"].as_str().unwrap()).unwrap();
    Some(information["machineName"].as_str().unwrap().to_owned())
}

fn lock_name(cluster: &Value) -> String {
    format!("{}-etcd-lock", name(cluster))
}

fn is_ready(config: &Value) -> bool {
    config["status"]["ready"] == true
}

fn is_init(data: &str) -> bool {
    data.contains("etcdadm init")
}

fn is_join(data: &str) -> bool {
    data.contains("etcdadm join https://192.0.2.10:2379")
}

/// The content of a file that a cloud-config writes.
fn written_file(cloud_config: &str, path: &str) -> String {
    let document: Value = serde_saphyr::from_str(cloud_config).unwrap();
    let file = document["write_files"].as_array().unwrap().iter().find(|file| file["path"] == path);
    file.unwrap_or_else(|| panic!("the data has no {path}"))["content"].as_str().unwrap().to_owned()
}

/// Whether a cloud-config writes the certificate and key of the Secret `ca` into `folder`.
fn holds_ca(cloud_config: &str, folder: &str, ca: &Value) -> bool {
    ["crt", "key"].into_iter().all(|part| {
        let stored = fixtures::secret_text(ca, &format!("tls.{part}"));
        written_file(cloud_config, &format!("{folder}/ca.{part}")).trim_end() == stored.trim_end()
    })
}
