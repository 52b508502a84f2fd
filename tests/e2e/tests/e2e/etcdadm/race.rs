//! Many clusters at once, under a host that keeps being killed.

use std::time::Duration;

use capstan_testbed::{StandIn, seed};

use super::*;

const CLUSTERS: usize = 20;
const MEMBERS: usize = 5;
const MOST_WRITES_IN_A_LIFE: usize = 30;

#[tokio::test]
async fn twenty_racing_clusters_each_get_one_init_and_one_ca_however_the_host_is_killed() {
    let mut random = fastrand::Rng::with_seed(seed());

    let mut site = Site::start().await;
    let api = site.api;
    site.host.kill();
    let mut clusters = Vec::new();
    for index in 0..CLUSTERS {
        let cluster = site.cluster(&format!("c{index}")).await;
        let names: Vec<_> = (0..MEMBERS).map(|member| format!("c{index}-{member}")).collect();
        let members =
            futures::future::join_all(names.iter().map(|name| Member::add(api, &cluster, name))).await;
        clusters.push((cluster, members));
    }
    let _core = StandIn::with_managed_etcd(api, &site.namespace);

    let mut kills = 0;
    loop {
        let writes = random.usize(1..=MOST_WRITES_IN_A_LIFE);
        let last_write = site.proxy.allow_writes(writes, |write| write.path.contains("/namespaces/"));
        site.host.restart().await;
        tokio::select! {
            () = last_write.notified() => {}
            () = convergence(&site) => break,
        }
        // Before, while or after the server handles that write.
        tokio::time::sleep(Duration::from_millis(random.u64(..10))).await;
        site.host.kill();
        kills += 1;
        assert!(kills < 200, "the work does not advance");
    }
    println!("the host was killed {kills} times");
    // Each member takes two writes at the least.
    assert!(
        kills >= CLUSTERS * MEMBERS * 2 / MOST_WRITES_IN_A_LIFE,
        "only {kills} kills fell within the work"
    );
    site.proxy.release_requests();

    let mut founders = Vec::new();
    for (cluster, members) in &clusters {
        let ca = site.get("Secret", &format!("{}-managed-etcd", name(cluster))).await.unwrap();
        let mut inits = Vec::new();
        for member in members {
            let data = member.data(api).await.unwrap();
            assert!(holds_ca(&data, "/etc/etcd/pki", &ca), "{} lacks the stored CA", member.name());
            assert_ne!(is_init(&data), is_join(&data), "{} must either init or join", member.name());
            inits.extend(is_init(&data).then(|| member.name().to_owned()));
        }
        assert_eq!(inits.len(), 1, "{} was founded by {inits:?}", name(cluster));
        founders.extend(inits);
        eventually("the lock to be cleared", async || lock_holder(api, cluster).await.is_none()).await;
    }
    founders.sort();
    assert_eq!(site.would_be_founders(), founders, "some init data was sent and later replaced");
    let secrets = api.list("v1", "Secret", &site.namespace).await;
    assert_eq!(secrets.len(), CLUSTERS * (MEMBERS + 2), "each cluster has its data, a CA and an address");
}

async fn convergence(site: &Site) {
    eventually("every member to be ready", async || {
        site.api.list(ETCDADM, "EtcdadmConfig", &site.namespace).await.iter().all(is_ready)
    })
    .await;
}
