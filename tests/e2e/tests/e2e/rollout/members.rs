//! An etcd cluster that the real etcdadm plugin has begun to serve.

use capstan_testbed::fixtures::ETCDADM;
use capstan_testbed::{Api, StandIn};

use super::*;

pub const FOUNDER: &str = "founder";

/// A version of etcdadm that renders one command differently.
pub async fn etcdadm_that_masks_the_kubelet() -> Wasm {
    Wasm::built("etcdadm").patched("systemctl stop kubelet", "systemctl mask kubelet").compiled().await
}

pub struct Members {
    pub host: Host,
    pub proxy: Proxy,
    pub api: Api,
    pub namespace: String,
    cluster: Value,
}

impl Members {
    /// Returns when [`FOUNDER`] has its data and others may join.
    pub async fn found(plane: &ControlPlane, spec: Value) -> Self {
        let (api, proxy) = (plane.api().clone(), Proxy::start(plane).await);
        let namespace = api.fresh_namespace().await;
        let host = Host::builder(plane).plugin("etcdadm").file("etcdadm.yaml", document(spec));
        let host = host.namespace(&namespace).through(&proxy).start().await;
        host.wait_for_controller("etcdadm").await;
        api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
        let cluster = api.create(fixtures::cluster(&namespace, "demo")).await;
        let members = Self { host, proxy, api, namespace, cluster };
        members.wait_until_ready(&members.add(FOUNDER).await).await;
        StandIn::mark_etcd_initialized(&members.api, &members.cluster).await.unwrap();
        members
    }

    /// Makes a Machine and the config that it owns, and gives the config.
    pub async fn add(&self, name: &str) -> Value {
        let config = fixtures::etcdadm_config(&self.cluster, name);
        let machine = self.api.create(fixtures::machine(&self.cluster, &config)).await;
        self.api.create(fixtures::owned_by(config, &machine)).await
    }

    pub async fn wait_until_ready(&self, config: &Value) {
        let what = format!("{} to be ready", name(config));
        eventually(what, async || self.api.refresh(config).await["status"]["ready"] == true).await;
    }

    pub async fn secret(&self, name: &str) -> Value {
        self.api.get("v1", "Secret", &self.namespace, name).await.unwrap()
    }

    /// Parts of the CA's key, as text and as stored, that no output may hold.
    pub async fn key_fragments(&self) -> [String; 2] {
        let ca = self.secret("demo-managed-etcd").await;
        let line = fixtures::secret_text(&ca, "tls.key").lines().nth(2).unwrap().to_owned();
        [line, ca["data"]["tls.key"].as_str().unwrap()[100..160].to_owned()]
    }
}
