//! Two replicas found many etcd clusters, and the leader comes to grief in the middle.

use std::collections::BTreeSet;
use std::time::SystemTime;

use capstan_testbed::fixtures::ETCDADM;
use capstan_testbed::{StandIn, seed};
use futures::future::join_all;

use super::*;

const CLUSTERS: usize = 10;
const MEMBERS: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Killed,
    Frozen,
    CutOff,
    Terminated,
}

#[tokio::test]
async fn a_killed_leader_leaves_one_init_for_each_cluster_and_nothing_unserved() {
    fail_over(Mishap::Killed).await;
}

#[tokio::test]
async fn so_does_one_that_is_frozen_past_its_lease() {
    fail_over(Mishap::Frozen).await;
}

#[tokio::test]
async fn so_does_one_that_is_cut_off() {
    fail_over(Mishap::CutOff).await;
}

#[tokio::test]
async fn so_does_one_that_is_terminated() {
    fail_over(Mishap::Terminated).await;
}

async fn fail_over(mishap: Mishap) {
    let plane = ControlPlane::shared().await;
    let (api, namespace) = (plane.api(), &plane.api().fresh_namespace().await);
    let proxies = [Proxy::start(plane).await, Proxy::start(plane).await];
    let replica = async |proxy, times| {
        let host = Host::builder(plane).plugin("etcdadm").namespace(namespace).through(proxy);
        let host = electing(host, namespace, times).start().await;
        host.wait_for_controller("etcdadm").await;
        host
    };
    let times = if let Mishap::Terminated = mishap { LONG_LEASE } else { SHORT_LEASE };
    let leader = replica(&proxies[0], times).await;
    logged(&leader, "became the leader").await;
    let standby = replica(&proxies[1], SAFE_LEASE).await;

    // Each member takes two writes at the least, so this falls within the work.
    let writes = fastrand::Rng::with_seed(seed()).usize(CLUSTERS..CLUSTERS * MEMBERS);
    proxies[0].allow_writes(writes, is_work);
    let _core = StandIn::with_managed_etcd(api, namespace);
    join_all((0..CLUSTERS).map(async |index| {
        let cluster = api.create(fixtures::cluster(namespace, &format!("c{index}"))).await;
        for member in 0..MEMBERS {
            let config = fixtures::etcdadm_config(&cluster, &format!("c{index}-{member}"));
            let machine = api.create(fixtures::machine(&cluster, &config)).await;
            api.create(fixtures::owned_by(config, &machine)).await;
        }
    }))
    .await;
    eventually("the leader to be in the middle of it", async || {
        assert!(leader.is_running(), "the leader ended too soon");
        !proxies[0].held_requests().is_empty()
    })
    .await;
    assert!(!proxies[1].requests().iter().any(Request::is_write), "the standby wrote");

    let began = SystemTime::now();
    match mishap {
        Mishap::Killed => leader.kill(),
        Mishap::Frozen => leader.freeze(),
        Mishap::CutOff => proxies[0].refuse_connections(),
        Mishap::Terminated => {
            let (status, ()) = tokio::join!(leader.terminate(), async {
                logged(&leader, "stopping").await;
                proxies[0].release_requests();
            });
            assert!(status.success());
        }
    }
    let takeover = logged(&standby, "became the leader").await.time();
    let first_pass = logged(&standby, "pass finished").await.time();
    let [takeover, first_pass] = [takeover, first_pass].map(|time| time.duration_since(began).unwrap());
    println!("{mishap:?}: a new leader in {takeover:?}, its first pass in {first_pass:?}");
    if let Mishap::Frozen = mishap {
        // Its writes in flight land late, in the middle of the new leader's.
        proxies[0].release_requests();
        leader.thaw();
    }
    if let Mishap::Frozen | Mishap::CutOff = mishap {
        assert_eq!(leader.wait_for_exit().await.code(), Some(1));
        assert!(has_logged(&leader, "lost the lease"));
    }

    eventually("every member to be ready", async || {
        api.list(ETCDADM, "EtcdadmConfig", namespace).await.iter().all(|it| it["status"]["ready"] == true)
    })
    .await;
    let secrets = api.list("v1", "Secret", namespace).await;
    assert_eq!(secrets.len(), CLUSTERS * (MEMBERS + 2), "each cluster has its data, a CA and an address");
    let founders: BTreeSet<_> =
        secrets.iter().filter(|it| is_init(it)).map(|it| fixtures::name(it).to_owned()).collect();
    let founded: BTreeSet<_> = founders.iter().map(|name| name.split('-').next()).collect();
    assert_eq!([founders.len(), founded.len()], [CLUSTERS; 2], "{founders:?}");

    let sent = proxies.iter().flat_map(Proxy::requests).filter(|request| is_init(&request.body));
    let member =
        |it: Request| it.body["metadata"]["name"].as_str().or(it.path.rsplit('/').next()).unwrap().to_owned();
    assert_eq!(sent.map(member).collect::<BTreeSet<_>>(), founders, "init data was sent for another member");
}

fn is_work(request: &Request) -> bool {
    request.is_write() && request.path.contains("/namespaces/") && !request.path.contains("/leases")
}

fn is_init(secret: &Value) -> bool {
    secret["data"]["value"].is_string() && fixtures::secret_text(secret, "value").contains("etcdadm init")
}
