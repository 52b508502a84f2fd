//! A single-member etcd.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::pace::{DEADLINE, Pace};
use super::process::{Process, Scratch, free_port};

pub const LOG: &str = "etcd.log";

pub struct Etcd {
    pub url: String,
    pub process: Process,
}

impl Etcd {
    pub async fn start(program: &Path, scratch: &Scratch) -> Result<Self> {
        let url = format!("http://127.0.0.1:{}", free_port()?);
        let name = format!("capstan-{:016x}", fastrand::u64(..));
        let mut command = Command::new(program);
        command
            .env_clear()
            .args(["--name", &name, "--data-dir", &name, "--unsafe-no-fsync"])
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", "http://127.0.0.1:0"])
            // A lone member still waits out one election.
            .args(["--heartbeat-interval", "20", "--election-timeout", "200"]);
        let mut etcd = Self { process: scratch.spawn_logged(&mut command, LOG)?, url };

        let mut pace = Pace::new();
        loop {
            if let Some(status) = etcd.process.exit_status() {
                bail!("etcd ended ({status}):\n{}", scratch.log_tail(LOG));
            }
            // The name shows that the port was not lost to another etcd.
            let members = call(&etcd.url, "cluster/member/list", json!({})).await;
            if members.is_ok_and(|reply| reply["members"][0]["name"] == name) {
                return Ok(etcd);
            }
            ensure!(pace.next().await, "etcd was not ready in {DEADLINE:?}:\n{}", scratch.log_tail(LOG));
        }
    }
}

/// Calls etcd's JSON gateway.
pub async fn call(url: &str, method: &str, body: Value) -> Result<Value> {
    let url = format!("{url}/v3/{method}");
    tokio::task::spawn_blocking(move || {
        let agent =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(DEADLINE)).build().new_agent();
        Ok(serde_json::from_reader(agent.post(url).send(body.to_string())?.into_body().into_reader())?)
    })
    .await?
}
