//! A real etcd and kube-apiserver on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::api::{Api, expect};
use crate::artifacts::from_env;
use crate::local::assets::Assets;
use crate::local::credentials::HOST_USER;
use crate::local::etcd::{self, Etcd};
use crate::local::plane::Plane;
use crate::process::{Process, Scratch};
use crate::{background, cluster_api};

/// A control plane with the Cluster, Machine and MachinePool CRDs, and no controllers.
///
/// It is killed and removed when dropped, and when this process ends in any way.
pub struct ControlPlane {
    api_server: Mutex<Option<Process>>,
    pub(crate) local: Plane,
    kubeconfig: PathBuf,
    api: Api,
    shared: bool,
}

impl ControlPlane {
    /// A control plane for one test: to stop it, or to change what is cluster-wide.
    pub async fn start() -> Self {
        expect(Self::try_start().await)
    }

    /// The one control plane of this process, for tests that stay in a fresh namespace.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Result<ControlPlane>> = OnceCell::const_new();
        let start = async || Ok(Self { shared: true, ..Self::try_start().await? });
        SHARED.get_or_init(start).await.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn try_start() -> Result<Self> {
        let assets = background::run_blocking(find_assets).await?;
        let (local, api_server) = Plane::start(&assets, audit_flags).await?;
        let (endpoint, credentials) = (&local.credentials.endpoint, &local.credentials);
        let plane = Self {
            api_server: Mutex::new(Some(api_server)),
            kubeconfig: local.scratch.write("kubeconfig", endpoint.kubeconfig(&credentials.host_token))?,
            api: Api::new(endpoint, &credentials.admin_token)?,
            local,
            shared: false,
        };
        cluster_api::install_crds(&plane.api).await.context("installing Cluster API's CRDs")?;
        Ok(plane)
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// A kubeconfig with every right, for a host.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn port(&self) -> u16 {
        self.local.port
    }

    /// The certificate and the key, in PEM, of the CA that signs the API server's and its clients' certificates.
    pub fn authority(&self) -> (String, String) {
        let read = |name| fs::read_to_string(self.local.scratch.path().join(name)).expect("reading the CA");
        (read("ca.crt"), read("ca.key"))
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&self) {
        self.assert_private("stop_api_server");
        self.api_server.lock().unwrap().take().expect("the API server is stopped already");
    }

    /// Starts the API server again on the same port, and waits until it is ready.
    pub async fn start_api_server(&self) {
        assert!(self.api_server.lock().unwrap().is_none(), "the API server is running already");
        let process = expect(self.local.run_api_server().await);
        *self.api_server.lock().unwrap() = Some(process);
    }

    /// Gives a stopped API server an empty etcd, as restoring a very old backup would.
    pub async fn replace_etcd(&mut self) {
        assert!(self.api_server.lock().unwrap().is_none(), "stop the API server first");
        self.local.etcd = expect(Etcd::start(&etcd_program(), &self.local.scratch).await);
    }

    /// Discards etcd's history. The API server's own watch cache lasts until it is restarted.
    pub async fn compact_etcd(&self) {
        self.assert_private("compact_etcd");
        // A write first, since compacting the same revision twice is an error. The key is "/".
        let url = &self.local.etcd.url;
        let written = expect(etcd::call(url, "kv/put", json!({"key": "Lw=="})).await);
        let compaction = json!({"revision": written["header"]["revision"], "physical": true});
        expect(etcd::call(url, "kv/compaction", compaction).await.context("compacting etcd"));
    }

    /// How many requests, watches aside, the API server has had from hosts, by its audit log.
    pub fn request_count(&self) -> usize {
        self.assert_private("request_count");
        self.audit_events(HOST_USER).iter().filter(|event| event["verb"] != "watch").count()
    }

    /// The status and `VERB URI` of each request that was answered for this ServiceAccount, by the audit log.
    pub fn answers_to(&self, namespace: &str, account: &str) -> Vec<(u64, String)> {
        let answer = |event: &Value| {
            let request = format!("{} {}", event["verb"].as_str()?, event["requestURI"].as_str()?);
            Some((event["responseStatus"]["code"].as_u64()?, request))
        };
        let events = self.audit_events(&format!("system:serviceaccount:{namespace}:{account}"));
        events.iter().filter_map(answer).collect()
    }

    fn audit_events(&self, user: &str) -> Vec<Value> {
        let log =
            fs::read_to_string(self.local.scratch.path().join("audit.log")).expect("reading the audit log");
        let lines = log.lines().filter(|line| line.contains(user));
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["user"]["username"] == user).collect()
    }

    fn assert_private(&self, method: &str) {
        assert!(!self.shared, "{method} needs ControlPlane::start(); on the shared one, use a Proxy");
    }
}

fn find_assets() -> Result<Assets> {
    Assets::find(from_env("KUBEBUILDER_ASSETS"))
}

/// The etcd that control planes run.
pub fn etcd_program() -> PathBuf {
    expect(find_assets()).etcd
}

/// Records each request once: a host's before it is served, and a ServiceAccount's with its answer.
fn audit_flags(scratch: &Scratch) -> Result<Vec<String>> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["ResponseStarted", "Panic"],
        "rules": [
            {"level": "Metadata", "users": [HOST_USER], "omitStages": ["ResponseComplete"]},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]},
        ],
    });
    scratch.write("audit-policy.json", policy.to_string())?;
    Ok(vec!["--audit-policy-file=audit-policy.json".into(), "--audit-log-path=audit.log".into()])
}
