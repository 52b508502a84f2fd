//! Code in a ConfigMap, which can change while its Plugin does not.

use capstan_testbed::sha256;

use super::hub::Hub;
use super::*;

/// Makes or replaces the ConfigMap that [`source`] names.
async fn store(depot: &Depot, content: &[u8]) {
    let mut map = depot.tenant.named("v1", "ConfigMap", "code");
    map["binaryData"] = json!({"wasm": BASE64_STANDARD.encode(content)});
    if depot.api.try_create(map.clone()).await.is_err() {
        depot.api.patch(&map, map.clone()).await;
    }
}

fn source(signature: Option<&str>) -> Value {
    json!({"configMap": {"name": "code", "key": "wasm"}, "signature": signature})
}

#[tokio::test]
async fn a_plugin_that_moves_to_a_config_map_follows_that_and_not_what_it_pulled() {
    let (hub, pulled, next) = (Hub::start().await, variant("a"), variant("b"));
    let depot = Depot::new(&hub.ports(), &[]).await;
    let https = json!({"url": hub.host_file("a.wasm", pulled.bytes()), "sha256": sha256(pulled.bytes())});
    depot.set_source(json!({"https": https, "ca": hub.ca})).await;
    depot.expect_serving(&pulled).await;

    // The same code at first, so that the pulled file stays in the data folder.
    store(&depot, pulled.bytes()).await;
    depot.set_source(source(None)).await;
    depot.expect_serving(&pulled).await;
    store(&depot, next.bytes()).await;
    depot.expect_serving(&next).await;
    assert_eq!(depot.serving_variant().await, "b");
}

#[tokio::test]
async fn code_that_is_signed_again_with_the_new_key_serves_and_comes_back_from_its_copy() {
    let ([old_key, new_key], wasm) = ([(); 2].map(|()| KeyPair::generate().unwrap()), variant("a"));
    let mut depot = Depot::new(&[1], &[old_key.public_key_pem()]).await;
    store(&depot, wasm.bytes()).await;
    depot.set_source(source(Some(&sign(&old_key, wasm.bytes())))).await;
    depot.expect_serving(&wasm).await;

    let trust = json!({"spec": {"trust": {"keys": [new_key.public_key_pem()]}}});
    depot.api.patch(&tenancy::policy("teams", json!({})), trust).await;
    depot.expect_refusal("by a trusted key").await;

    // The same code in other bytes, so the new signature does not fit the first copy.
    let repacked = gzipped(&wasm);
    store(&depot, &repacked).await;
    depot.set_source(source(Some(&sign(&new_key, &repacked)))).await;
    depot.expect_serving(&wasm).await;

    store(&depot, variant("b").bytes()).await;
    depot.expect_refusal("by a trusted key").await;
    depot.host.restart().await;
    assert_eq!(depot.serving_variant().await, "a");
    let copies = async || {
        let maps = depot.api.list("v1", "ConfigMap", "team").await;
        maps.iter().filter(|map| map["immutable"] == true).count()
    };
    eventually("the first copy to go", async || copies().await == 1).await;
}
