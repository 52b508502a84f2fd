//! What a pass has read decides what wakes it: there are no map functions, and no timers.
//!
//! A waiting config is not retried, and the resync is ten minutes away. So one that goes on within
//! a test's deadline was woken by the change.

use std::cell::Cell;

use super::*;

/// A site with configs that no change to the cluster under test may wake.
struct Scene {
    site: Site,
    /// Waits for the control plane of another cluster.
    bystander: Node,
    /// Has no owner. Its passes show that the host has worked through what came before.
    sentinel: Value,
    pokes: Cell<usize>,
}

impl Scene {
    async fn start() -> Self {
        let site = Site::start().await;
        let other = site.cluster("other").await;
        let bystander = other.worker("bystander").await;
        bystander.blocked("WaitingForControlPlane").await;
        let sentinel = site.api.create(other.config("sentinel", json!({}))).await;
        Self { site, bystander, sentinel, pokes: Cell::new(0) }
    }

    fn passes(&self, config: &Value) -> usize {
        self.site.host.passes(&self.site.namespace, name(config))
    }

    /// The passes that these nodes have had, once that number has stopped growing.
    async fn settled_passes(&self, nodes: &[&Node]) -> usize {
        let count = || nodes.iter().map(|node| self.passes(&node.config)).sum::<usize>();
        eventually("the host to go quiet", async || {
            let before = count();
            for _ in 0..3 {
                let (seen, poke) = (self.passes(&self.sentinel), self.pokes.replace(self.pokes.get() + 1));
                self.site
                    .api
                    .patch(&self.sentinel, json!({"spec": {"preRKE2Commands": [poke.to_string()]}}))
                    .await;
                eventually("the sentinel's pass", async || self.passes(&self.sentinel) > seen).await;
            }
            (count() == before).then_some(before)
        })
        .await
    }

    /// Requires that `change` gets these waiting nodes their data, and wakes nothing else.
    async fn expect_wake(&self, nodes: &[&Node], change: impl Future) {
        self.settled_passes(nodes).await;
        let before = self.settled_passes(&[&self.bystander]).await;
        change.await;
        for node in nodes {
            node.data().await;
        }
        assert_eq!(self.settled_passes(&[&self.bystander]).await, before, "the bystander was woken");
    }
}

#[tokio::test]
async fn a_machine_without_a_version_is_a_condition_and_wakes_its_config_when_it_gets_one() {
    let scene = Scene::start().await;
    let (api, cluster) = (scene.site.api, scene.site.running_cluster("demo").await);
    let node =
        cluster.add("node", json!({}), |cluster, config| fixtures::machine(&cluster.object, config)).await;
    assert!(node.blocked("VersionNotFound").await.contains("spec.version"));

    let before = scene.settled_passes(&[&node]).await;
    api.patch(&node.owner, json!({"spec": {"providerID": "example://unread"}})).await;
    assert_eq!(scene.settled_passes(&[&node]).await, before, "a field that it does not read woke it");

    scene.expect_wake(&[&node], api.patch(&node.owner, json!({"spec": {"version": VERSION}}))).await;
    assert!(node.data().await.runs(VERSION));
}

#[tokio::test]
async fn a_machine_pool_wakes_its_config_for_its_first_version_and_for_the_next() {
    let scene = Scene::start().await;
    let (api, cluster) = (scene.site.api, scene.site.running_cluster("demo").await);
    let pool = cluster
        .add("pool", json!({}), |cluster, config| fixtures::machine_pool(&cluster.object, config))
        .await;
    pool.blocked("VersionNotFound").await;

    let set_version =
        |version| api.patch(&pool.owner, json!({"spec": {"template": {"spec": {"version": version}}}}));
    scene.expect_wake(&[&pool], set_version(VERSION)).await;
    assert!(pool.data().await.runs(VERSION));
    set_version("v1.34.1+rke2r1").await;
    eventually("the new version", async || pool.data().await.runs("v1.34.1+rke2r1")).await;
}

#[tokio::test]
async fn a_cluster_wakes_the_configs_of_its_machines_and_its_pools() {
    let scene = Scene::start().await;
    let cluster = scene.site.cluster_with_infrastructure("demo", false).await;
    cluster.open_for_joins().await;
    let nodes = [
        &cluster.server("server").await,
        &cluster.worker("worker").await,
        &cluster.add("pool", json!({}), Cluster::pool).await,
    ];
    for node in nodes {
        node.blocked("WaitingForClusterInfrastructure").await;
    }
    let provisioned = json!({"initialization": {"infrastructureProvisioned": true}});
    scene.expect_wake(&nodes, scene.site.api.patch_status(&cluster.object, provisioned)).await;
}

#[tokio::test]
async fn the_control_planes_first_address_wakes_those_who_join_it_and_ipv6_gets_brackets() {
    let scene = Scene::start().await;
    let cluster = scene.site.cluster("demo").await;
    scene.site.secret("demo-token", json!({"value": "the-token"})).await;
    cluster.mark_initialized().await;
    let nodes = [&cluster.server("server").await, &cluster.worker("worker").await];
    for node in nodes {
        node.blocked("WaitingForServer").await;
    }
    scene.expect_wake(&nodes, cluster.set_server("2001:db8::10")).await;
    for node in nodes {
        assert_eq!(node.data().await.setting("server"), "https://[2001:db8::10]:9345");
    }
}

#[tokio::test]
async fn a_late_secret_wakes_the_config_that_needs_it() {
    let scene = Scene::start().await;
    let cluster = scene.site.running_cluster("demo").await;
    let node = cluster.add("node", needs_secret(""), Cluster::worker_machine).await;
    eventually("the Secret to be named", async || node.blocked("ReferenceNotFound").await.contains("/late"))
        .await;
    scene.expect_wake(&[&node], scene.site.secret("late", json!({"text": "at last"}))).await;
    assert_eq!(node.data().await.file("/etc/late"), "at last");
}

#[tokio::test]
async fn a_config_that_is_gone_is_not_woken_by_what_it_waited_for() {
    let scene = Scene::start().await;
    let cluster = scene.site.running_cluster("demo").await;
    let gone = cluster.add("gone", needs_secret(""), Cluster::worker_machine).await;
    let kept = cluster.add("kept", needs_secret(""), Cluster::worker_machine).await;
    gone.blocked("ReferenceNotFound").await;
    scene.site.api.delete(&gone.config).await;

    let before = scene.settled_passes(&[&gone]).await;
    scene.expect_wake(&[&kept], scene.site.secret("late", json!({"text": "at last"}))).await;
    assert_eq!(
        (scene.settled_passes(&[&gone]).await, scene.site.get("Secret", "gone").await),
        (before, None)
    );
}
