//! An API server on its own etcd, with no controllers.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tokio::task::spawn_blocking;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::assets::Assets;
use super::credentials::Credentials;
use super::etcd::Etcd;
use super::pace::{DEADLINE, Pace};
use super::process::{Process, Scratch, free_port};

pub const LOG: &str = "kube-apiserver.log";

/// All that outlasts one run of the API server. Drop that first.
pub struct Plane {
    pub etcd: Etcd,
    pub scratch: Scratch,
    pub credentials: Credentials,
    pub port: u16,
    program: PathBuf,
    flags: Vec<String>,
}

impl Plane {
    /// Gives the API server too, once it is ready. `prepare` writes files and names more flags.
    pub async fn start(
        assets: &Assets,
        prepare: fn(&Scratch) -> Result<Vec<String>>,
    ) -> Result<(Self, Process)> {
        let launch = async || {
            let scratch = Scratch::new()?;
            let etcd = Etcd::start(&assets.etcd, &scratch).await?;
            let port = free_port()?;
            let (credentials, flags) = (Credentials::generate(&scratch, port)?, prepare(&scratch)?);
            let plane = Self { etcd, scratch, credentials, port, program: assets.api_server.clone(), flags };
            let api_server = plane.run_api_server().await?;
            Ok((plane, api_server))
        };
        let mut retries = 3;
        loop {
            match launch().await {
                Err(error) if retries > 0 && lost_a_race(&error) => retries -= 1,
                outcome => return outcome,
            }
        }
    }

    /// Waits until it is ready.
    pub async fn run_api_server(&self) -> Result<Process> {
        let mut process = self.scratch.spawn_logged(&mut self.api_server_command(), LOG)?;
        let mut pace = Pace::new();
        while let Err(error) = self.check_ready().await {
            let log = || self.scratch.log_tail(LOG);
            if let Some(status) = process.exit_status() {
                bail!("kube-apiserver ended ({status}):\n{}", log());
            }
            ensure!(pace.next().await, "kube-apiserver was not ready in {DEADLINE:?}: {error:#}\n{}", log());
        }
        Ok(process)
    }

    async fn check_ready(&self) -> Result<()> {
        let Credentials { endpoint, admin_token, .. } = &self.credentials;
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_der(&endpoint.ca_der).to_owned()]))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = ureq::Agent::config_builder().proxy(None).tls_config(tls.build());
        let agent = config.timeout_global(Some(DEADLINE)).build().new_agent();
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            let request = agent.get(format!("{}{path}", endpoint.url));
            let request = request.header("authorization", format!("Bearer {admin_token}"));
            spawn_blocking(|| request.call()).await??;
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
            .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--client-ca-file=ca.crt"])
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            .args(["--service-account-key-file=sa.pub", "--service-account-signing-key-file=sa.key"])
            .arg("--service-account-issuer=https://kubernetes.default.svc")
            // No controller makes the default ServiceAccounts here.
            .arg("--disable-admission-plugins=ServiceAccount")
            // Streaming lists need progress notifications, which etcd 3.4.16 does not send.
            .arg("--feature-gates=WatchList=false")
            .args(&self.flags);
        command
    }
}

/// Another process took the port, or was forked while a new download was still open for writing.
fn lost_a_race(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}").to_lowercase();
    text.contains("address already in use") || text.contains("text file busy")
}
