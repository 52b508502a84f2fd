//! Editing a Plugin, and what the cluster remembers of it.

use capstan_testbed::tenancy::condition;

use super::*;
use crate::host::stage::{config_map, with};

async fn copies(estate: &Estate) -> usize {
    estate.api.list("v1", "ConfigMap", "team").await.iter().filter(|map| map["immutable"] == true).count()
}

#[tokio::test]
async fn a_rejection_the_last_good_version_and_a_suspension_survive_a_new_pod() {
    let mut estate = Estate::new().await;
    estate.allow(json!({})).await;
    let (good, bad) = (variant("a"), variant("b"));
    let (tenant, plugin) = estate.tenant("team", &good, json!({"limits": {"deletions": 1}})).await;
    let (neighbour, _) = estate.tenant("neighbour", &good, json!({})).await;
    let trap = json!([with(step("panic", [json!("boom")]), json!({"only": "b"}))]);
    estate.run(&neighbour, trap.clone()).await;
    let script = estate.script(&tenant, json!({"steps": trap})).await;
    eventually("a pass", async || estate.api.refresh(&script).await["status"].is_object()).await;

    tenant.replace_code("scripted", &bad).await;
    let message = estate.reason(&plugin, "Rejected").await;
    assert!(message.contains("boom") && !message.contains("neighbour"), "{message}");
    eventually("the rejected copy to go", async || copies(&estate).await == 1).await;

    // The ConfigMap now holds only the bad version.
    estate.replace_host().await;
    assert_eq!(estate.serving_variant(&tenant).await, "a");
    estate.host.wait_for_rejection("team/scripted", &bad).await;
    estate.reason(&plugin, "Rejected").await;
    assert!(!estate.host.logs().iter().any(|line| line.message() == "candidate loaded"));
    let status = estate.api.refresh(&plugin).await["status"].take();
    assert_eq!([&status["digest"], &status["rejected"][0]["digest"]], [&good.digest(), &bad.digest()]);

    for name in ["x", "y"] {
        estate.api.create(tenant.named("v1", "ConfigMap", name)).await;
    }
    estate.script(&tenant, json!({"steps": (["x", "y"].map(|it| step("delete", [config_map(it)])))})).await;
    assert!(estate.reason(&plugin, "Suspended").await.contains("limits.deletions"));
    estate.replace_host().await;
    estate
        .host
        .wait_for_status("team/scripted", "the brake", |it| {
            it["state"] == "serving" && it["suspended"].is_string()
        })
        .await;
    assert!(estate.api.get("v1", "ConfigMap", "team", "y").await.is_some());
}

#[tokio::test]
async fn a_version_that_asks_for_more_is_held_and_every_mode_works() {
    let estate = Estate::new().await;
    estate.allow(json!({})).await;
    let immediate = json!({"rollout": {"mode": "immediate", "armedFor": "100ms"}});
    let (tenant, plugin) = estate.tenant("team", &variant("a"), immediate).await;
    estate.reason(&plugin, "Serving").await;
    let edit = async |rollout: Value| estate.api.patch(&plugin, json!({"spec": {"rollout": rollout}})).await;
    let in_state = async |state: &str, wasm: &Wasm| {
        let role = if state == "serving" { "/lastGoodDigest" } else { "/candidate/digest" };
        let holds =
            |status: &Value| status["state"] == state && status.pointer(role) == Some(&json!(wasm.digest()));
        estate.status(&plugin, state, holds).await
    };

    let greedy = variant("greedy");
    tenant.replace_code("scripted", &greedy).await;
    assert!(estate.reason(&plugin, "Held").await.contains("it asks to * * of capstan.dev"));
    assert_eq!(estate.serving_variant(&tenant).await, "a");
    edit(json!({"promote": in_state("held", &greedy).await["candidate"]["promote"]})).await;
    in_state("serving", &greedy).await;

    let next = variant("b");
    edit(json!({"mode": "shadow"})).await;
    in_state("serving", &greedy).await;
    tenant.replace_code("scripted", &next).await;
    assert_eq!(condition(&in_state("shadow", &next).await, "Ready")["status"], "True");
    edit(json!({"mode": "canary", "canary": {"percent": 0}})).await;
    in_state("canary", &next).await;
    assert_eq!(estate.serving_variant(&tenant).await, "greedy");
    edit(json!({"mode": "auto", "canary": null})).await;
    in_state("serving", &next).await;
    assert_eq!(estate.serving_variant(&tenant).await, "b");
    eventually("the old copies to go", async || copies(&estate).await == 1).await;

    estate.api.patch(&plugin, json!({"spec": {"suspend": true}})).await;
    estate.reason(&plugin, "Suspended").await;
}

#[tokio::test]
async fn a_standby_takes_over_with_what_the_leader_has_rejected() {
    let plane = ControlPlane::start().await;
    let replica = async || Host::builder(&plane).arg("--tenants").arg("--leader-elect").start().await;
    let (api, leader) = (plane.api(), replica().await);
    tenancy::install_crds(api, Some("scripted")).await;
    // The leader installs Capstan's own CRDs.
    api.wait_until_served(tenancy::API_VERSION, "PluginPolicy").await;
    api.create(tenancy::policy("teams", json!({}))).await;
    let standby = replica().await;
    let tenant = Tenant::create(api, "team", json!([rule("*", &["*"], &["*"])])).await;
    let plugin =
        tenant.install("scripted", packed(&variant("a")), json!({"rollout": {"mode": "immediate"}})).await;
    tenancy::wait_for_reason(api, &plugin, "Serving").await;

    // Only real passes can reject it, and the standby runs none.
    let bad = variant("b");
    tenant.replace_code("scripted", &bad).await;
    leader.wait_for_state("team/scripted", "armed", &bad).await;
    let steps = json!([with(step("panic", [json!("boom")]), json!({"only": "b"}))]);
    api.create(with(tenant.named(TEST_API, "Script", "trap"), json!({"spec": {"steps": steps}}))).await;
    tenancy::wait_for_reason(api, &plugin, "Rejected").await;
    standby.wait_for_rejection("team/scripted", &bad).await;

    leader.terminate().await;
    let echo = json!({"spec": {"steps": [step("echo", [json!("$variant")])]}});
    let script = api.create(with(tenant.named(TEST_API, "Script", "later"), echo)).await;
    let status = eventually("a pass", async || api.refresh(&script).await.get("status").cloned()).await;
    assert_eq!(answers_in(&status), json!(["a"]));
    assert!(!standby.logs().iter().any(|line| line.message() == "the plugin failed"));
}
