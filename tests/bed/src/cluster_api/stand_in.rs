//! A stand-in for the Cluster API core: only what a bootstrap provider waits for.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::Method;
use serde_json::{Value, json};

use crate::api::{Api, text, tolerate};
use crate::background::Task;
use crate::fixtures::{CLUSTER_LABEL, CORE, condition, controller_reference, name, secret, true_condition};

const ETCD_INITIALIZED: &str = "ManagedEtcdInitialized";

/// Until dropped, it makes each Machine or MachinePool in a namespace the owner of its bootstrap
/// config, and copies the config's `dataSecretName` back.
pub struct StandIn {
    last_error: Arc<Mutex<Option<anyhow::Error>>>,
    _task: Task,
}

impl StandIn {
    /// The address that the first etcd member is said to have.
    pub const ETCD_ADDRESS: &str = "192.0.2.10";

    pub fn start(api: &Api, namespace: &str) -> Self {
        Self::spawn(Round { api: api.clone(), namespace: namespace.to_owned(), managed_etcd: false })
    }

    /// Also does what EKS Anywhere's fork of the core adds: once an etcd member has its data, it
    /// calls [`Self::mark_etcd_initialized`].
    pub fn with_managed_etcd(api: &Api, namespace: &str) -> Self {
        Self::spawn(Round { api: api.clone(), namespace: namespace.to_owned(), managed_etcd: true })
    }

    /// Writes the Secret `CLUSTER-etcd-init`, and then sets the condition `ManagedEtcdInitialized`.
    pub async fn mark_etcd_initialized(api: &Api, cluster: &Value) -> Result<()> {
        let address = json!({"address": Self::ETCD_ADDRESS});
        let init =
            secret(crate::fixtures::namespace(cluster), &format!("{}-etcd-init", name(cluster)), address);
        tolerate(409, api.try_create(init).await)?;
        let mut conditions = cluster["status"]["conditions"].as_array().cloned().unwrap_or_default();
        conditions.retain(|condition| condition["type"] != ETCD_INITIALIZED);
        conditions.push(true_condition(ETCD_INITIALIZED));
        api.try_patch_status(cluster, json!({"conditions": conditions})).await.map(drop)
    }

    fn spawn(round: Round) -> Self {
        let last_error = Arc::new(Mutex::new(None));
        let slot = last_error.clone();
        let task = Task::spawn(async move {
            loop {
                let started = Instant::now();
                // Conflicts, missing CRDs and a stopped server all pass: the next round tries again.
                *slot.lock().unwrap() = round.run().await.err();
                tokio::time::sleep(
                    started.elapsed().clamp(Duration::from_millis(100), Duration::from_secs(1)),
                )
                .await;
            }
        });
        Self { last_error, _task: task }
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if let (true, Some(error)) = (std::thread::panicking(), &*self.last_error.lock().unwrap()) {
            eprintln!("the stand-in core's last round failed: {error:#}");
        }
    }
}

struct Round {
    api: Api,
    namespace: String,
    managed_etcd: bool,
}

/// The configs listed so far in a round, by API group and kind.
type Configs = HashMap<(String, String), Vec<Value>>;

impl Round {
    /// One object's failure does not hold up the others.
    async fn run(&self) -> Result<()> {
        let mut outcome = Ok(());
        let mut configs = Configs::new();
        let mut with_etcd_data = BTreeSet::new();
        for kind in ["Machine", "MachinePool"] {
            for owner in self.api.try_list(CORE, kind, &self.namespace).await? {
                let spec = machine_spec(&owner);
                let bootstrap = &spec["bootstrap"];
                if bootstrap["dataSecretName"].is_null() && bootstrap["configRef"].is_object() {
                    outcome = outcome.and(self.bootstrap(&owner, &mut configs).await);
                } else if self.managed_etcd && bootstrap["configRef"]["kind"] == "EtcdadmConfig" {
                    with_etcd_data.insert(text(spec, "clusterName")?.to_owned());
                }
            }
        }
        if !with_etcd_data.is_empty() {
            for cluster in self.api.try_list(CORE, "Cluster", &self.namespace).await? {
                let marked = condition(&cluster, ETCD_INITIALIZED).is_some_and(|it| it["status"] == "True");
                if !marked && with_etcd_data.contains(name(&cluster)) {
                    outcome = outcome.and(StandIn::mark_etcd_initialized(&self.api, &cluster).await);
                }
            }
        }
        outcome
    }

    async fn bootstrap(&self, owner: &Value, configs: &mut Configs) -> Result<()> {
        let spec = machine_spec(owner);
        let reference = &spec["bootstrap"]["configRef"];
        let key = (text(reference, "apiGroup")?.to_owned(), text(reference, "kind")?.to_owned());
        if !configs.contains_key(&key) {
            configs.insert(key.clone(), self.list_configs(&key.0, &key.1).await?);
        }
        let Some(config) = configs[&key].iter().find(|config| reference["name"] == name(config)) else {
            return Ok(());
        };

        let mut owners = config["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        if !owners.iter().any(|existing| existing["uid"] == owner["metadata"]["uid"]) {
            owners.retain(|existing| existing["controller"] != true);
            owners.push(controller_reference(owner));
            let metadata = json!({"ownerReferences": owners, "labels": {CLUSTER_LABEL: spec["clusterName"]}});
            return self.api.try_patch(config, json!({"metadata": metadata})).await.map(drop);
        }

        let status = &config["status"];
        let done = status["initialization"]["dataSecretCreated"] == true || status["ready"] == true;
        if done && status["dataSecretName"].is_string() {
            let mut patch = json!({"spec": {"bootstrap": {"dataSecretName": status["dataSecretName"]}}});
            if owner["kind"] == "MachinePool" {
                patch = json!({"spec": {"template": patch}});
            }
            self.api.try_patch(owner, patch).await?;
        }
        Ok(())
    }

    /// A reference has no version, so this takes the newest of the group that has the kind.
    async fn list_configs(&self, group: &str, kind: &str) -> Result<Vec<Value>> {
        let served = self.api.request(Method::GET, &format!("/apis/{group}"), None).await?;
        let mut outcome = None;
        for version in served["versions"].as_array().into_iter().flatten() {
            let listed = self.api.try_list(text(version, "groupVersion")?, kind, &self.namespace).await;
            if outcome.insert(listed).is_ok() {
                break;
            }
        }
        outcome.with_context(|| format!("{group} has no versions"))?
    }
}

fn machine_spec(owner: &Value) -> &Value {
    owner.pointer("/spec/template/spec").unwrap_or(&owner["spec"])
}
