//! Candidates that delete, the deletion budget, and `suspend`.

use std::time::Duration;

use super::*;

const VICTIMS: usize = 12;

/// For each of `count` ConfigMaps, a probe that deletes it under variant `b`.
async fn b_deletes_everything(fleet: &Fleet, count: usize) {
    let names: Vec<_> = (0..count).map(|index| format!("victim-{index}")).collect();
    for name in &names {
        fleet.config_map(name, json!({})).await;
    }
    // A delete of what the host has not seen yet would be skipped.
    fleet.settle().await;
    for name in &names {
        fleet
            .api
            .create(fleet.probe(name, json!({}), &[only("b", step("delete", [config_map(name)]))]))
            .await;
    }
}

async fn survivors(fleet: &Fleet) -> usize {
    let maps = fleet.api.list("v1", "ConfigMap", &fleet.namespace).await;
    maps.iter().filter(|map| name(map).starts_with("victim-")).count()
}

async fn assert_held_for_deleting(fleet: &Fleet, candidate: &Wasm) {
    let status = fleet.wait_for("held", candidate).await;
    assert!(mentions(&status["reason"], "delete") && mentions(&status["reason"], "victim-"), "{status:#}");
    let line = fleet.host.wait_for_log("the hold", |line| line.message() == "candidate held").await;
    assert_eq!(line.field("digest"), candidate.digest());
    assert_eq!(Vec::from_iter(fleet.census().await.into_values()), ["a"; VICTIMS]);
    assert_eq!(survivors(fleet).await, VICTIMS);
}

#[tokio::test]
async fn a_candidate_that_deletes_everything_is_held_in_shadow_until_it_is_promoted() {
    let fleet = Fleet::new().await;
    b_deletes_everything(&fleet, VICTIMS).await;
    fleet.census().await;
    let b = fleet.offer("b").await;
    assert_held_for_deleting(&fleet, &b).await;

    fleet.configure(json!({"rollout": {"promote": b.digest()}}));
    fleet.wait_for("armed", &b).await;
    fleet.census().await;
    assert_eq!(survivors(&fleet).await, 0);
}

#[tokio::test]
async fn an_armed_candidate_that_starts_to_delete_everything_is_held_before_its_first_delete() {
    let mut fleet = Fleet::new().await;
    let (b, _) = fleet.roll_out("b", "armed").await;
    b_deletes_everything(&fleet, VICTIMS).await;
    assert_held_for_deleting(&fleet, &b).await;

    fleet.host.restart().await;
    fleet.wait_for("held", &b).await;
    fleet.census().await;
    assert_eq!(survivors(&fleet).await, VICTIMS);
}

#[tokio::test]
async fn a_delete_that_both_versions_make_goes_ahead_but_a_new_eviction_is_held() {
    let fleet = Fleet::new().await;
    let (b, _) = fleet.roll_out("b", "armed").await;
    fleet.config_map("victim-0", json!({})).await;
    fleet.settle().await;
    let answers =
        fleet.answers_to("agreed", json!([step("delete", [config_map("victim-0")]), echo("$variant")])).await;
    assert_eq!((&answers[1], survivors(&fleet).await), (&json!("b"), 0));
    assert_eq!(fleet.status().await["state"], "armed");

    let (metadata, spec) = (
        json!({"namespace": fleet.namespace, "name": "tenant"}),
        json!({"containers": [{"name": "c", "image": "i"}]}),
    );
    let pod = fleet
        .api
        .create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await;
    let evict = step("evict", [json!({"apiVersion": "v1", "kind": "Pod", "name": "tenant"})]);
    assert_eq!(fleet.answers_to("landlord", json!([only("b", evict), echo("$variant")])).await[1], "a");
    assert!(mentions(&fleet.wait_for("held", &b).await["reason"], "evict"));
    assert_eq!(fleet.api.refresh(&pod).await, pod);
}

