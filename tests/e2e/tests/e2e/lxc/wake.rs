//! What wakes an LXCMachine. None of these waits has a timer that is due within a test.

use super::*;

#[tokio::test]
async fn an_lxc_cluster_wakes_the_machines_of_its_cluster() {
    let daemon = MockDaemon::start().await;
    let site = Site::start(daemon.identity()).await;
    let machines = [site.plain_machine("cp").await, site.plain_machine("w").await];
    let all_say = async |part| {
        for machine in &machines {
            site.expect_message(machine, part).await;
        }
    };
    all_say("Cluster demo has no LXCCluster").await;

    let spec = json!({"secretRef": {"name": "absent"}, "loadBalancer": {"external": {}}});
    let cluster = site.api.create(owned_by(site.object("LXCCluster", "demo", spec), &site.cluster)).await;
    all_say("Secret absent does not exist").await;

    site.api.patch(&cluster, json!({"spec": {"secretRef": {"name": "login"}}})).await;
    for machine in &machines {
        site.expect(machine, "True").await;
    }
}

#[tokio::test]
async fn the_watch_filter_picks_the_machines_and_what_they_read_still_wakes_them() {
    let daemon = MockDaemon::start().await;
    let site =
        Site::with(daemon.identity(), json!({"nodePatch": false}), |host| host.watch_filter("blue")).await;
    let label = |value| json!({"metadata": {"labels": {"cluster.x-k8s.io/watch-filter": value}}});
    let (other, ours) = (site.plain_machine("other").await, site.plain_machine("ours").await);
    site.api.patch(&other, label("green")).await;
    site.api.patch(&ours, label("blue")).await;
    site.expect(&ours, "WaitingForClusterInfrastructure").await;

    site.lxc_cluster(json!({"external": {}})).await;
    site.expect(&ours, "True").await;
    assert_eq!(["other", "demo"].map(|name| site.host.passes(&site.namespace, name)), [0, 0]);
    assert_eq!(daemon.mock().instances.keys().collect::<Vec<_>>(), ["ours"]);

    site.api.patch(&other, label("blue")).await;
    site.expect(&other, "True").await;
}
