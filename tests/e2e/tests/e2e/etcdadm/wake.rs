//! What a pass has read decides what wakes it: there are no map functions, and no timers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use capstan_testbed::StandIn;
use capstan_testbed::fixtures::CLUSTER_LABEL;

use super::*;

/// A config with no owner. Once it has said so, its passes write nothing.
const SENTINEL: &str = "sentinel";

/// Finished passes by config name.
type Passes = BTreeMap<String, usize>;

/// Two clusters, `a` and `b`, each with two members that wait for a lock.
struct Scene {
    site: Site,
    a: Blocked,
    b: Blocked,
    sentinel: Value,
}

struct Blocked {
    cluster: Value,
    holder: Value,
    lock: Value,
    members: [Member; 2],
}

impl Blocked {
    async fn create(site: &Site, name: &str) -> Self {
        let (api, cluster) = (site.api, site.cluster(name).await);
        let (holder, lock) = occupy_lock(api, &cluster, &format!("{name}-holder")).await;
        let add = async |index| Member::add(api, &cluster, &format!("{name}-{index}")).await;
        let members = [add(0).await, add(1).await];
        for member in &members {
            member.wait_until_blocked_by(api, fixtures::name(&holder)).await;
        }
        Self { cluster, holder, lock, members }
    }
}

impl Scene {
    async fn start() -> Self {
        let site = Site::start().await;
        let (a, b) = (Blocked::create(&site, "a").await, Blocked::create(&site, "b").await);
        let sentinel = site.api.create(fixtures::etcdadm_config(&a.cluster, SENTINEL)).await;
        eventually("the sentinel's status", async || site.api.refresh(&sentinel).await["status"].is_object())
            .await;
        Self { site, a, b, sentinel }
    }

    /// Runs `change`, which must wait for its own effect, and names the configs that it woke.
    async fn woken_by(&self, change: impl Future) -> Vec<String> {
        let before = self.settle().await;
        change.await;
        let after = self.settle().await;
        after
            .into_iter()
            .filter(|(name, count)| before.get(name) != Some(count))
            .map(|(name, _)| name)
            .collect()
    }

    /// Waits until several passes over an unrelated config have gone by with no other among them.
    /// On a slow machine those take longer, as do the passes that they make room for.
    async fn settle(&self) -> Passes {
        eventually("the host to go quiet", async || {
            let before = self.passes();
            for _ in 0..10 {
                self.wake_sentinel().await;
            }
            (self.passes() == before).then_some(before)
        })
        .await
    }

    async fn wake_sentinel(&self) {
        let poke = json!({"metadata": {"annotations": {"poke": fastrand::u64(..).to_string()}}});
        self.wait_for_pass(SENTINEL, self.site.api.patch(&self.sentinel, poke)).await;
    }

    async fn wait_for_pass(&self, config: &str, cause: impl Future) {
        let passes = || self.site.host.passes(&self.site.namespace, config);
        let before = passes();
        cause.await;
        let caused = Instant::now();
        eventually(format!("a pass over {config}"), async || passes() > before).await;
        if config != SENTINEL {
            println!("{config} had its pass within {:?}", caused.elapsed());
        }
    }

    fn passes(&self) -> Passes {
        let mut passes = Passes::new();
        for line in self.site.host.logs() {
            if line.message() == "pass finished" && line.field("object") != SENTINEL {
                *passes.entry(line.field("object").to_owned()).or_default() += 1;
            }
        }
        passes
    }
}

#[tokio::test]
async fn a_change_to_a_machine_wakes_its_own_config_and_no_other() {
    let scene = Scene::start().await;
    let (api, member) = (scene.site.api, &scene.a.members[0]);

    let moved = json!({"metadata": {"labels": {CLUSTER_LABEL: "b"}}});
    let woken = scene.woken_by(async {
        scene.wait_for_pass("a-0", api.patch(&member.machine, moved)).await;
        member.wait_until_blocked_by(api, "b-holder").await;
    });

    assert_eq!(woken.await, ["a-0"]);
}

#[tokio::test]
async fn a_change_to_a_cluster_wakes_its_members_and_no_others() {
    let scene = Scene::start().await;
    let (api, cluster) = (scene.site.api, &scene.a.cluster);

    for paused in [true, false] {
        let change = scene.wait_for_pass("a-0", api.patch(cluster, json!({"spec": {"paused": paused}})));
        assert_eq!(scene.woken_by(change).await, ["a-0", "a-1"], "paused: {paused}");
    }
}