#[tokio::test]
async fn the_deletion_budget_suspends_an_immediate_candidate_until_an_operator_resumes_it() {
    let spec =
        |deletions: usize| json!({"rollout": {"mode": "immediate"}, "limits": {"deletions": deletions}});
    let mut fleet = Fleet::with_spec(spec(5)).await;
    fleet.roll_out("b", "armed").await;
    b_deletes_everything(&fleet, VICTIMS).await;
    let is_stopped = |status: &Value| {
        mentions(&status["suspended"], "limits.deletions") && status["queue"]["running"] == 0
    };
    fleet.wait_until("the plugin to suspend itself", is_stopped).await;
    let line = fleet.host.wait_for_log("it", |line| line.message() == "plugin suspended").await;
    assert!(line.field("reason").contains("limits.deletions"), "{}", line.text);
    // Deletes that were within the budget may have been stopped too.
    let left = survivors(&fleet).await;
    assert!(left >= VICTIMS - 5, "only {left} are left");

    fleet.host.restart().await;
    fleet
        .wait_until("the queue to fill again", |status| {
            is_stopped(status) && status["queue"]["objects"].as_u64() >= Some(VICTIMS as u64)
        })
        .await;
    assert_eq!(survivors(&fleet).await, left);

    fleet.suspend_and_resume(spec(100)).await;
    eventually("the rest to be deleted", async || survivors(&fleet).await == 0).await;
}

#[tokio::test]
async fn the_budget_admits_what_fits_and_does_not_count_cleaning_up_after_a_deleted_object() {
    let fleet = Fleet::with_spec(json!({"limits": {"deletions": 2}})).await;
    for index in 0..6 {
        fleet.config_map(&format!("victim-{index}"), json!({})).await;
    }
    fleet.settle().await;
    let delete = |index: usize| step("delete", [config_map(&format!("victim-{index}"))]);
    let when_deleted = json!({"if": "$request/object/metadata/deletionTimestamp"});
    let mut owner = fleet.object(
        "Script",
        "owner",
        json!({"steps": ([0, 1, 2].map(|index| with(delete(index), when_deleted.clone())))}),
    );
    owner["metadata"]["finalizers"] = json!(["test.capstan.dev/clean-up"]);
    fleet.api.delete(&fleet.api.create(owner).await).await;
    eventually("the clean-up", async || survivors(&fleet).await == 3).await;

    fleet.answers_to("within", json!([delete(3), delete(4)])).await;
    assert_eq!((survivors(&fleet).await, &fleet.status().await["suspended"]), (1, &Value::Null));
    fleet.script("beyond", json!([delete(5)])).await;
    fleet
        .wait_until("the suspension", |status| {
            !status["suspended"].is_null() && status["queue"]["running"] == 0
        })
        .await;
    assert_eq!(survivors(&fleet).await, 1);
}

#[tokio::test]
async fn deletes_older_than_the_window_are_forgotten() {
    let fleet = Fleet::with_spec(json!({"limits": {"deletions": 1, "deletionWindow": "200ms"}})).await;
    for name in ["victim-0", "victim-1"] {
        fleet.config_map(name, json!({})).await;
        fleet.settle().await;
        fleet.answers_to(name, json!([step("delete", [config_map(name)])])).await;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    assert_eq!((survivors(&fleet).await, &fleet.status().await["suspended"]), (0, &Value::Null));
}

#[tokio::test]
async fn suspend_stops_a_plan_midway_and_queues_changes_until_it_is_lifted() {
    let fleet = Fleet::new().await;
    fleet.api.create(fleet.object("Note", "holder", json!({}))).await;
    fleet.proxy.hold_requests(|request| request.is_write() && request.path.ends_with("/configmaps/second"));
    let event =
        json!({"regarding": config_map(TICK), "type": "Normal", "reason": "Seen", "message": "midway"});
    let apply = |name| step("apply", [new_config_map(name)]);
    let steps = json!([apply("first"), apply("second"), step("event", [event]), apply("third")]);
    fleet.script("midway", steps).await;
    eventually("the second write", async || !fleet.proxy.held_requests().is_empty()).await;

    fleet.configure(json!({"suspend": true}));
    fleet.host.wait_for_log("the suspension", |line| line.message() == "plugin suspended").await;
    fleet.proxy.release_requests();
    let queued = fleet.script("queued", json!([step("acquire", [lock("holder")])])).await;
    let status = fleet
        .wait_until("both to wait", |status| {
            status["queue"]["objects"] == 2 && status["queue"]["running"] == 0
        })
        .await;
    assert!(status["suspended"].is_string(), "{status:#}");
    let written: Vec<_> =
        fleet.writes().iter().map(|write| write.path.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!(written, ["first", "second"]);

    fleet.configure(json!({}));
    fleet.host.wait_for_log("the end of it", |line| line.message() == "plugin resumed").await;
    fleet.expect(&queued, "/0/ok/acquired", json!(true)).await;
    eventually("the rest of the plan", async || fleet.stored_map("third").await.is_some()).await;
}
