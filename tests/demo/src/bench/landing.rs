//! How long a provider's file takes from landing in the folder to being live, on an idle host.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use capstan_testbed::Cli;
use capstan_testbed::fixtures::{self, ETCDADM};
use serde_json::json;

use crate::{Bench, between, size, summary, swap};

/// As many as a shadow run samples.
const CONFIGS: usize = 200;
const SWAPS: usize = 5;
const PROVIDERS: [(&str, &str, &str); 2] =
    [("etcdadm", ETCDADM, "EtcdadmConfig"), ("rke2", "bootstrap.cluster.x-k8s.io/v1beta2", "RKE2Config")];

pub async fn measure(bench: &Bench) -> Result<()> {
    println!("From landing to live with {CONFIGS} configs, in s: median / worst of {SWAPS} swaps\n");
    println!("| File | Never compiled | `capstan inspect` alone | Compiled before |");
    println!("|---|---|---|---|");
    let api = bench.plane.api();
    for (plugin, api_version, kind) in PROVIDERS {
        let (host, namespace) = bench.host(&[plugin]).await;
        api.wait_until_served(api_version, kind).await;
        let cluster = fixtures::cluster(&namespace, "demo");
        for index in 0..CONFIGS {
            api.create(fixtures::config(&cluster, api_version, kind, &format!("c{index}"), json!({}))).await;
        }
        let idle = json!({"objects": CONFIGS, "ready": 0, "running": 0, "backingOff": 0});
        host.wait_for_status(plugin, "an idle host", |status| status["queue"] == idle).await;

        let mut columns: [Vec<Duration>; 3] = Default::default();
        for (column, compiled) in [(0, false), (2, true)] {
            for version in bench.versions(plugin, compiled, SWAPS).await {
                host.wait_for_status(plugin, "an idle host", |status| status["queue"] == idle).await;
                let swap = swap(&host, plugin, &version).await;
                columns[column].push(between(swap.landed, swap.live));
            }
        }
        for version in bench.versions(plugin, false, SWAPS).await {
            let file = bench.cache.path().join("plugin.wasm");
            fs::write(&file, version.bytes())?;
            let began = Instant::now();
            Cli::new("inspect").arg(file).option("--cache-dir", bench.cache.path()).text(0).await;
            columns[1].push(began.elapsed());
        }
        let cells = columns.map(|times| summary(times, Duration::from_secs(1), 2));
        println!("| {plugin} ({}) | {} |", size(plugin), cells.join(" | "));
    }
    Ok(())
}
