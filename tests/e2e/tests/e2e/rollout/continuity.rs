//! What a swap must not disturb.

use std::time::Duration;

use super::*;

/// With no shadow run, every request and pass that these tests count is a live one.
fn at_once() -> Value {
    json!({"mode": "immediate", "armedFor": "100ms"})
}

#[tokio::test]
async fn a_pass_in_flight_finishes_on_the_old_version_and_the_new_one_waits_its_turn() {
    let fleet = Fleet::with_rollout(at_once()).await;
    let b = variant("b").await;
    fleet.proxy.hold_requests(|request| request.path.ends_with("/configmaps/gate"));
    let gate = step("get", [with(config_map("gate"), json!({"live": true}))]);
    let script = fleet.script("slow", json!([gate, echo("$variant")])).await;
    eventually("the pass to reach the gate", async || !fleet.proxy.held_requests().is_empty()).await;

    fleet.roll_out("b", "serving").await;
    fleet.api.patch(&script, json!({"metadata": {"labels": {"changed": "yes"}}})).await;
    assert_eq!(fleet.live_variant().await, "b");
    assert_eq!(fleet.proxy.held_requests().len(), 1, "a second pass began beside the first");

    fleet.proxy.release_requests();
    fleet.expect(&script, "/1", json!("b")).await;
    let reports = fleet.requests("PATCH", "/scripts/slow/status");
    let authors: Vec<_> = reports.iter().map(|report| answers_in(&report.body["status"])[1].take()).collect();
    assert_eq!(authors, ["a", "b"]);
    fleet.wait_for_passes("slow", 2).await;
    let passes = fleet.finished_passes("slow");
    assert_eq!([passes[0].field("digest"), passes[1].field("digest")], [fleet.a.digest(), b.digest()]);
}

#[tokio::test]
async fn backoff_keeps_doubling_across_a_swap() {
    let fleet = Fleet::with_rollout(at_once()).await;
    let b = variant("b").await;
    let failing = json!({"result": {"outcome": "error", "code": "broken", "message": "always"}});
    fleet.api.create(fleet.object("Script", "failing", failing)).await;
    fleet.wait_for_passes("failing", 5).await;
    fleet.roll_out("b", "serving").await;

    let passes = eventually("two passes of the new version", async || {
        let passes = fleet.finished_passes("failing");
        (passes.iter().filter(|pass| pass.field("digest") == b.digest()).count() >= 2).then_some(passes)
    })
    .await;
    // Load can only lengthen a pause. The swap itself may end one early, as any change does.
    let new = passes.iter().position(|pass| pass.field("digest") == b.digest()).unwrap();
    let pause = passes[new + 1].time().duration_since(passes[new].time()).unwrap();
    assert!(pause >= Duration::from_millis(50 << 5), "it paused for only {pause:?} after its sixth failure");
}

#[tokio::test]
async fn a_lock_keeps_its_holder_and_its_waiter_across_a_swap() {
    let fleet = Fleet::with_rollout(at_once()).await;
    let holder = fleet.api.create(fleet.object("Note", "holder", json!({}))).await;
    fleet.api.create(fleet.object("Note", "waiter", json!({}))).await;
    fleet.answers_to("holder", json!([step("acquire", [lock("holder")])])).await;
    let waiter = fleet.script("waiter", json!([step("acquire", [lock("waiter")]), echo("$variant")])).await;
    fleet.expect(&waiter, "/0/ok", json!({"acquired": false, "holder": "holder"})).await;
    let taken = fleet.stored_map("lock").await.unwrap();

    fleet.roll_out("b", "serving").await;
    fleet.settle().await;
    assert_eq!(fleet.stored_map("lock").await, Some(taken));

    fleet.api.delete(&holder).await;
    fleet.expect(&waiter, "", json!([{"ok": {"acquired": true, "holder": "waiter"}}, "b"])).await;
}

#[tokio::test]
async fn watches_and_cached_bodies_outlast_the_version_that_asked_for_them() {
    let fleet = Fleet::with_rollout(at_once()).await;
    fleet.api.create(fixtures::secret(&fleet.namespace, "input", json!({"key": "value"}))).await;
    let reads = json!([step("get", [secret("input")]), step("get", [note("absent")]), echo("$variant")]);
    fleet.settle().await;
    fleet.answers_to("before", reads.clone()).await;
    let gets = || {
        fleet
            .proxy
            .requests()
            .into_iter()
            .filter(|request| !request.is_write() && request.path.contains("/namespaces/"))
            .count()
    };
    let watches = || fleet.proxy.requests().into_iter().filter(Request::is_watch).count();
    let watched = |plural| fleet.proxy.requests().iter().any(|it| it.is_watch() && it.path.ends_with(plural));
    eventually("the watches", async || watched("/secrets") && watched("/notes")).await;
    let before = (gets(), watches());

    fleet.roll_out("b", "serving").await;
    assert_eq!(fleet.answers_to("after", reads).await[2], "b");
    assert_eq!((gets(), watches()), before);
}

#[tokio::test]
async fn an_armed_candidate_and_its_fallback_both_survive_a_restart() {
    let mut fleet = Fleet::new().await;
    let (b, _) = fleet.roll_out("b", "armed").await;
    fleet.host.restart().await;
    assert_eq!(fleet.wait_for("armed", &b).await["serving"]["digest"], fleet.a.digest());
    assert_eq!(fleet.live_variant().await, "b");

    let answers = fleet.answers_to("fatal", json!([only("b", trap("a bug")), echo("$variant")])).await;
    assert_eq!(answers[1], "a");
    fleet.host.wait_for_rejection(PLUGIN, &b).await;
}

#[tokio::test]
async fn a_file_that_is_replaced_while_the_host_is_down_must_prove_itself_too() {
    let mut fleet = Fleet::new().await;
    let script = fleet.script("fatal", json!([only("b", trap("a bug")), echo("$variant")])).await;
    fleet.expect(&script, "/1", json!("a")).await;
    fleet.host.kill();
    let b = fleet.offer("b").await;
    fleet.host.restart().await;
    fleet.host.wait_for_rejection(PLUGIN, &b).await;
    assert_eq!(fleet.live_variant().await, "a");
    assert!(fleet.logged("candidate live").is_empty());
}

#[tokio::test]
async fn a_host_for_another_namespace_inherits_nothing_from_a_shared_data_folder() {
    let fleet = Fleet::new().await;
    fleet.script("fatal", json!([only("b", trap("a bug"))])).await;
    fleet.wait_for_passes("fatal", 1).await;
    let b = fleet.offer("b").await;
    fleet.host.wait_for_rejection(PLUGIN, &b).await;
    fleet.host.kill();

    let other = Fleet::bare(|host| host.folders_of(&fleet.host)).await;
    other.host.wait_for_controller(PLUGIN).await;
    assert_eq!(other.wait_for("serving", &b).await["rejected"], json!([]));
}
