//! Who gets an object that several plugins want.

use super::*;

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

    bind_cluster_wide(&estate.api, "default", "capstan", json!([rule("test.capstan.dev", &["*"], &["*"])]))
        .await;
    let metadata = json!({"namespace": "default", "name": "code"});
    let code = packed(&variant("a"));
    estate
        .api
        .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": code}))
        .await;
    let source = json!({"configMap": {"namespace": "default", "name": "code", "key": "wasm.gz"}});
    let operators = json!({
        "apiVersion": tenancy::API_VERSION,
        "kind": "ClusterPlugin",
        "metadata": {"name": "scripted"},
        "spec": {"source": source},
    });
    let operators = estate.api.create(operators).await;
    for plugin in [&second, &other] {
        assert!(estate.reason(plugin, "Conflict").await.contains("cluster:scripted"));
    }
    assert_eq!([estate.serving_variant(&one).await, estate.serving_variant(&two).await], ["a", "a"]);

    estate.api.delete(&operators).await;
    estate.reason(&other, "Serving").await;
    assert_eq!(estate.serving_variant(&two).await, "b");
}
