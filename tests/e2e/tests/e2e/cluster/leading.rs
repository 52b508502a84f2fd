//! What a leader and a standby each may do, and how one becomes the other.

use std::time::SystemTime;

use capstan_testbed::Cli;

use super::*;

/// A leader, and a standby that has compiled its plugin and listed its kind.
async fn replicas(times: [[&str; 3]; 2], configure: fn(HostBuilder, &Host) -> HostBuilder) -> (Stage, Stage) {
    let plane = ControlPlane::shared().await;
    let leader =
        Stage::on(plane, |host, namespace| electing(host.namespace(namespace), namespace, times[0])).await;
    logged(&leader.host, "became the leader").await;
    let (proxy, namespace) = (lagging_proxy(plane).await, leader.namespace.clone());
    let host = Host::builder(plane).plugin("scripted").through(&proxy).namespace(&namespace);
    let host = configure(electing(host, &namespace, times[1]), &leader.host).start().await;
    host.wait_for_controller("scripted").await;
    let standby = Stage { host, proxy, api: leader.api.clone(), namespace };
    (leader, standby)
}

async fn lease(stage: &Stage) -> Value {
    stage.api.get(LEASE_API, "Lease", &stage.namespace, "capstan").await.unwrap()
}

#[tokio::test]
async fn sigterm_hands_over_to_a_standby_that_wrote_nothing_and_first_catches_up() {
    let (leader, standby) = replicas([LONG_LEASE; 2], |host, _| host).await;
    standby.proxy.hold_events("scripts");
    let script = leader.script("s", json!([step("echo", [json!(1)])])).await;
    leader.expect(&script, "/0", json!(1)).await;
    eventually("the standby to watch the Lease", async || !watches_of(&standby.proxy, "/leases").is_empty())
        .await;
    assert!(!standby.proxy.requests().iter().any(Request::is_write));

    let signalled = SystemTime::now();
    assert!(leader.host.terminate().await.success());
    let takeover = logged(&standby.host, "became the leader").await;
    // No event has told it of this Script.
    let pass = logged(&standby.host, "pass finished").await;
    let since = |line: &LogLine| line.time().duration_since(signalled).unwrap();
    println!("after SIGTERM: a new leader in {:?}, its first pass in {:?}", since(&takeover), since(&pass));
    assert!(!standby.proxy.requests().iter().any(|it| it.is_write() && !it.path.contains("/leases")));
    let spec = lease(&standby).await["spec"].take();
    assert_eq!(spec["holderIdentity"], takeover.field("identity"));
    assert_eq!([&spec["leaseTransitions"], &spec["leaseDurationSeconds"]], [1, 3600]);
}

#[tokio::test]
async fn a_leader_frozen_in_the_middle_of_a_plan_sends_no_more_of_it() {
    // One data folder, as when both run on one machine with the default.
    let (leader, standby) = replicas([SHORT_LEASE, SAFE_LEASE], |host, leader| host.folders_of(leader)).await;
    leader.proxy.hold_requests(|request| request.path.ends_with("/configmaps/first"));
    let script =
        leader.script("s", json!(["first", "second"].map(|it| step("apply", [new_config_map(it)])))).await;
    eventually("the first write", async || !leader.proxy.held_requests().is_empty()).await;
    leader.host.freeze();
    leader.proxy.release_requests();

    standby.expect(&script, "", json!([null, null])).await;
    leader.host.thaw();
    assert_eq!(leader.host.wait_for_exit().await.code(), Some(1));
    assert!(has_logged(&leader.host, "lost the lease"));
    assert_eq!(leader.requests("PATCH", "/configmaps/second").len(), 0);
    assert!(standby.stored_map("second").await.is_some());
}

#[tokio::test]
async fn a_leader_outlasts_a_lost_reply_and_a_deleted_lease_but_not_another_holder() {
    let plane = ControlPlane::shared().await;
    let stage = Stage::on(plane, |host, it| electing(host.namespace(it), it, ["10m", "5m", "200ms"])).await;
    let identity = logged(&stage.host, "became the leader").await.field("identity").to_owned();
    stage.proxy.drop_reply(|request| request.method == "PUT");
    eventually("a lost reply", async || stage.proxy.dropped_replies() > 0).await;
    let before = lease(&stage).await;
    eventually("a renewal", async || lease(&stage).await["spec"] != before["spec"]).await;

    stage.api.delete(&before).await;
    let again = eventually("the Lease", async || {
        stage.api.get(LEASE_API, "Lease", &stage.namespace, "capstan").await
    })
    .await;
    assert_eq!(again["spec"]["holderIdentity"], identity);
    stage.settle().await;

    stage.api.patch(&again, json!({"spec": {"holderIdentity": "usurper"}})).await;
    assert_eq!(stage.host.wait_for_exit().await.code(), Some(1));
    assert!(has_logged(&stage.host, "usurper"));
    assert_eq!(lease(&stage).await["spec"]["holderIdentity"], "usurper");
}

#[tokio::test]
async fn a_standby_installs_no_crd_until_it_leads() {
    let plane = ControlPlane::start().await;
    let (api, proxy) = (plane.api(), Proxy::start(&plane).await);
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 3600});
    let metadata = json!({"namespace": "default", "name": "capstan"});
    let lease = api
        .create(json!({"apiVersion": LEASE_API, "kind": "Lease", "metadata": metadata, "spec": spec}))
        .await;
    let host =
        Host::builder(&plane).plugin("scripted").through(&proxy).arg("--leader-elect=true").start().await;
    let has_looked = || proxy.requests().iter().any(|it| it.path.ends_with("/scripts.test.capstan.dev"));
    eventually("a look for the CRD", async || has_looked()).await;
    host.status("scripted").await;
    assert!(!proxy.requests().iter().any(Request::is_write));

    api.patch(&lease, json!({"spec": {"holderIdentity": null}})).await;
    host.wait_for_controller("scripted").await;
}

#[tokio::test]
async fn times_that_would_allow_two_leaders_are_refused() {
    let run = Cli::new("run").option("--plugins", ".").arg("--leader-elect");
    let printed = run.option("--leader-elect-renew-deadline", "15s").run().await;
    assert!(
        printed.code == 1 && printed.stderr.contains("--leader-elect-lease-duration must be longer"),
        "{printed:?}"
    );
}
