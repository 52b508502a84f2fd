//! What the sandbox costs: one pass in it, beside the same logic compiled natively.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result};
use capstan_testbed::fixtures::{self, ETCDADM};
use capstan_testbed::{Cli, eventually, plugin_path, system};
use serde_json::Value;

use crate::{Bench, fixture};

const REPEATS: &str = "5000";

pub async fn measure(bench: &Bench) -> Result<()> {
    println!("A joining etcd member's pass, in µs: the mean of {REPEATS}\n");
    let (api, (host, namespace)) = (bench.plane.api(), bench.host(&["etcdadm"]).await);
    api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
    let config = fixture::joiners(api, &namespace, 1).await.remove(0);
    eventually("its data", async || api.refresh(&config).await["status"]["ready"] == true).await;
    let recording = bench.cache.path().join("pass.json");
    let subject = format!("EtcdadmConfig/{}", fixtures::name(&config));
    host.cli("record").arg(subject).option("--file", &recording).text(0).await;
    drop(host);

    let replay = Cli::new("time-pass").arg(&recording).arg(plugin_path("etcdadm")).arg(REPEATS);
    let sandboxed = replay.option("--cache-dir", bench.cache.path()).text(0).await;

    // The native run gets the objects that the recorded pass read, with its own first.
    let recorded: Value = serde_json::from_slice(&fs::read(&recording)?)?;
    let answers = recorded["exchanges"].as_array().context("a recording has exchanges")?.iter();
    let read = answers.filter_map(|exchange| exchange["answer"]["objects"].as_array()).flatten();
    let objects: Value =
        [&recorded["object"]].into_iter().chain(read).map(|it| it["object"].clone()).collect();
    let input = bench.cache.path().join("objects.json");
    fs::write(&input, objects.to_string())?;
    let program = std::env::var_os("CAPSTAN_NATIVE_PASS").context("run this with `cargo xtask bench`")?;
    let native = system::run(Command::new(program).arg(REPEATS).stdin(File::open(input)?));

    let [sandboxed, native]: [f64; 2] = [sandboxed.trim().parse()?, native.trim().parse()?];
    println!("| Sandboxed | Baseline: native | Ratio |\n|---|---|---|");
    println!("| {sandboxed:.0} | {native:.0} | {:.1} |", sandboxed / native);
    Ok(())
}
