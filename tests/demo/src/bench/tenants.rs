//! What tenants cost each other, and what each costs the host.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use capstan_testbed::tenancy::{self, Tenant, packed, rule};
use capstan_testbed::{Api, ControlPlane, Host, LogLine, Wasm, eventually};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::usage::resident_mib;
use crate::{Bench, TEST_API, between, fixture};

const WAKES: usize = 300;
/// A wake takes two requests, which must stay well within the default `quota.apiCalls`.
const PAUSE: Duration = Duration::from_millis(45);
const NOISY_OBJECTS: usize = 200;
const TENANTS: usize = 200;

pub async fn measure(bench: &Bench) -> Result<()> {
    beside_noise(bench).await?;
    println!();
    many().await
}

/// A control plane for tenants, with the default quota.
async fn estate(guest: &str, limits: Value) -> Result<ControlPlane> {
    let plane = ControlPlane::try_start().await?;
    tenancy::install_crds(plane.api(), None).await;
    tenancy::install_crds(plane.api(), Some(guest)).await;
    plane.api().create(tenancy::policy("all", json!({"limits": limits}))).await;
    Ok(plane)
}

async fn move_in(api: &Api, namespace: &str, code: &Value) -> (Tenant, Value) {
    let tenant = Tenant::create(api, namespace, json!([rule("*", &["*"], &["*"])])).await;
    let plugin = tenant.install("plugin", code.clone(), json!({})).await;
    (tenant, plugin)
}

async fn beside_noise(bench: &Bench) -> Result<()> {
    println!("A quiet tenant's time from a change to its write, in ms, over {WAKES} changes\n");
    println!("| Its neighbour | Median | p99 | p99 against alone |\n|---|---|---|---|");
    // A short limit, so that spinning passes end and make way for the other noise.
    let plane = estate("scripted", json!({"cpuTime": "200ms"})).await?;
    let (api, code) = (plane.api(), packed(&Wasm::built("scripted")));
    let logs = "info,capstan::reconcile[pass{namespace=quiet}]=debug";
    let builder = Host::builder(&plane).arg("--tenants").cache_dir(bench.cache.path());
    let host = builder.env("RUST_LOG", logs).start().await;

    let (quiet, plugin) = move_in(api, "quiet", &code).await;
    let signal = api.create(quiet.named("v1", "ConfigMap", "signal")).await;
    let read = json!({"call": "get", "args": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "signal"}]});
    script(api, &quiet, "reader", &json!({"steps": [read]})).await;
    tenancy::wait_for_reason(api, &plugin, "Serving").await;
    wakes(api, &host, &signal, WAKES / 10).await;

    let spin = json!({"steps": [{"call": "spin"}]});
    let flood = json!({"result": {"outcome": "again", "afterMs": 0}});
    let exhaust =
        json!({"steps": [{"call": "allocate", "args": [100]}, {"call": "allocate", "args": [200]}]});
    let scenarios = [
        ("None", vec![]),
        ("Spins", vec![&spin]),
        ("Floods its queue", vec![&flood]),
        ("Exhausts its memory", vec![&exhaust]),
        ("All three", vec![&spin, &flood, &exhaust]),
        ("None, again", vec![]),
    ];
    let mut alone = None;
    for (index, (title, noise)) in scenarios.into_iter().enumerate() {
        let (noisy, plugin) = move_in(api, &format!("noisy-{index}"), &code).await;
        for (number, spec) in noise.into_iter().cycle().take(NOISY_OBJECTS).enumerate() {
            script(api, &noisy, &format!("noise-{number}"), spec).await;
        }
        tenancy::wait_for_reason(api, &plugin, "Serving").await;
        let times = wakes(api, &host, &signal, WAKES).await;
        let [median, p99] = [50, 99].map(|rank| times[times.len() * rank / 100].as_secs_f64() * 1e3);
        println!("| {title} | {median:.1} | {p99:.1} | {:.2} |", p99 / *alone.get_or_insert(p99));
        api.delete(&plugin).await;
        host.wait_for_status(&format!("{}/plugin", noisy.namespace), "its end", Value::is_null).await;
    }
    Ok(())
}

async fn script(api: &Api, tenant: &Tenant, name: &str, spec: &Value) {
    let mut script = tenant.named(TEST_API, "Script", name);
    script["spec"] = spec.clone();
    api.create(script).await;
}

/// From sending each change until the pass that wrote its answer has ended, in rising order.
async fn wakes(api: &Api, host: &Host, signal: &Value, count: usize) -> Vec<Duration> {
    let mut times = Vec::new();
    for _ in 0..count {
        let (position, sent) = (host.log_position(), SystemTime::now());
        api.patch(signal, json!({"data": {"value": fastrand::u64(..).to_string()}})).await;
        tokio::time::sleep(PAUSE).await;
        let has_written =
            |line: &LogLine| line.message() == "pass finished" && !line.field("wrote").is_empty();
        times.push(between(sent, host.wait_for_log_from(position, "the write", has_written).await.time()));
    }
    times.sort();
    times
}

async fn many() -> Result<()> {
    println!("{TENANTS} tenants that each run etcdadm from a ConfigMap, and have one config served\n");
    let (plane, cache) = (estate("etcdadm", json!({})).await?, tempfile::tempdir()?);
    let (api, code) = (plane.api(), packed(&Wasm::built("etcdadm")));
    let host =
        Host::builder(&plane).arg("--tenants").cache_dir(cache.path()).env("RUST_LOG", "info").start().await;
    let serve = async |index: usize| {
        let (tenant, plugin) = move_in(api, &format!("team-{index}"), &code).await;
        let config = fixture::joiners(api, &tenant.namespace, 1).await.remove(0);
        eventually("its data", async || api.refresh(&config).await["status"]["ready"] == true).await;
        tenancy::wait_for_reason(api, &plugin, "Serving").await;
    };
    serve(0).await;
    let one = resident_mib(host.pid());
    futures::stream::iter(1..TENANTS).for_each_concurrent(16, serve).await;
    let all = resident_mib(host.pid());
    let compiles = host.logs().iter().filter(|line| line.message() == "compiling").count();
    println!("| Baseline: one tenant | {TENANTS} tenants | Each further one | Compiles |\n|---|---|---|---|");
    println!("| {one:.0} MiB | {all:.0} MiB | {:.2} MiB | {compiles} |", (all - one) / (TENANTS - 1) as f64);
    Ok(())
}
