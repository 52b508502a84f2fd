//! What a PluginPolicy lets run, and within what.

use super::*;
use crate::host::stage::{new_config_map, secret, with};

#[tokio::test]
async fn a_plugin_runs_only_while_a_valid_policy_selects_its_namespace() {
    let estate = Estate::new().await;
    let (tenant, plugin) = estate.tenant("team", &variant("a"), json!({})).await;
    assert!(estate.reason(&plugin, "NotAllowed").await.contains("no PluginPolicy selects"));

    let policy = estate.allow(json!({"quota": {"plugins": 1}})).await;
    assert_eq!(estate.serving_variant(&tenant).await, "a");
    let second = tenant.install("second", packed(&variant("a")), json!({})).await;
    assert!(estate.reason(&second, "NotAllowed").await.contains("quota.plugins"));

    // A later policy does not fill in for a broken one.
    estate.api.create(tenancy::policy("wider", json!({}))).await;
    estate.api.patch(&policy, json!({"spec": {"trust": {"keys": ["no key"]}}})).await;
    assert!(estate.reason(&plugin, "NotAllowed").await.contains("PluginPolicy teams is invalid"));
    estate.api.patch(&policy, json!({"spec": {"trust": null}})).await;
    estate.reason(&plugin, "Serving").await;

    let namespace = estate.api.get("v1", "Namespace", "", "team").await.unwrap();
    estate.api.patch(&namespace, json!({"metadata": {"labels": null}})).await;
    estate.reason(&plugin, "NotAllowed").await;
    assert_eq!(estate.host.status("team/scripted").await["queue"]["objects"], 0);
}

#[tokio::test]
async fn the_ceilings_hold_and_the_status_says_what_they_withhold() {
    let estate = Estate::new().await;
    let kinds =
        json!([rule("test.capstan.dev", &["*"], &["*"]), rule("", &["configmaps", "events"], &["*"])]);
    let policy = estate.allow(json!({"grants": {"kubernetes": kinds}, "limits": {"memory": "32Mi"}})).await;
    let (tenant, plugin) =
        estate.tenant("team", &variant("wider"), json!({"limits": {"memory": "1Gi"}})).await;
    let answers = estate
        .answers(&tenant, json!([step("get", [secret("a")]), step("create", [new_config_map("made")])]))
        .await;
    assert!(
        answers[0]["message"].as_str().unwrap().ends_with("the PluginPolicy's grants.kubernetes"),
        "{answers}"
    );
    assert!(estate.api.get("v1", "ConfigMap", "team", "made").await.is_some());

    let status = estate.status(&plugin, "a version", |status| status["state"] == "serving").await;
    for line in [
        "* secrets (the PluginPolicy's grants.kubernetes)",
        "http (the PluginPolicy's grants.network)",
        "limits.memory (the PluginPolicy's limits)",
    ] {
        assert!(status["notGranted"].as_array().unwrap().contains(&json!(line)), "{status:#}");
    }
    estate.script(&tenant, json!({"steps": [step("allocate", [json!(40)])]})).await;
    estate.host.wait_for_log("the limit", |line| line.field("error").contains("limits.memory (32")).await;

    // This variant's manifest adds a field to the CRD of Notes.
    let crd = estate
        .api
        .get("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "notes.test.capstan.dev")
        .await;
    assert_eq!(crd.unwrap()["metadata"]["generation"], 1);
    assert!(!estate.host.logs().iter().any(|line| line.field("crd") == "notes.test.capstan.dev"));

    // Code that is running already is held to a new demand too.
    estate.api.patch(&policy, json!({"spec": {"trust": {"sources": {"oci": ["example.com/team"]}}}})).await;
    assert!(estate.reason(&plugin, "Refused").await.contains("trust.sources leaves out ConfigMaps"));
    assert_eq!(estate.api.refresh(&plugin).await["status"]["state"], "stopped");
}

#[tokio::test]
async fn an_upgrade_whose_kind_is_beyond_the_quota_is_held_until_there_is_room() {
    let estate = Estate::new().await;
    let policy = estate.allow(json!({"quota": {"watches": 1}})).await;
    let crd =
        estate.api.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "scripts.test.capstan.dev");
    let crd = crd.await.unwrap();
    let v1 = crd["spec"]["versions"][0].clone();
    let v2 = with(v1.clone(), json!({"name": "v2", "storage": false}));
    estate.api.patch(&crd, json!({"spec": {"versions": [v1, v2]}})).await;
    estate.api.wait_until_served("test.capstan.dev/v2", "Script").await;
    let (tenant, plugin) = estate.tenant("team", &variant("a"), json!({})).await;
    estate.reason(&plugin, "Serving").await;

    // This variant reconciles Scripts at v2, which takes a second watch.
    tenant.replace_code("scripted", &variant("moved")).await;
    let message = estate.reason(&plugin, "Held").await;
    assert!(message.contains("test.capstan.dev/v2") && message.contains("quota.watches"), "{message}");
    assert_eq!(estate.serving_variant(&tenant).await, "a");

    estate.api.patch(&policy, json!({"spec": {"quota": {"watches": 2}}})).await;
    estate.reason(&plugin, "Serving").await;
    assert_eq!(estate.serving_variant(&tenant).await, "moved");
}

#[tokio::test]
async fn what_would_take_unbounded_memory_is_refused() {
    let estate = Estate::new().await;
    estate.allow(json!({"limits": {"fileSize": "2Mi"}})).await;
    let tenant = Tenant::create(&estate.api, "team", json!([])).await;
    let handles = "(component (type $r (resource (rep i32))) (core func (canon resource.new $r)))";
    for (name, bytes, cause) in [
        ("bomb", vec![0; 3 << 20], "2.0 MiB"),
        ("handles", wat::parse_str(handles).unwrap(), "resources of its own"),
    ] {
        let plugin = tenant.install(name, packed(&Wasm::from(bytes)), json!({})).await;
        let message = estate.reason(&plugin, "Refused").await;
        assert!(message.contains(cause), "{message}");
    }
    let settings = json!({"settings": {"a": vec![json!({"": 0}); 1000]}});
    let plugin = tenant.install("heavy", packed(&variant("a")), settings).await;
    assert!(estate.reason(&plugin, "NotAllowed").await.contains("its spec is too large"));
}
