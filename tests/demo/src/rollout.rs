//! The demo's second half: a swap, and a rollback.

use anyhow::{Context, Result, ensure};
use capstan_testbed::{Api, Host, Wasm, fixtures};
use serde_json::Value;

use crate::{add_member, configs_once, is_ready, show_data};

const PLUGIN: &str = "etcdadm";
const FILE: &str = "etcdadm.wasm";

pub async fn swap_and_roll_back(api: &Api, host: &Host, cluster: &Value) -> Result<()> {
    println!("\nSwap: dropping in etcdadm.wasm with one string patched, `stop kubelet` to `mask kubelet`");
    let good = Wasm::built(PLUGIN).patched("systemctl stop kubelet", "systemctl mask kubelet");
    drop_in(host, &good).await;

    println!("\nRollback: dropping in a copy patched to give its Secrets a type that the API server refuses");
    let faulty = good.clone().patched("cluster.x-k8s.io/secret", "kubernetes.io/dockercfg");
    drop_in(host, &faulty).await;

    println!("\nA shadow sends no write, so that fault needs real work to show. Applying a fourth Machine");
    let config = add_member(api, cluster, "etcd-3").await;
    let reason = host.wait_for_rejection(PLUGIN, &faulty).await;
    println!("  rejected  {}", short(&faulty));
    for part in reason.splitn(2, ": ") {
        println!("            {part}");
    }
    host.wait_for_state(PLUGIN, "serving", &good).await;
    println!("  serving   {} again, and the host never restarted", short(&good));
    configs_once(api, "the new member to have data", |configs| configs.iter().all(is_ready)).await;
    show_data(api, &config).await?;

    let secret = api.get("v1", "Secret", fixtures::namespace(&config), fixtures::name(&config)).await;
    let data = fixtures::secret_text(&secret.context("the new member has no data")?, "value");
    ensure!(data.contains("mask kubelet"), "another version than the restored one made the data");
    Ok(())
}

/// Replaces the file, and tells what the shadow run found.
async fn drop_in(host: &Host, version: &Wasm) {
    host.put(FILE, version.bytes());
    let status = host.wait_for_state(PLUGIN, "armed", version).await;
    let shadow = &status["shadow"];
    let findings = shadow["findings"].as_array().into_iter().flatten();
    let differences = findings.flat_map(|finding| finding["differences"].as_array().into_iter().flatten());
    let mut fields: Vec<_> = differences.filter_map(|difference| difference["field"].as_str()).collect();
    fields.sort_unstable();
    fields.dedup();
    let places = if fields.is_empty() { String::new() } else { format!(", in {}", fields.join(" and ")) };
    println!("  shadow    {} passes equal, {} different{places}", shadow["equal"], shadow["different"]);
    println!("  armed     {} has every object, with the old version kept ready", short(version));
}

fn short(version: &Wasm) -> String {
    version.digest()[.."sha256:".len() + 12].to_owned()
}
