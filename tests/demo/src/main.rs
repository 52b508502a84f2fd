//! Bootstraps a three-member etcd cluster through the sandboxed etcdadm plugin, swaps the plugin,
//! and tells the story.

mod rollout;

use std::process::ExitCode;

use anyhow::{Context, Result};
use capstan_testbed::fixtures::{self, ETCDADM, name};
use capstan_testbed::{Api, ControlPlane, Host, StandIn, eventually};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

const NAMESPACE: &str = "default";
const MEMBERS: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut interrupt = signal(SignalKind::interrupt()).expect("listening for Ctrl-C");
    // Either way the demo's future is dropped, which stops its processes and removes their files.
    let outcome = tokio::select! {
        outcome = demo() => outcome.map(|()| ExitCode::SUCCESS),
        _ = interrupt.recv() => Ok(ExitCode::from(130)),
    };
    match outcome {
        Ok(code) => {
            println!("\nStopped the host and the control plane, and removed their files.");
            code
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn demo() -> Result<()> {
    println!("Starting etcd and kube-apiserver, with a stand-in for the Cluster API core");
    let plane = ControlPlane::try_start().await?;
    let api = plane.api();
    let _core = StandIn::start(api, NAMESPACE);

    println!("Starting capstan with etcdadm.wasm (the first run compiles it)");
    let host = Host::builder(&plane).plugin("etcdadm").start().await;
    host.wait_for_controller("etcdadm").await;

    println!("\nApplying Cluster demo, with three Machines and their EtcdadmConfigs");
    let cluster = api.create(fixtures::cluster(NAMESPACE, "demo")).await;
    for member in MEMBERS {
        add_member(api, &cluster, member).await;
    }
    let configs = configs_once(api, "one member to have data and the others to wait", |configs| {
        configs.iter().any(is_ready) && configs.iter().all(|it| is_ready(it) || reason_to_wait(it).is_some())
    })
    .await;
    let (first, waiting): (Vec<_>, Vec<_>) = configs.into_iter().partition(is_ready);
    for config in &first {
        show_data(api, config).await?;
    }
    for config in &waiting {
        println!("  {}  waits     {}", name(config), reason_to_wait(config).unwrap_or_default());
    }

    println!("\nThe stand-in core reports that the first member is up at {}", StandIn::ETCD_ADDRESS);
    StandIn::mark_etcd_initialized(api, &cluster).await?;
    configs_once(api, "every member to have data", |configs| configs.iter().all(is_ready)).await;
    for config in &waiting {
        show_data(api, config).await?;
    }
    rollout::swap_and_roll_back(api, &host, &cluster).await
}

async fn add_member(api: &Api, cluster: &Value, member: &str) -> Value {
    let config = api.create(fixtures::etcdadm_config(cluster, member)).await;
    api.create(fixtures::machine(cluster, &config)).await;
    config
}

async fn configs_once(api: &Api, what: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    eventually(what, async || {
        Some(api.list(ETCDADM, "EtcdadmConfig", NAMESPACE).await).filter(|it| holds(it))
    })
    .await
}

fn is_ready(config: &Value) -> bool {
    config["status"]["ready"] == true
}

/// What a member says once it has lost the race for the init lock.
fn reason_to_wait(config: &Value) -> Option<&str> {
    let ready = fixtures::condition(config, "Ready").filter(|it| it["reason"] == "WaitingForFirstMember")?;
    ready["message"].as_str()
}

/// Shows only the etcdadm command, since the rest of the data holds the CA's key.
async fn show_data(api: &Api, config: &Value) -> Result<()> {
    let secret =
        api.get("v1", "Secret", NAMESPACE, name(config)).await.context("a ready member has no data")?;
    let data = fixtures::secret_text(&secret, "value");
    let start =
        data.find("etcdadm init").or(data.find("etcdadm join")).context("the data runs no etcdadm")?;
    let command = data[start..].split(['&', '\n']).next().unwrap_or_default();
    println!("  {}  has data  {}", name(config), command.trim());
    Ok(())
}
