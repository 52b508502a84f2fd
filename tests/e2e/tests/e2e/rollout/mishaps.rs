//! Restarts, damage and unlucky orders, none of which may put an unproven version to work.

use std::fs;
use std::time::Duration;

use capstan_testbed::Cli;

use super::*;

/// Variant `b` is held for what it would have done in a past pass. No object shows that any more.
async fn with_b_held() -> (Fleet, Wasm) {
    let fleet = Fleet::new().await;
    fleet.answers_to("past", json!([only("b", step("delete", [config_map("victim")]))])).await;
    let (b, _) = fleet.roll_out("b", "held").await;
    (fleet, b)
}

#[tokio::test]
async fn a_hold_outlasts_a_restart_that_loses_its_evidence() {
    let (mut fleet, b) = with_b_held().await;
    fleet.host.restart().await;
    fleet.wait_for("held", &b).await;
    assert_eq!(fleet.live_variant().await, "a");
}

#[tokio::test]
async fn a_restart_beside_a_slow_neighbour_still_compares_a_new_file() {
    let mut fleet = Fleet::new().await;
    fleet.script("s", json!([only("b", trap("oops"))])).await;
    fleet.host.kill();
    fleet.host.put("a-slow-start.wasm", Wasm::built("endless-describe").bytes());
    fleet.host.put("a-slow-start.yaml", document(json!({"limits": {"cpuTime": "2s"}})));
    let b = fleet.offer("b").await;
    fleet.host.restart().await;
    fleet.host.wait_for_rejection(PLUGIN, &b).await;
    assert_eq!(fleet.live_variant().await, "a");
}

#[tokio::test]
async fn nothing_serves_unproven_when_the_saved_version_is_damaged() {
    let (mut fleet, b) = with_b_held().await;
    fleet.host.kill();
    let host = fs::read_dir(fleet.host.data_dir().join("hosts")).unwrap().next().unwrap().unwrap().path();
    let code = format!("plugins/{PLUGIN}/{}.wasm", fleet.a.digest().replace(':', "-"));
    fs::File::options().write(true).open(host.join(code)).unwrap().set_len(100).unwrap();
    fleet.host.restart().await;
    assert!(mentions(&fleet.wait_for("held", &b).await["reason"], "could not be brought back"));

    fleet.host.put(WASM, fleet.a.bytes());
    assert_eq!(fleet.live_variant().await, "a");
}

#[tokio::test]
async fn rules_that_come_with_another_file_are_not_applied_to_the_last_candidate() {
    let mut fleet = Fleet::with_rollout(json!({"mode": "canary", "canary": {"percent": 0}})).await;
    let (b, _) = fleet.roll_out("b", "canary").await;
    fleet.host.put(WASM, "half a file");
    fleet.configure(json!({"rollout": {"mode": "immediate"}}));
    for _ in 0..2 {
        fleet.wait_until("the refusal", |status| mentions(&status["problem"], "not WebAssembly")).await;
        assert_eq!(fleet.live_variant().await, "a");
        fleet.wait_for("canary", &b).await;
        fleet.host.restart().await;
    }
}

#[tokio::test]
async fn a_second_host_waits_for_the_first_and_then_knows_what_it_knew() {
    let (fleet, b) = with_b_held().await;
    let second =
        Host::builder(ControlPlane::shared().await).namespace(&fleet.namespace).through(&fleet.proxy);
    let second = second.folders_of(&fleet.host).spawn().await;
    second.wait_for_log("its wait", |line| line.message().contains("waiting for it to stop")).await;
    assert!(fleet.host.terminate().await.success());
    second.wait_for_controller(PLUGIN).await;
    assert_eq!(fleet.live_variant().await, "a");
    fleet.wait_for("held", &b).await;
}

#[tokio::test]
async fn time_under_suspension_does_not_count_as_armed() {
    let spec = json!({"rollout": {"armedFor": "1ms"}});
    let fleet = Fleet::new().await;
    fleet.configure(with(spec.clone(), json!({"suspend": true})));
    let (b, _) = fleet.roll_out("b", "armed").await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(fleet.status().await["state"], "armed");
    fleet.configure(spec);
    fleet.wait_for("serving", &b).await;
}

