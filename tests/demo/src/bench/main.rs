//! What `cargo xtask bench` runs. docs/benchmarks.md describes the method.

mod fixture;
mod fleet;
mod landing;
mod pass;
mod pause;
mod tenants;
mod usage;

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use capstan_testbed::{ControlPlane, Host, LogLine, Wasm, capstan_binary};
use serde_json::json;
use tempfile::TempDir;

const BENCHMARKS: [&str; 4] = ["fleet", "pass", "swap", "tenants"];
const PROVIDERS: [&str; 5] = ["etcdadm", "kubekey", "lxc", "rke2", "talos"];
const TEST_API: &str = "test.capstan.dev/v1";

/// Compiles go to a cache of this run's own, so that a new tag is a file never compiled before.
struct Bench {
    plane: ControlPlane,
    cache: TempDir,
}

/// When a swap's file landed, when the version took its first object, and when the old one was let go.
struct Swap {
    landed: SystemTime,
    live: SystemTime,
    finished: SystemTime,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    if let Some(unknown) = chosen.iter().find(|name| !BENCHMARKS.contains(&name.as_str())) {
        bail!("no benchmark is called {unknown}; there are {}", BENCHMARKS.join(", "));
    }
    println!("Measuring {}", capstan_binary().display());
    let bench = Bench { plane: ControlPlane::try_start().await?, cache: tempfile::tempdir()? };
    for name in BENCHMARKS.into_iter().filter(|name| chosen.is_empty() || chosen.iter().any(|it| it == name))
    {
        println!();
        match name {
            "fleet" => fleet::measure(&bench).await?,
            "pass" => pass::measure(&bench).await?,
            "tenants" => tenants::measure(&bench).await?,
            _ => {
                pause::measure(&bench).await;
                println!();
                landing::measure(&bench).await?;
            }
        }
    }
    Ok(())
}

impl Bench {
    /// A host in a fresh namespace. Rollouts take the default course, but are armed only briefly.
    async fn host(&self, plugins: &[&str]) -> (Host, String) {
        let namespace = self.plane.api().fresh_namespace().await;
        let spec = json!({"rollout": {"armedFor": "100ms"}});
        let document = json!({"apiVersion": "capstan.dev/v1alpha1", "kind": "ClusterPlugin", "spec": spec});
        let mut builder = Host::builder(&self.plane).namespace(&namespace).cache_dir(self.cache.path());
        for plugin in plugins {
            builder = builder.plugin(plugin).file(&format!("{plugin}.yaml"), document.to_string());
        }
        let host = builder.start().await;
        for plugin in plugins {
            host.wait_for_controller(plugin).await;
        }
        (host, namespace)
    }

    /// Versions to swap through. Those that are compiled already take turns.
    async fn versions(&self, plugin: &str, compiled: bool, count: usize) -> Vec<Wasm> {
        let mut versions = Vec::new();
        for index in 0..count {
            let tag = if compiled { (index % 3).to_string() } else { format!("{:x}", fastrand::u64(..)) };
            let version = Wasm::built(plugin).tagged(&tag);
            if compiled {
                version.compile_into(self.cache.path()).await;
            }
            versions.push(version);
        }
        versions
    }
}

/// Times come from the host's own log, so polling for them adds nothing.
async fn swap(host: &Host, plugin: &str, version: &Wasm) -> Swap {
    let (position, digest) = (host.log_position(), version.digest());
    host.put(&format!("{plugin}.wasm"), version.bytes());
    let landed = SystemTime::now();
    let mut live = None;
    let is_step = |line: &LogLine| {
        ["candidate live", "rollout finished"].contains(&line.message()) && line.field("digest") == digest
    };
    let finished = host
        .wait_for_log_from(position, "the end of the rollout", |line| {
            if is_step(line) && line.message() == "candidate live" {
                live = Some(line.time());
            }
            is_step(line) && line.message() == "rollout finished"
        })
        .await;
    Swap { landed, live: live.expect("the candidate went live"), finished: finished.time() }
}

fn between(start: SystemTime, end: SystemTime) -> Duration {
    end.duration_since(start).unwrap_or_default()
}

/// `MEDIAN / WORST`, in units of `unit`.
fn summary(mut samples: Vec<Duration>, unit: Duration, decimals: usize) -> String {
    samples.sort();
    let [median, worst] =
        [samples.len() / 2, samples.len() - 1].map(|index| samples[index].div_duration_f64(unit));
    format!("{median:.decimals$} / {worst:.decimals$}")
}

fn size(plugin: &str) -> String {
    format!("{:.1} MB", Wasm::built(plugin).bytes().len() as f64 / 1e6)
}
