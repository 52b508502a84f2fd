//! Cluster API's own core manager and CRDs, taken from the environment.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::ControlPlane;
use crate::artifacts::from_env;
use crate::process::{Process, Scratch, free_port};
use crate::wait::{DEADLINE, Pace};

const LOG: &str = "manager.log";

pub struct RealCore {
    manager: PathBuf,
    crds: PathBuf,
}

impl RealCore {
    pub fn from_env() -> Result<Option<Self>> {
        match (from_env("CAPSTAN_CORE_MANAGER"), from_env("CAPSTAN_CORE_CRDS")) {
            (Some(manager), Some(crds)) => Ok(Some(Self { manager, crds })),
            (None, None) => Ok(None),
            _ => bail!("set both CAPSTAN_CORE_MANAGER and CAPSTAN_CORE_CRDS, or neither"),
        }
    }

    /// One CRD from each YAML file in the folder.
    pub fn crds(&self) -> Result<Vec<Value>> {
        let mut crds = Vec::new();
        for entry in fs::read_dir(&self.crds).with_context(|| format!("reading {}", self.crds.display()))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "yaml") {
                crds.push(read_crd(&path).with_context(|| format!("reading {}", path.display()))?);
            }
        }
        ensure!(!crds.is_empty(), "{} has no .yaml files", self.crds.display());
        Ok(crds)
    }

    pub async fn start(&self, plane: &ControlPlane, namespace: &str) -> Result<Manager> {
        let scratch = Scratch::new()?;
        let credentials = &plane.local.credentials;
        let kubeconfig =
            scratch.write("kubeconfig", credentials.endpoint.kubeconfig(&credentials.admin_token))?;
        let webhook_port = free_port()?;
        let mut command = Command::new(&self.manager);
        command
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .args(["--namespace", namespace, "--health-addr=0", "--diagnostics-address=0"])
            // No webhook is registered, but the manager does not start without serving them.
            .args(["--webhook-port", &webhook_port.to_string(), "--webhook-cert-dir"])
            .arg(plane.local.scratch.path());
        let mut process = scratch.spawn_logged(&mut command, LOG)?;

        let mut pace = Pace::new();
        loop {
            if let Some(status) = process.exit_status() {
                bail!("the core manager ended ({status}):\n{}", scratch.log_tail(LOG));
            }
            if TcpStream::connect((Ipv4Addr::LOCALHOST, webhook_port)).is_ok() {
                return Ok(Manager { _process: process, scratch });
            }
            ensure!(
                pace.next().await,
                "the core manager was not up in {DEADLINE:?}:\n{}",
                scratch.log_tail(LOG)
            );
        }
    }
}

/// Keeps only the stored version, since the others need the conversion webhook.
fn read_crd(path: &Path) -> Result<Value> {
    let mut crd: Value = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
    let versions = crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut).context("not a CRD")?;
    versions.retain(|version| version["storage"] == true);
    crd["spec"]["conversion"] = json!({"strategy": "None"});
    Ok(crd)
}

pub struct Manager {
    _process: Process,
    scratch: Scratch,
}

impl Drop for Manager {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the core manager's log ----\n{}", self.scratch.log_tail(LOG));
        }
    }
}
