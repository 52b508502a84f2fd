//! A stand-in for the Cluster API core, the infrastructure provider and the kubelets.
//!
//! The shared API server also plays the workload cluster, behind an endpoint that opens with etcd.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use capstan_testbed::Api;
use capstan_testbed::fixtures::{CORE, condition, controller_reference, name};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use super::stand_in::{Fleet, Node};
use super::{BOOTSTRAP, INFRASTRUCTURE};

/// How the infrastructure describes its machines.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// The first Machine lists the virtual IP, ahead of its own addresses, and goes on listing it.
    pub lists_virtual_ip: bool,
    /// Talos calls each node something that its Machine does not list.
    pub has_odd_hostnames: bool,
}

pub struct Core {
    pub api: Api,
    pub namespace: String,
    pub fleet: Arc<Fleet>,
    pub quirks: Quirks,
}

/// The port of a relay to the API server that lets nobody in before etcd runs.
pub async fn open_endpoint(fleet: Arc<Fleet>, api_port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            if !fleet.voters().is_empty() {
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(("127.0.0.1", api_port)).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        }
    });
    port
}

impl Core {
    /// Runs until the test's runtime ends. What fails, as on a conflict, is tried again.
    pub async fn run(self) {
        loop {
            for machine in self.api.try_list(CORE, "Machine", &self.namespace).await.unwrap_or_default() {
                let _ = match machine["metadata"].get("deletionTimestamp") {
                    Some(_) => self.terminate(&machine).await,
                    None => self.provision(&machine).await,
                };
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn provision(&self, machine: &Value) -> Result<()> {
        if machine["metadata"]["finalizers"].is_null() {
            for part in self.parts(machine) {
                self.api
                    .try_patch(
                        &part,
                        json!({"metadata": {"ownerReferences": [controller_reference(machine)]}}),
                    )
                    .await?;
            }
            self.api
                .try_patch(machine, json!({"metadata": {"finalizers": ["machine.cluster.x-k8s.io"]}}))
                .await?;
        }
        let node = self.fleet.node(name(machine)).unwrap_or_else(|| {
            let prefix = if self.quirks.has_odd_hostnames { "talos-" } else { "" };
            self.fleet.boot(name(machine), [prefix, name(machine)].concat())
        });
        if machine["status"]["addresses"].is_null() {
            self.api.try_patch_status(machine, json!({"addresses": self.addresses(&node)})).await?;
        }
        self.fleet.join(&node).await?;
        if node.is_voter() && machine["status"]["nodeRef"].is_null() {
            let mut object = node_of(machine);
            object["metadata"]["labels"] = json!({"node-role.kubernetes.io/control-plane": ""});
            object["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            if self.api.try_get("v1", "Node", "", name(machine)).await?.is_none() {
                self.api.try_create(object).await?;
            }
            self.api.try_patch_status(machine, json!({"nodeRef": {"name": name(machine)}})).await?;
        }
        Ok(())
    }

    async fn terminate(&self, machine: &Value) -> Result<()> {
        let mut annotations = machine["metadata"]["annotations"].as_object().into_iter().flatten();
        if annotations.any(|(key, _)| key.starts_with("pre-terminate.delete.hook.machine.cluster.x-k8s.io")) {
            if condition(machine, "Deleting").is_none() {
                add_conditions(&self.api, machine, &[("Deleting", "True", "WaitingForPreTerminateHook")])
                    .await?;
            }
            return Ok(());
        }
        self.fleet.node(name(machine)).inspect(|node| node.power_off());
        for part in self.parts(machine).into_iter().chain([node_of(machine)]) {
            let [api_version, kind] = ["apiVersion", "kind"].map(|member| part[member].as_str().unwrap());
            if let Some(found) = self.api.try_get(api_version, kind, &self.namespace, name(&part)).await? {
                self.api.delete(&found).await;
            }
        }
        self.api.try_patch(machine, json!({"metadata": {"finalizers": null}})).await.map(drop)
    }

    fn addresses(&self, node: &Node) -> Vec<Value> {
        let address = |type_: &str, address: String| json!({"type": type_, "address": address});
        let is_first = self.fleet.voters().is_empty();
        let virtual_ip = (self.quirks.lists_virtual_ip && is_first).then(|| self.fleet.virtual_ip());
        (virtual_ip.into_iter().chain([node.address]).map(|ip| address("InternalIP", ip.to_string())))
            .chain([address("ExternalIP", self.fleet.external_address(node).to_string())])
            .chain([address("Hostname", node.machine.clone())])
            .collect()
    }

    fn parts(&self, machine: &Value) -> [Value; 2] {
        let spec = &machine["spec"];
        [(BOOTSTRAP, &spec["bootstrap"]["configRef"]), (INFRASTRUCTURE, &spec["infrastructureRef"])].map(|(api_version, it)| {
            json!({"apiVersion": api_version, "kind": it["kind"], "metadata": {"namespace": self.namespace, "name": it["name"]}})
        })
    }
}

fn node_of(machine: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name(machine)}})
}

/// Adds conditions, each a type, a status and a reason, unless the Machine has changed since it was read.
pub async fn add_conditions(api: &Api, machine: &Value, new: &[(&str, &str, &str)]) -> Result<()> {
    let mut conditions = machine["status"]["conditions"].as_array().cloned().unwrap_or_default();
    conditions.extend(new.iter().map(|(type_, status, reason)| {
        json!({"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
    }));
    let metadata = &machine["metadata"];
    let namespace = metadata["namespace"].as_str().unwrap();
    let path = format!("/apis/{CORE}/namespaces/{namespace}/machines/{}/status", name(machine));
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": {"conditions": conditions}});
    api.request(http::Method::PATCH, &path, Some(&patch)).await.map(drop)
}
