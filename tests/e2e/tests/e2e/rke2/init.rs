//! The first server: the lock, the token and the CAs.

use super::*;

const AUTHORITIES: [(&str, &str); 4] = [
    ("demo-ca", "server-ca"),
    ("demo-cca", "client-ca"),
    ("demo-peer-etcd", "etcd/peer-ca"),
    ("demo-etcd", "etcd/server-ca"),
];

async fn assert_agrees_with_secrets(site: &Site, data: &Data) {
    for (secret, stem) in AUTHORITIES {
        let secret = site.get("Secret", secret).await.unwrap();
        for part in ["crt", "key"] {
            let file = data.file(&format!("/var/lib/rancher/rke2/server/tls/{stem}.{part}"));
            assert!(file == fixtures::secret_text(&secret, &format!("tls.{part}")), "{stem}.{part} differs");
        }
    }
    let token = site.get("Secret", "demo-token").await.unwrap();
    assert_eq!(data.setting("token"), fixtures::secret_text(&token, "value"));
    assert_eq!(data.setting("server"), Value::Null);
}

#[tokio::test]
async fn a_host_that_is_killed_between_two_cas_leaves_node_and_secrets_in_agreement() {
    let mut site = Site::start().await;
    site.proxy.hold_requests(|request| request.body["metadata"]["name"] == "demo-peer-etcd");
    let server = site.cluster("demo").await.server("server").await;
    eventually("the third CA to be sent", async || !site.proxy.held_requests().is_empty()).await;
    site.host.kill();
    let second = site.get("Secret", "demo-cca").await.expect("the first two CAs are stored");
    assert_eq!(site.get("Secret", "server").await, None);

    site.proxy.release_requests();
    site.host.restart().await;
    assert_agrees_with_secrets(&site, &server.data().await).await;
    assert_eq!(site.get("Secret", "demo-cca").await, Some(second));
}

#[tokio::test]
async fn when_the_first_server_is_deleted_the_next_inits_with_the_same_token_and_cas() {
    let site = Site::start().await;
    let cluster = site.cluster("demo").await;
    let first = cluster.server("first").await;
    let token = first.data().await.setting("token");
    let second = cluster.server("second").await;
    assert!(second.blocked("WaitingForInitLock").await.contains("Machine first"));

    site.api.delete(&first.owner).await;
    let data = second.data().await;
    assert_eq!(data.setting("token"), token);
    assert_agrees_with_secrets(&site, &data).await;
}

#[tokio::test]
async fn of_five_racing_servers_one_inits_and_no_loser_releases_the_lock() {
    let site = Site::start().await;
    let cluster = site.cluster("demo").await;
    let servers = futures::future::join_all(["a", "b", "c", "d", "e"].map(|name| cluster.server(name))).await;
    let lock = eventually("the lock", async || site.get("ConfigMap", "demo-lock").await).await;
    let information: Value =
        serde_json::from_str(lock["data"]["lock-information"].as_str().unwrap()).unwrap();
    let (winners, losers): (Vec<_>, Vec<_>) =
        servers.iter().partition(|server| information["machineName"] == name(&server.owner));
    assert_agrees_with_secrets(&site, &winners[0].data().await).await;

    // The original released the lock on any error.
    for loser in &losers {
        loser.blocked("WaitingForInitLock").await;
        let broken = site.api.patch(&loser.config, json!({"spec": needs_secret("")})).await;
        eventually("a pass over the broken spec", async || {
            let config = site.api.refresh(&broken).await;
            fixtures::condition(&config, "Blocked").is_some_and(|blocked| {
                blocked["observedGeneration"] == broken["metadata"]["generation"]
                    && blocked["reason"] == "WaitingForInitLock"
            })
        })
        .await;
    }
    assert_eq!(site.get("ConfigMap", "demo-lock").await, Some(lock));
    assert!(site.requests_since(0).iter().all(|request| !request.starts_with("DELETE")));

    site.secret("late", json!({"text": "at last"})).await;
    cluster.set_server("192.0.2.10").await;
    cluster.mark_initialized().await;
    for loser in losers {
        assert_eq!(loser.data().await.setting("server"), "https://192.0.2.10:9345");
    }
    assert_eq!(site.get("ConfigMap", "demo-lock").await, None);
}

#[tokio::test]
async fn a_corrupt_lock_that_guards_nothing_is_replaced() {
    let site = Site::start().await;
    site.api
        .create(fixtures::config_map(&site.namespace, "demo-lock", json!({"lock-information": "?"})))
        .await;
    let server = site.cluster("demo").await.server("server").await;
    assert_agrees_with_secrets(&site, &server.data().await).await;
}

#[tokio::test]
async fn a_secret_that_the_api_server_refuses_shows_in_a_condition() {
    let site = Site::start().await;
    let cluster = site.running_cluster("demo").await;
    let mut frozen = fixtures::secret(&site.namespace, "node", json!({"value": "from an earlier life"}));
    frozen["immutable"] = true.into();
    frozen["metadata"]["ownerReferences"] =
        json!([{"apiVersion": BOOTSTRAP, "kind": "RKE2Config", "name": "node", "uid": "earlier"}]);
    let frozen = site.api.create(frozen).await;
    let node = cluster.worker("node").await;
    assert!(node.blocked("WriteFailed").await.contains("immutable"));

    site.api.delete(&frozen).await;
    assert_eq!(node.data().await.setting("token"), "the-token");
}
