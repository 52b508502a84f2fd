//! A real etcd and kube-apiserver on loopback.

mod credentials;
mod etcd;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::credentials::{Credentials, HOST_USER};
use self::etcd::Etcd;
use crate::api::{Api, expect};
use crate::assets::Assets;
use crate::process::{Process, Scratch, free_port};
use crate::wait::{DEADLINE, Pace};
use crate::{background, cluster_api};

const LOG: &str = "kube-apiserver.log";

/// A control plane with the Cluster, Machine and MachinePool CRDs, and no controllers.
///
/// It is killed and removed when dropped, and when this process ends in any way.
pub struct ControlPlane {
    api_server: Mutex<Option<Process>>,
    etcd: Etcd,
    pub(crate) scratch: Scratch,
    pub(crate) credentials: Credentials,
    program: PathBuf,
    port: u16,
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
        let assets = background::run_blocking(Assets::find).await?;
        let mut retries = 3;
        let plane = loop {
            match Self::launch(&assets).await {
                Err(error) if retries > 0 && lost_a_race(&error) => retries -= 1,
                outcome => break outcome?,
            }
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

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&self) {
        self.assert_private("stop_api_server");
        self.api_server.lock().unwrap().take().expect("the API server is stopped already");
    }

    /// Starts the API server again on the same port, and waits until it is ready.
    pub async fn start_api_server(&self) {
        assert!(self.api_server.lock().unwrap().is_none(), "the API server is running already");
        expect(self.run_api_server().await);
    }

    /// Gives a stopped API server an empty etcd, as restoring a very old backup would.
    pub async fn replace_etcd(&mut self) {
        assert!(self.api_server.lock().unwrap().is_none(), "stop the API server first");
        self.etcd = expect(Etcd::start(&expect(Assets::find()).etcd, &self.scratch).await);
    }

    /// Discards etcd's history. The API server's own watch cache lasts until it is restarted.
    pub async fn compact_etcd(&self) {
        self.assert_private("compact_etcd");
        expect(self.etcd.compact().await.context("compacting etcd"));
    }

    /// How many requests, watches aside, the API server has had from hosts, by its audit log.
    pub fn request_count(&self) -> usize {
        self.assert_private("request_count");
        let log = fs::read_to_string(self.scratch.path().join("audit.log")).expect("reading the audit log");
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["verb"] != "watch").count()
    }

    fn assert_private(&self, method: &str) {
        assert!(!self.shared, "{method} needs ControlPlane::start(); on the shared one, use a Proxy");
    }

    async fn launch(assets: &Assets) -> Result<Self> {
        let scratch = Scratch::new()?;
        let etcd = Etcd::start(&assets.etcd, &scratch).await?;
        let port = free_port()?;
        let credentials = Credentials::generate(&scratch, port)?;
        scratch.write("audit-policy.json", audit_policy().to_string())?;
        let plane = Self {
            api_server: Mutex::default(),
            etcd,
            kubeconfig: scratch
                .write("kubeconfig", credentials.endpoint.kubeconfig(&credentials.host_token))?,
            api: Api::new(&credentials.endpoint, &credentials.admin_token)?,
            scratch,
            credentials,
            program: assets.api_server.clone(),
            port,
            shared: false,
        };
        plane.run_api_server().await?;
        Ok(plane)
    }

    async fn run_api_server(&self) -> Result<()> {
        let mut process = self.scratch.spawn_logged(&mut self.api_server_command(), LOG)?;
        let mut pace = Pace::new();
        while let Err(error) = self.check_ready().await {
            let log = || self.scratch.log_tail(LOG);
            if let Some(status) = process.exit_status() {
                bail!("kube-apiserver ended ({status}):\n{}", log());
            }
            ensure!(pace.next().await, "kube-apiserver was not ready in {DEADLINE:?}: {error:#}\n{}", log());
        }
        *self.api_server.lock().unwrap() = Some(process);
        Ok(())
    }

    async fn check_ready(&self) -> Result<()> {
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            self.api.request(Method::GET, path, None).await?;
        }
        Ok(())
    }

    fn api_server_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .args(["--etcd-servers", &self.etcd.url, "--secure-port", &self.port.to_string()])
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"])
            .args(["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"])
            .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"])
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            .args(["--service-account-key-file=sa.pub", "--service-account-signing-key-file=sa.key"])
            .arg("--service-account-issuer=https://kubernetes.default.svc")
            .args(["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log"])
            // No controller makes the default ServiceAccounts here.
            .arg("--disable-admission-plugins=ServiceAccount")
            // Streaming lists need progress notifications, which etcd 3.4.16 does not send.
            .arg("--feature-gates=WatchList=false");
        command
    }
}

/// Records each of a host's requests once, before it is served.
fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
        "rules": [{"level": "Metadata", "users": [HOST_USER]}],
    })
}

/// Another process took the port, or was forked while a new download was still open for writing.
fn lost_a_race(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}").to_lowercase();
    text.contains("address already in use") || text.contains("text file busy")
}
