//! The objects that the benchmarks serve: etcd members that join a cluster.

use capstan_testbed::{Api, StandIn, fixtures};
use serde_json::{Value, json};

/// A cluster whose etcd is up, with the configs of its joining members.
pub async fn joiners(api: &Api, namespace: &str, members: usize) -> Vec<Value> {
    let cluster = api.create(fixtures::cluster(namespace, "demo")).await;
    StandIn::mark_etcd_initialized(api, &cluster).await.expect("marking a cluster");
    // Of the size of an RSA-2048 CA. The provider passes it on unread.
    let pem = |lines| {
        std::iter::repeat_with(|| format!("{:032x}{:032x}\n", fastrand::u128(..), fastrand::u128(..)))
            .take(lines)
            .collect::<String>()
    };
    api.create(fixtures::secret(
        namespace,
        "demo-managed-etcd",
        json!({"tls.crt": pem(17), "tls.key": pem(26)}),
    ))
    .await;
    let mut configs = Vec::new();
    for index in 0..members {
        let config = fixtures::etcdadm_config(&cluster, &format!("etcd-{index}"));
        let machine = api.create(fixtures::machine(&cluster, &config)).await;
        configs.push(api.create(fixtures::owned_by(config, &machine)).await);
    }
    configs
}
