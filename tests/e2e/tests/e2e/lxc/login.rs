//! The identity Secret, over real TLS.

use super::*;

#[tokio::test]
async fn another_daemons_certificate_is_refused_until_the_secret_is_mended() {
    let (daemon, other) = (MockDaemon::start().await, MockDaemon::start().await);
    let mut identity = daemon.identity();
    identity["server-crt"] = other.identity()["server-crt"].take();
    let site = Site::start(identity).await;
    let cluster = site.lxc_cluster(json!({"external": {}})).await;
    site.expect_message(&cluster, "certificate").await;

    let secret = site.api.get("v1", "Secret", &site.namespace, "login").await.unwrap();
    site.api.patch(&secret, json!({"stringData": daemon.identity()})).await;
    site.expect(&cluster, "True").await;
    let key = daemon.identity()["client-key"].as_str().unwrap().lines().nth(1).unwrap().to_owned();
    assert!(!site.host.logs().iter().any(|line| line.text.contains(&key)));
}

#[tokio::test]
async fn a_daemon_outside_the_grants_says_what_to_grant() {
    let daemon = MockDaemon::start().await;
    let another_port = plugin_file(json!({})).replace(r#"["127.0.0.1"]"#, r#"["127.0.0.1"],"ports":[1]"#);
    let site = Site::with(daemon.identity(), json!({}), |host| host.file("lxc.yaml", another_port)).await;
    site.expect_message(&site.lxc_cluster(json!({"external": {}})).await, "grants.network").await;
}