#[tokio::test]
async fn a_promotion_left_in_the_file_does_not_wave_new_settings_through() {
    let fleet = Fleet::with_rollout(json!({"mode": "shadow"})).await;
    let configure = |promote| {
        fleet.configure(json!({"settings": {"n": 1}, "rollout": {"mode": "shadow", "promote": promote}}))
    };
    configure(json!(fleet.a.digest()));
    let status = fleet.wait_for("shadow", &fleet.a).await;
    assert_eq!(fleet.answers_to("before", json!([echo("$request/settings")])).await[0], json!({}));
    configure(status["promote"].clone());
    fleet.wait_for("armed", &fleet.a).await;
    assert_eq!(fleet.answers_to("after", json!([echo("$request/settings")])).await[0], json!({"n": 1}));
}

#[tokio::test]
async fn new_settings_do_not_revive_a_rejected_file() {
    let fleet = Fleet::new().await;
    fleet.script("s", json!([only("b", trap("oops"))])).await;
    let b = fleet.offer("b").await;
    fleet.host.wait_for_rejection(PLUGIN, &b).await;
    fleet.suspend_and_resume(json!({"settings": {"n": 1}})).await;
    assert!(mentions(&fleet.status().await["problem"], "rollout.attempt"));
    assert_eq!(fleet.logged("candidate loaded").len(), 1);
}

#[tokio::test]
async fn another_plugins_file_under_this_name_is_held() {
    let (fleet, other) = (Fleet::new().await, Wasm::built("etcdadm").compiled().await);
    fleet.host.put(WASM, other.bytes());
    assert!(mentions(&fleet.wait_for("held", &other).await["reason"], "does not reconcile Script"));
}

#[tokio::test]
async fn narrowed_grants_are_not_held_against_a_candidate() {
    let fleet = Fleet::new().await;
    fleet.answers_to("past", json!([step("create", [new_config_map("made")])])).await;
    let scripts = json!({"apiGroups": ["test.capstan.dev"], "resources": ["*"], "verbs": ["*"]});
    fleet.suspend_and_resume(json!({"grants": {"kubernetes": [scripts]}})).await;
    assert_eq!(fleet.roll_out("b", "armed").await.1["shadow"]["failed"], 0);
}

#[tokio::test]
async fn a_candidate_whose_conflicts_never_end_is_rolled_back() {
    let fleet = Fleet::new().await;
    let (b, _) = fleet.roll_out("b", "armed").await;
    let stale =
        step("patch", [with(config_map(TICK), json!({"resourceVersion": "1"})), json!({"data": {"k": "v"}})]);
    fleet.api.create(fleet.object("Script", "s", json!({"insist": true, "steps": [only("b", stale)]}))).await;
    assert!(fleet.host.wait_for_rejection(PLUGIN, &b).await.contains("patch of ConfigMap"));
}

#[tokio::test]
async fn the_budget_counts_a_config_map_cleared_as_a_lock_but_no_eviction_that_finds_nothing() {
    let fleet = Fleet::with_spec(json!({"limits": {"deletions": 1}})).await;
    let evictions =
        ["x", "y", "z"].map(|name| step("evict", [json!({"apiVersion": "v1", "kind": "Pod", "name": name})]));
    fleet.answers_to("landlord", json!(evictions)).await;

    for name in ["first", "second"] {
        fleet.config_map(name, json!({})).await;
    }
    fleet.settle().await;
    let clears = ["first", "second"].map(|name| step("clear-lock", [with(lock("n"), json!({"name": name}))]));
    fleet.script("sweeper", json!(clears)).await;
    fleet.wait_until("the suspension", |status| !status["suspended"].is_null()).await;
    assert!(fleet.stored_map("first").await.is_none() && fleet.stored_map("second").await.is_some());
}

#[tokio::test]
async fn diff_does_not_call_a_write_that_would_fail_equal() {
    let fleet = Fleet::new().await;
    fleet.script("creates", json!([only("b", step("create", [new_config_map(TICK)]))])).await;
    fleet
        .script("patches", json!([only("b", step("patch", [config_map("absent"), json!({"data": {}})]))]))
        .await;
    fleet.host.kill();
    fleet.offer("b").await;
    let diff =
        Cli::new("diff").arg(fleet.host.plugins_dir().join(WASM)).option("--namespace", &fleet.namespace);
    let report = diff.env("KUBECONFIG", fleet.proxy.kubeconfig()).json(2).await;
    assert!(mentions(&finding(&report, "creates")["note"], "already exists"));
    assert!(mentions(&finding(&report, "patches")["note"], "does not exist"));
}
