//! Who gets an object that several plugins want.

use capstan_testbed::LogLine;

use super::*;

async fn store_operators_code(estate: &Estate, wasm: &Wasm) {
    let metadata = json!({"namespace": "default", "name": "code"});
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": packed(wasm)});
    estate.api.create(map).await;
}

async fn install_cluster_plugin(estate: &Estate, wasm: &Wasm) -> Value {
    bind_cluster_wide(&estate.api, "default", "capstan", json!([rule("test.capstan.dev", &["*"], &["*"])]))
        .await;
    store_operators_code(estate, wasm).await;
    let source = json!({"configMap": {"namespace": "default", "name": "code", "key": "wasm.gz"}});
    let plugin = json!({
        "apiVersion": tenancy::API_VERSION,
        "kind": "ClusterPlugin",
        "metadata": {"name": "scripted"},
        "spec": {"source": source},
    });
    estate.api.create(plugin).await
}

#[tokio::test]
async fn each_tenant_has_its_own_version_until_an_older_plugin_or_the_operator_s_wants_the_kind() {
    let estate = Estate::new().await;
    estate.allow(json!({})).await;
    let (one, first) = estate.tenant("one", &variant("a"), json!({})).await;
    let (two, other) = estate.tenant("two", &variant("b"), json!({})).await;
    assert_eq!([estate.serving_variant(&one).await, estate.serving_variant(&two).await], ["a", "b"]);

    let second = one.install("second", packed(&variant("b")), json!({})).await;
    assert!(estate.reason(&second, "Conflict").await.contains("one/scripted has Script"));
    assert_eq!(estate.serving_variant(&one).await, "a");
    estate.api.delete(&first).await;
    estate.reason(&second, "Serving").await;
    assert_eq!(estate.serving_variant(&one).await, "b");

    let operators = install_cluster_plugin(&estate, &variant("a")).await;
    for plugin in [&second, &other] {
        assert!(estate.reason(plugin, "Conflict").await.contains("cluster:scripted"));
    }
    assert_eq!([estate.serving_variant(&one).await, estate.serving_variant(&two).await], ["a", "a"]);

    estate.api.delete(&operators).await;
    estate.reason(&other, "Serving").await;
    assert_eq!(estate.serving_variant(&two).await, "b");
}

#[tokio::test]
async fn a_cluster_plugin_keeps_its_kinds_while_it_starts_again_and_while_its_code_is_gone() {
    let mut estate = Estate::new().await;
    estate.allow(json!({})).await;
    let operators = install_cluster_plugin(&estate, &variant("a")).await;
    estate.reason(&operators, "Serving").await;
    let (tenant, plugin) = estate.tenant("team", &variant("b"), json!({})).await;
    estate.reason(&plugin, "Conflict").await;
    let is_start = |line: &LogLine| line.message() == "plugin started";

    // A state that this host did not write is another host's, and the plugin starts again from it.
    let position = estate.host.log_position();
    let saved = estate.api.refresh(&operators).await["status"]["saved"].take();
    estate.api.patch_status(&operators, json!({"saved": format!("{} ", saved.as_str().unwrap())})).await;
    let first = estate.host.wait_for_log_from(position, "a start", is_start).await;
    assert_eq!(first.field("plugin"), "cluster:scripted");

    estate.host.kill();
    for code_or_copy in estate.api.list("v1", "ConfigMap", "default").await {
        estate.api.delete(&code_or_copy).await;
    }
    estate.replace_host().await;
    assert!(estate.reason(&operators, "Refused").await.contains("there is no ConfigMap"));
    // An edit, so that the status is the new host's.
    estate.api.patch(&plugin, json!({"spec": {"limits": {"deletions": 1}}})).await;
    assert!(estate.reason(&plugin, "Conflict").await.contains("cluster:scripted has Script"));

    store_operators_code(&estate, &variant("a")).await;
    assert_eq!(estate.serving_variant(&tenant).await, "a");
    assert!(!estate.host.logs().iter().any(|line| is_start(line) && line.field("plugin") == "team/scripted"));
}
