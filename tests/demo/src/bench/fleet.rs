//! How fast a host serves a fleet that is waiting when it starts, beside only making the same writes.

use std::time::{Duration, Instant};

use anyhow::Result;
use capstan_testbed::fixtures::{self, ETCDADM};
use capstan_testbed::{ControlPlane, Host, Wasm, eventually, tenancy};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::usage::{cpu_time, resident_mib};
use crate::{Bench, PROVIDERS, between, fixture};

const CLUSTERS: usize = 200;
const MEMBERS: usize = 10;
/// A plugin's default `concurrentPasses`.
const AT_ONCE: usize = 16;

pub async fn measure(bench: &Bench) -> Result<()> {
    let count = CLUSTERS * MEMBERS;
    println!("{count} waiting etcdadm configs in {CLUSTERS} clusters, with all five providers loaded\n");
    for provider in PROVIDERS {
        Wasm::built(provider).compile_into(bench.cache.path()).await;
    }

    let (plane, configs) = waiting_fleet().await?;
    let builder = Host::builder(&plane).cache_dir(bench.cache.path()).env("RUST_LOG", "info");
    let began = std::time::SystemTime::now();
    let host =
        PROVIDERS.into_iter().fold(builder, |builder, provider| builder.plugin(provider)).start().await;
    let idle = json!({"objects": count, "ready": 0, "running": 0, "backingOff": 0});
    eventually("the fleet to be served", async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        host.status("etcdadm").await["queue"] == idle
    })
    .await;
    let (drain, cpu) = (between(began, std::time::SystemTime::now()), cpu_time(host.pid()));
    let (calls, memory) = (plane.request_count(), resident_mib(host.pid()));
    let served = plane.api().list(ETCDADM, "EtcdadmConfig", "fleet-0").await;
    assert!(
        served.iter().all(|config| config["status"]["ready"] == true),
        "the host did not serve its fleet"
    );
    let data =
        plane.api().get("v1", "Secret", "fleet-0", fixtures::name(&configs[0])).await.expect("its data");
    drop((host, plane));

    let (plane, configs) = waiting_fleet().await?;
    let (api, began) = (plane.api(), Instant::now());
    let write = async |config: Value| {
        let mut secret = fixtures::secret(fixtures::namespace(&config), fixtures::name(&config), json!({}));
        secret["data"] = data["data"].clone();
        api.create(fixtures::owned_by(secret, &config)).await;
        api.patch_status(&config, served[0]["status"].clone()).await;
    };
    futures::stream::iter(configs).for_each_concurrent(AT_ONCE, write).await;
    let floor = began.elapsed();

    println!(
        "| Drain | Baseline: the writes alone | Ratio | CPU per config | Requests per config | Memory |"
    );
    println!("|---|---|---|---|---|---|");
    println!(
        "| {drain:.1?} | {floor:.1?} | {:.2} | {:.2?} | {:.2} | {memory:.0} MiB |",
        drain.div_duration_f64(floor),
        cpu / count as u32,
        calls as f64 / count as f64,
    );
    Ok(())
}

async fn waiting_fleet() -> Result<(ControlPlane, Vec<Value>)> {
    let plane = ControlPlane::try_start().await?;
    let api = plane.api();
    tenancy::install_crds(api, Some("etcdadm")).await;
    let cluster = async |index| {
        let name = format!("fleet-{index}");
        api.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
        fixture::joiners(api, &name, MEMBERS).await
    };
    let configs = futures::stream::iter(0..CLUSTERS).map(cluster).buffered(8).concat().await;
    Ok((plane, configs))
}
