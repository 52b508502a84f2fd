//! Who may run `etcdadm init`.

use capstan_testbed::StandIn;

use super::*;

#[tokio::test]
async fn a_deleted_holders_lock_passes_to_exactly_one_waiting_member() {
    let site = Site::start().await;
    let (api, cluster) = (site.api, site.cluster("demo").await);
    let (holder, _) = occupy_lock(api, &cluster, "holder").await;
    let mut members = Vec::new();
    for name in ["etcd-0", "etcd-1", "etcd-2"] {
        let member = Member::add(api, &cluster, name).await;
        member.wait_until_blocked_by(api, "holder").await;
        members.push(member);
    }

    api.delete(&holder).await;

    let heir =
        eventually("a new holder", async || lock_holder(api, &cluster).await.filter(|it| it != "holder"))
            .await;
    for member in &members {
        if member.name() == heir {
            assert!(is_init(&member.wait_for_data(api).await));
        } else {
            member.wait_until_blocked_by(api, &heir).await;
        }
    }
    assert_eq!(site.would_be_founders(), [heir]);
}

/// The Go controller looks for the holder in `eksa-system`, wherever the cluster is.
#[tokio::test]
async fn a_holder_is_looked_for_in_its_clusters_namespace_and_keeps_the_lock_while_it_lives() {
    let plane = ControlPlane::start().await;
    let api = plane.api();
    let host = Host::builder(&plane).plugin("etcdadm").start().await;
    host.wait_for_controller("etcdadm").await;
    api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
    let populate = async |namespace: &str| {
        api.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await;
        let cluster = api.create(fixtures::cluster(namespace, "demo")).await;
        let (holder, lock) = occupy_lock(api, &cluster, "holder").await;
        let member = Member::add(api, &cluster, "etcd-0").await;
        member.wait_until_blocked_by(api, "holder").await;
        (holder, lock, member)
    };
    let team_a = populate("team-a").await;
    let (holder_b, _, member_b) = populate("team-b").await;
    let eksa_system = populate("eksa-system").await;

    api.delete(&holder_b).await;

    assert!(is_init(&member_b.wait_for_data(api).await), "a namesake elsewhere is not the holder");
    for (_, lock, member) in [team_a, eksa_system] {
        assert_eq!(api.refresh(&lock).await, lock);
        assert_eq!(member.data(api).await, None);
    }
}

#[tokio::test]
async fn a_live_holder_keeps_the_lock_though_the_cache_has_never_seen_it() {
    let site = Site::start().await;
    let (api, cluster) = (site.api, site.cluster("demo").await);
    let config = fixtures::etcdadm_config(&cluster, "etcd-0");
    let machine = api.create(fixtures::machine(&cluster, &config)).await;
    // A member of another cluster shows that the cache has got as far as that Machine.
    Member::add(api, &site.cluster("other").await, "other-0").await.wait_for_data(api).await;

    site.proxy.hold_events("machines");
    let (_, lock) = occupy_lock(api, &cluster, "holder").await;
    let member = Member { config: api.create(fixtures::owned_by(config, &machine)).await, machine };

    member.wait_until_blocked_by(api, "holder").await;
    assert_eq!(api.refresh(&lock).await, lock);
    assert_eq!(site.would_be_founders(), ["other-0"]);
}

#[tokio::test]
async fn a_member_with_a_stale_cluster_cannot_init_after_the_lock_was_cleared() {
    let site = Site::start().await;
    let (api, cluster) = (site.api, site.cluster("demo").await);
    Member::add(api, &cluster, "etcd-0").await.wait_for_data(api).await;
    let late = Member::add(api, &cluster, "etcd-1").await;
    late.wait_until_blocked_by(api, "etcd-0").await;

    site.proxy.hold_events("clusters");
    StandIn::mark_etcd_initialized(api, &cluster).await.unwrap();
    api.delete(&site.get("ConfigMap", "demo-etcd-lock").await.unwrap()).await;

    // The cached Cluster still calls for an init, and the lock is free.
    let data = late.wait_for_data(api).await;
    assert!(is_join(&data) && !is_init(&data));
    assert_eq!(site.would_be_founders(), ["etcd-0"]);
    eventually("the lock to be free again", async || lock_holder(api, &cluster).await.is_none()).await;
}

#[tokio::test]
async fn a_founder_that_never_hears_back_about_its_lock_or_its_ca_still_uses_the_stored_ca() {
    let site = Site::start().await;
    let (api, cluster) = (site.api, site.cluster("demo").await);
    for object in ["demo-etcd-lock", "demo-managed-etcd"] {
        site.proxy.drop_reply(move |request| request.body["metadata"]["name"] == object);
    }

    let data = Member::add(api, &cluster, "etcd-0").await.wait_for_data(api).await;

    assert_eq!(site.proxy.dropped_replies(), 2);
    assert!(is_init(&data));
    assert!(holds_ca(&data, "/etc/etcd/pki", &site.get("Secret", "demo-managed-etcd").await.unwrap()));
    assert_eq!(lock_holder(api, &cluster).await.as_deref(), Some("etcd-0"));
}