#[tokio::test]
async fn a_cluster_that_comes_late_wakes_the_member_that_missed_it() {
    let scene = Scene::start().await;
    let api = scene.site.api;
    let cluster = fixtures::cluster(&scene.site.namespace, "late");
    let member = Member::add(api, &cluster, "late-0").await;

    let woken = scene.woken_by(async {
        api.create(cluster).await;
        assert!(is_init(&member.wait_for_data(api).await));
    });

    assert_eq!(woken.await, ["late-0"]);
}

#[tokio::test]
async fn the_end_of_a_lock_or_of_its_holder_wakes_those_waiting_for_it_and_no_others() {
    let scene = Scene::start().await;
    let api = scene.site.api;

    for (blocked, obstacle) in [(&scene.a, &scene.a.lock), (&scene.b, &scene.b.holder)] {
        let [first, second] = &blocked.members;
        let woken = scene.woken_by(async {
            scene.wait_for_pass(first.name(), api.delete(obstacle)).await;
            let has_data = async || first.data(api).await.or(second.data(api).await).is_some();
            eventually("one of them to init", has_data).await;
            let heir = lock_holder(api, &blocked.cluster).await.unwrap();
            let (founder, other) = if heir == first.name() { (first, second) } else { (second, first) };
            founder.wait_for_data(api).await;
            other.wait_until_blocked_by(api, &heir).await;
        });
        assert_eq!(woken.await, [first.name(), second.name()]);
    }
}

#[tokio::test]
async fn each_missing_secret_wakes_the_joiners_that_lack_it_and_no_others() {
    let scene = Scene::start().await;
    let (api, namespace) = (scene.site.api, &scene.site.namespace);
    let initialized = json!({"conditions": [fixtures::true_condition("ManagedEtcdInitialized")]});
    for (blocked, missing) in [(&scene.a, "a-etcd-init"), (&scene.b, "b-etcd-init")] {
        api.patch_status(&blocked.cluster, initialized.clone()).await;
        for member in &blocked.members {
            member.wait_until_blocked_by(api, missing).await;
        }
    }

    let address = fixtures::secret(namespace, "a-etcd-init", json!({"address": StandIn::ETCD_ADDRESS}));
    let woken = scene.woken_by(async {
        scene.wait_for_pass("a-0", api.create(address)).await;
        for member in &scene.a.members {
            member.wait_until_blocked_by(api, "a-managed-etcd").await;
        }
    });
    assert_eq!(woken.await, ["a-0", "a-1"]);

    let ca =
        fixtures::secret(namespace, "a-managed-etcd", json!({"tls.crt": "certificate", "tls.key": "key"}));
    let woken = scene.woken_by(async {
        api.create(ca).await;
        for member in &scene.a.members {
            assert!(is_join(&member.wait_for_data(api).await));
        }
    });
    assert_eq!(woken.await, ["a-0", "a-1"]);
}

#[tokio::test]
async fn changes_to_objects_and_fields_that_no_pass_has_read_wake_nothing() {
    let scene = Scene::start().await;
    let (api, namespace) = (scene.site.api, &scene.site.namespace);

    let woken = scene.woken_by(async {
        api.create(fixtures::secret(namespace, "unrelated", json!({}))).await;
        api.create(fixtures::config_map(namespace, "unrelated", json!({}))).await;
        api.patch_status(&scene.a.members[0].machine, json!({"phase": "Pending"})).await;
        api.patch_status(&scene.a.cluster, json!({"phase": "Provisioned"})).await;
        scene.site.cluster("unrelated").await;
    });

    assert_eq!(woken.await, [""; 0]);
}

#[tokio::test]
async fn neither_waiting_nor_finished_members_cause_a_pass_or_a_request_as_time_goes_by() {
    let scene = Scene::start().await;
    let (site, api) = (&scene.site, scene.site.api);
    let finished = site.cluster("finished").await;
    Member::add(api, &finished, "finished-0").await.wait_for_data(api).await;
    StandIn::mark_etcd_initialized(api, &finished).await.unwrap();
    Member::add(api, &finished, "finished-1").await.wait_for_data(api).await;
    api.patch_status(
        &scene.b.cluster,
        json!({"conditions": [fixtures::true_condition("ManagedEtcdInitialized")]}),
    )
    .await;
    for member in &scene.b.members {
        member.wait_until_blocked_by(api, "b-etcd-init").await;
    }
    let passes = scene.settle().await;
    let requests = site.proxy.request_count();

    // Longer than the 30 seconds at which the Go controller polls for the lock.
    tokio::time::sleep(Duration::from_secs(33)).await;

    assert_eq!(scene.passes(), passes);
    let later: Vec<_> =
        site.proxy.requests().into_iter().filter(|it| !it.is_watch()).skip(requests).collect();
    assert!(later.is_empty(), "{later:?}");
}
