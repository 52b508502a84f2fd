//! A single-member etcd.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::background;
use crate::process::{Process, Scratch, free_port};
use crate::wait::{DEADLINE, Pace};

const LOG: &str = "etcd.log";

pub struct Etcd {
    pub url: String,
    _process: Process,
}

impl Etcd {
    pub async fn start(program: &Path, scratch: &Scratch) -> Result<Self> {
        let url = format!("http://127.0.0.1:{}", free_port()?);
        let name = format!("testbed-{:016x}", fastrand::u64(..));
        let mut command = Command::new(program);
        command
            .env_clear()
            .args(["--name", &name, "--data-dir", &name, "--unsafe-no-fsync"])
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", "http://127.0.0.1:0"])
            // A lone member still waits out one election.
            .args(["--heartbeat-interval", "20", "--election-timeout", "200"]);
        let mut process = scratch.spawn_logged(&mut command, LOG)?;

        let mut pace = Pace::new();
        loop {
            if let Some(status) = process.exit_status() {
                bail!("etcd ended ({status}):\n{}", scratch.log_tail(LOG));
            }
            // The name shows that the port was not lost to another bed's etcd.
            let members = call(&url, "cluster/member/list", json!({})).await;
            if members.is_ok_and(|reply| reply["members"][0]["name"] == name) {
                return Ok(Self { url, _process: process });
            }
            ensure!(pace.next().await, "etcd was not ready in {DEADLINE:?}:\n{}", scratch.log_tail(LOG));
        }
    }

    pub async fn compact(&self) -> Result<()> {
        // A write first, since compacting the same revision twice is an error. The key is "/".
        let written = call(&self.url, "kv/put", json!({"key": "Lw=="})).await?;
        let compaction = json!({"revision": written["header"]["revision"], "physical": true});
        call(&self.url, "kv/compaction", compaction).await.map(drop)
    }
}

/// Calls etcd's JSON gateway.
async fn call(url: &str, method: &str, body: Value) -> Result<Value> {
    let url = format!("{url}/v3/{method}");
    background::run_blocking(move || {
        let agent =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(DEADLINE)).build().new_agent();
        Ok(serde_json::from_reader(agent.post(url).send(body.to_string())?.into_body().into_reader())?)
    })
    .await
}
