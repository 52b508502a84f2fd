//! What the sandbox costs: one pass in it, beside the same logic compiled natively.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result};
use capstan_testbed::fixtures::{self, ETCDADM};
use capstan_testbed::{Cli, eventually, plugin_path, system};
use serde_json::Value;

use crate::{Bench, fixture};

const REPEATS: &str = "2000";
/// The two take turns, since a shared machine's speed drifts.
const ROUNDS: usize = 9;

pub async fn measure(bench: &Bench) -> Result<()> {
    println!("A joining etcd member's pass, in µs: the median of {ROUNDS} means of {REPEATS}\n");
    let (api, (host, namespace)) = (bench.plane.api(), bench.host(&["etcdadm"]).await);
    api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
    let config = fixture::joiners(api, &namespace, 1).await.remove(0);
    eventually("its data", async || api.refresh(&config).await["status"]["ready"] == true).await;
    let recording = bench.cache.path().join("pass.json");
    let subject = format!("EtcdadmConfig/{}", fixtures::name(&config));
    host.cli("record").arg(subject).option("--file", &recording).text(0).await;
    drop(host);

    // The native run gets the objects that the recorded pass read, with its own first.
    let recorded: Value = serde_json::from_slice(&fs::read(&recording)?)?;
    let answers = recorded["exchanges"].as_array().context("a recording has exchanges")?.iter();
    let read = answers.filter_map(|exchange| exchange["answer"]["objects"].as_array()).flatten();
    let objects: Value =
        [&recorded["object"]].into_iter().chain(read).map(|it| it["object"].clone()).collect();
    let input = bench.cache.path().join("objects.json");
    fs::write(&input, objects.to_string())?;
    let program = std::env::var_os("CAPSTAN_NATIVE_PASS").context("run this with `cargo xtask bench`")?;

    let mut times: [Vec<f64>; 2] = Default::default();
    for _ in 0..ROUNDS {
        let replay = Cli::new("time-pass").arg(&recording).arg(plugin_path("etcdadm")).arg(REPEATS);
        times[0].push(replay.option("--cache-dir", bench.cache.path()).text(0).await.trim().parse()?);
        let native = system::run(Command::new(&program).arg(REPEATS).stdin(File::open(&input)?));
        times[1].push(native.trim().parse()?);
    }
    let [sandboxed, native] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("| Sandboxed | Baseline: native | Ratio |\n|---|---|---|");
    println!("| {sandboxed:.0} | {native:.0} | {:.1} |", sandboxed / native);
    Ok(())
}
