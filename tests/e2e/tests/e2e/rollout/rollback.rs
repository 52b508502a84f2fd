//! Candidates that fail where the old version does not.

use super::*;

const OBJECTS: usize = 30;

/// Probes of which variant `b` traps on one in ten.
async fn one_in_ten_is_fatal(fleet: &Fleet) -> Vec<Value> {
    let mut scripts = Vec::new();
    for index in 0..OBJECTS {
        let (name, steps) = match index % 10 {
            9 => (format!("fatal-{index}"), vec![only("b", trap("one in ten"))]),
            _ => (format!("fine-{index}"), vec![]),
        };
        scripts.push(fleet.api.create(fleet.probe(&name, json!({}), &steps)).await);
    }
    scripts
}

/// Without being woken, every object has been served. After that, all are with the old version.
async fn assert_rolled_back(fleet: &Fleet, candidate: &Wasm, scripts: &[Value]) {
    let reason = fleet.host.wait_for_rejection(PLUGIN, candidate).await;
    assert!(reason.contains("fatal-") && reason.contains("one in ten"), "{reason}");
    let line = fleet.host.wait_for_log("the rejection", |line| line.message() == "candidate rejected").await;
    assert_eq!([line.field("digest"), line.field("reason")], [candidate.digest(), reason]);
    assert_eq!(fleet.wait_for("serving", &fleet.a).await["candidate"], Value::Null);

    for script in scripts {
        fleet.expect(script, "/0/ok/kind", json!("ConfigMap")).await;
        let now = fleet.api.refresh(script).await;
        assert_eq!((&now["spec"], &now["metadata"]["generation"]), (&script["spec"], &json!(1)));
    }
    fleet
        .wait_until("an empty queue", |status| {
            status["queue"] == json!({"objects": OBJECTS, "ready": 0, "running": 0, "backingOff": 0})
        })
        .await;
    assert_eq!(Vec::from_iter(fleet.census().await.into_values()), ["a"; OBJECTS]);
    let is_report = |write: &Request| write.path.ends_with("/status") || write.path.ends_with("/events");
    assert!(fleet.writes().iter().all(is_report), "{:#?}", fleet.writes());
}

#[tokio::test]
async fn a_candidate_that_traps_on_one_object_in_ten_never_gets_past_the_shadow() {
    let fleet = Fleet::new().await;
    let scripts = one_in_ten_is_fatal(&fleet).await;
    fleet.census().await;
    let b = fleet.offer("b").await;
    assert_rolled_back(&fleet, &b, &scripts).await;
    assert!(fleet.logged("pass finished").iter().all(|pass| pass.field("digest") == fleet.a.digest()));
}

#[tokio::test]
async fn a_live_candidate_that_traps_on_one_object_in_ten_is_rolled_back_and_leaves_none_behind() {
    let fleet = Fleet::new().await;
    let (b, _) = fleet.roll_out("b", "armed").await;
    let scripts = one_in_ten_is_fatal(&fleet).await;
    assert_rolled_back(&fleet, &b, &scripts).await;
    assert!(fleet.logged("pass finished").iter().any(|pass| pass.field("digest") == b.digest()));
}

#[tokio::test]
async fn a_rejected_digest_is_not_retried_even_after_a_restart_until_the_attempt_changes() {
    let mut fleet = Fleet::new().await;
    let (b, _) = fleet.roll_out("b", "armed").await;
    let fatal = fleet.script("fatal", json!([only("b", trap("a bug"))])).await;
    fleet.host.wait_for_rejection(PLUGIN, &b).await;
    // From here on, a second try would succeed.
    fleet.api.delete(&fatal).await;
    let tries = fleet.logged("candidate live").len();

    fleet.offer("a").await;
    fleet.suspend_and_resume(json!({})).await;
    fleet.offer("b").await;
    fleet.suspend_and_resume(json!({})).await;
    fleet.host.restart().await;
    fleet.suspend_and_resume(json!({})).await;
    assert!(fleet.host.wait_for_rejection(PLUGIN, &b).await.contains("a bug"));
    assert_eq!(fleet.status().await["candidate"], Value::Null);
    assert_eq!(fleet.live_variant().await, "a");
    assert_eq!(fleet.logged("candidate live").len(), tries);

    fleet.configure(json!({"rollout": {"attempt": 2}}));
    fleet.wait_for("armed", &b).await;
    assert_eq!(fleet.live_variant().await, "b");
}

#[tokio::test]
async fn three_errors_running_or_three_refused_writes_roll_a_candidate_back() {
    let fleet = Fleet::new().await;
    let error = json!({"outcome": "error", "code": "broken", "message": "out of ideas"});
    let invalid = with(new_config_map("invalid"), json!({"data": {"no spaces": ""}}));
    for (name, spec, cause) in [
        ("b", json!({"results": {"b": error}}), "out of ideas"),
        ("c", json!({"insist": true, "steps": [only("c", step("create", [invalid]))]}), "no spaces"),
    ] {
        let (candidate, _) = fleet.roll_out(name, "armed").await;
        fleet.api.create(fleet.object("Script", name, spec)).await;
        let reason = fleet.host.wait_for_rejection(PLUGIN, &candidate).await;
        assert!(reason.contains(cause), "{reason}");
        fleet.wait_for_passes(name, 4).await;
        let passes = fleet.finished_passes(name);
        let digests: Vec<_> = passes[..4].iter().map(|pass| pass.field("digest").to_owned()).collect();
        assert_eq!(digests, [&candidate, &candidate, &candidate, &fleet.a].map(Wasm::digest));
    }
}

#[tokio::test]
async fn a_few_conflicts_lost_replies_and_failures_of_both_versions_do_not_count_against_a_candidate() {
    let fleet = Fleet::new().await;
    let (b, _) = fleet.roll_out("b", "armed").await;
    let stale = with(config_map(TICK), json!({"resourceVersion": "1"}));
    let conflict = only("b", step("patch", [stale, json!({"data": {"key": "value"}})]));
    // Conflicts without end do count, so the seventh pass is stopped at a gate.
    let mut arrivals = 0;
    fleet.proxy.hold_requests(move |request| {
        let is_gate = request.path.ends_with("/configmaps/gate");
        arrivals += usize::from(is_gate);
        is_gate && arrivals > 6
    });
    let gate = only("b", step("get", [with(config_map("gate"), json!({"live": true}))]));
    fleet
        .api
        .create(fleet.object("Script", "racing", json!({"insist": true, "steps": [gate, conflict]})))
        .await;
    fleet.script("hopeless", json!([trap("in every version")])).await;
    for _ in 0..4 {
        fleet
            .proxy
            .drop_reply(|request| request.method == "PATCH" && request.path.ends_with("/configmaps/far"));
    }
    // It writes the time, so that no try is skipped for changing nothing.
    let far = with(new_config_map("far"), json!({"data": {"key": "$0"}}));
    let steps = json!([step("now", []), only("b", step("apply", [far]))]);
    let cut_off = fleet.object("Script", "cut-off", json!({"insist": true, "once": true, "steps": steps}));
    fleet.api.create(cut_off).await;

    for object in ["racing", "hopeless", "cut-off"] {
        fleet.wait_for_passes(object, 6).await;
    }
    assert_eq!(fleet.proxy.dropped_replies(), 4);
    assert_eq!(fleet.wait_for("armed", &b).await["rejected"], json!([]));
    assert_eq!(fleet.live_variant().await, "b");
}
