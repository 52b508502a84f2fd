//! How plans are applied, and what later passes see of them.

use capstan_testbed::{eventually, fixtures};
use serde_json::{Value, json};

use super::stage::*;

fn as_read(target: Value, step: usize) -> Value {
    with(target, json!({"resourceVersion": format!("${step}/ok/metadata/resourceVersion")}))
}

#[tokio::test]
async fn a_plan_stops_at_its_first_required_failure_and_the_next_pass_is_told() {
    let stage = Stage::new().await;
    stage.config_map("taken", json!({})).await;
    let steps = [
        step("create", [new_config_map("taken"), json!({"optional": true})]),
        step("create", [new_config_map("before")]),
        step("create", [new_config_map("taken")]),
        step("create", [new_config_map("after")]),
    ];
    let failed = &stage.run_once("s", json!(steps)).await["failedWrite"];
    assert_eq!(
        (&failed["index"], &failed["operation"], &failed["name"]),
        (&json!(2), &json!("create"), &json!("taken"))
    );
    assert_eq!(failed["error"]["code"], "already-exists");
    assert!(stage.stored_map("before").await.is_some());
    assert!(stage.stored_map("after").await.is_none());
}

#[tokio::test]
async fn a_resource_version_is_carried_through_a_plan() {
    let stage = Stage::new().await;
    let stored = stage.api.create(stage.object("Note", "n", json!({}))).await;
    let steps = [
        step("get", [with(note("n"), json!({"live": true}))]),
        step("add-finalizer", [as_read(note("n"), 0), json!("example.com/hold")]),
        step("patch", [as_read(note("n"), 0), json!({"spec": {"parts": [1]}})]),
        step("patch-status", [as_read(note("n"), 0), json!({"text": "hello"})]),
    ];
    stage.answers_to("s", json!(steps)).await;
    let stored = stage.api.refresh(&stored).await;
    assert_eq!(stored["metadata"]["finalizers"], json!(["example.com/hold"]));
    assert_eq!((&stored["spec"]["parts"], &stored["status"]["text"]), (&json!([1]), &json!("hello")));
}

#[tokio::test]
async fn a_list_is_never_replaced_blindly_or_from_a_stale_read() {
    let stage = Stage::new().await;
    let stored = stage.api.create(stage.object("Note", "n", json!({"parts": [1]}))).await;
    let replace = json!({"spec": {"parts": [1, 2]}});
    let blind = stage
        .run_once("blind", json!([step("get", [note("n")]), step("patch", [note("n"), replace.clone()])]))
        .await;
    assert!(blind["failedWrite"]["error"]["message"].as_str().unwrap().contains("needs a resourceVersion"));

    stage.proxy.hold_events("notes");
    stage.api.patch(&stored, json!({"spec": {"parts": [1, 9]}})).await;
    let steps = [
        step("get", [note("n")]),
        // Unguarded, this would bring a fresh version for the next write to pass with.
        step("patch", [note("n"), json!({"spec": {"size": 1}})]),
        step("patch", [as_read(note("n"), 0), replace]),
    ];
    assert_eq!(stage.run_once("stale", json!(steps)).await["failedWrite"]["error"]["code"], "conflict");
    assert_eq!(stage.api.refresh(&stored).await["spec"], json!({"parts": [1, 9]}));
}

#[tokio::test]
async fn writes_that_change_nothing_are_not_sent() {
    let stage = Stage::new().await;
    stage.api.create(stage.object("Note", "n", json!({"size": 1}))).await;
    let steps = [
        step("get", [note("n")]),
        step("get", [config_map("applied")]),
        step("patch", [note("n"), json!({"spec": {"size": 1}})]),
        step("patch-status", [note("n"), json!({"text": "kept", "notInTheSchema": "pruned"})]),
        step("remove-finalizer", [note("n"), json!("example.com/absent")]),
        step("delete", [note("absent")]),
        step("apply", [new_config_map("applied")]),
        step(
            "event",
            [json!({"regarding": note("n"), "type": "Normal", "reason": "Seen", "message": "hello"})],
        ),
    ];
    let script = stage.script("s", json!(steps)).await;
    stage.expect(&script, "/0/ok/status", json!({"text": "kept"})).await;
    stage.settle().await;
    let sent = |method, path| stage.requests(method, path).len();
    assert_eq!([sent("PATCH", "/notes/n"), sent("DELETE", "/notes/absent")], [0, 0]);
    assert_eq!(
        [sent("PATCH", "/notes/n/status"), sent("PATCH", "/configmaps/applied"), sent("POST", "/events")],
        [1, 1, 1]
    );
    assert_eq!(stage.events_about("n").await[0]["reason"], "Seen");
}

#[tokio::test]
async fn a_write_skipped_on_a_stale_cache_is_made_when_the_cache_catches_up() {
    let stage = Stage::new().await;
    stage.settle().await;
    stage.proxy.hold_events("configmaps");
    stage.config_map("doomed", json!({})).await;
    let script = stage.script("s", json!([step("delete", [config_map("doomed")])])).await;
    stage.expect(&script, "/0", Value::Null).await;
    eventually("its last pass", async || stage.host.passes(&stage.namespace, "s") == 2).await;
    assert!(stage.stored_map("doomed").await.is_some());
    stage.proxy.release_events("configmaps");
    eventually("the delete", async || stage.stored_map("doomed").await.is_none()).await;
}

/// Makes a ConfigMap unless a list shows one, as a controller makes Machines.
fn make_one(name: &str) -> Value {
    let made =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"made": "yes"}}});
    json!([step("list", [made]), with(step("create", [new_config_map(name)]), json!({"unless": "$0/ok/0"}))])
}

#[tokio::test]
async fn a_pass_sees_earlier_writes_before_the_watch_does() {
    let stage = Stage::new().await;
    stage.settle().await;
    stage.proxy.hold_events("configmaps");
    let script = stage.script("s", make_one("only")).await;
    stage.expect(&script, "/0/ok/0/metadata/name", json!("only")).await;
    assert_eq!(stage.requests("POST", "/configmaps").len(), 1);
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_settled_by_a_live_read() {
    let stage = Stage::new().await;
    stage.settle().await;
    stage.proxy.hold_events("configmaps");
    stage.proxy.drop_reply(|request| request.method == "POST" && request.path.ends_with("/configmaps"));
    let status = stage.run_once("writer", make_one("only")).await;
    assert_eq!(status["failedWrite"]["error"]["code"], "unavailable");
    let answers = stage.answers_to("next", make_one("second")).await;
    assert_eq!(answers[0]["ok"][0]["metadata"]["name"], "only");
    assert_eq!(stage.requests("POST", "/configmaps").len(), 1);
}

#[tokio::test]
async fn late_watch_events_never_undo_writes() {
    let stage = Stage::new().await;
    let [patched, deleted] =
        [stage.config_map("patched", json!({})).await, stage.config_map("deleted", json!({})).await];
    stage.settle().await;
    stage.proxy.hold_events("configmaps");
    for map in [&patched, &deleted] {
        stage.api.patch(map, json!({"data": {"by": "someone"}})).await;
    }
    let writes = [
        step("patch", [config_map("patched"), json!({"data": {"by": "us"}})]),
        step("delete", [config_map("deleted")]),
    ];
    stage.answers_to("writer", json!(writes)).await;

    let reader = stage
        .script("reader", json!([step("get", [config_map("patched")]), step("get", [config_map("deleted")])]))
        .await;
    stage.expect(&reader, "/0/ok/data/by", json!("us")).await;
    stage.expect(&reader, "/1/ok", Value::Null).await;
    stage.proxy.release_events("configmaps");
    // A step back in the cache, however brief, would have woken it.
    stage.assert_passes(&reader, 2).await;
}

#[tokio::test]
async fn a_finalizer_holds_an_object_until_it_is_removed_and_spares_other_finalizers() {
    let stage = Stage::new().await;
    let stored = stage.config_map("m", json!({})).await;
    stage.settle().await;
    stage.proxy.hold_events("configmaps");
    stage.api.patch(&stored, json!({"metadata": {"finalizers": ["example.com/theirs"]}})).await;
    let finalizer = |call, name: &str| step(call, [config_map("m"), json!(format!("example.com/{name}"))]);
    stage
        .answers_to("hold", json!([finalizer("add-finalizer", "ours"), step("delete", [config_map("m")])]))
        .await;

    let steps = [
        step("get", [config_map("m")]),
        finalizer("remove-finalizer", "theirs"),
        finalizer("remove-finalizer", "ours"),
    ];
    let held = &stage.answers_to("let-go", json!(steps)).await[0]["ok"]["metadata"];
    assert_eq!(held["finalizers"], json!(["example.com/theirs", "example.com/ours"]));
    assert!(held["deletionTimestamp"].is_string());
    assert_eq!(
        stage.answers_to("look", json!([step("get", [config_map("m")])])).await[0],
        json!({"ok": null})
    );
    assert!(stage.stored_map("m").await.is_none());
}

#[tokio::test]
async fn a_uid_precondition_spares_a_namesake() {
    let stage = Stage::new().await;
    let namesake = stage.api.create(stage.object("Note", "n", json!({}))).await;
    let earlier = with(note("n"), json!({"uid": "11111111-1111-1111-1111-111111111111"}));
    stage.answers_to("deleter", json!([step("delete", [earlier.clone()])])).await;
    for (call, patch) in [("patch", json!({"spec": {"size": 1}})), ("patch-status", json!({"text": "x"}))] {
        let status = stage.run_once(call, json!([step(call, [earlier.clone(), patch])])).await;
        assert_eq!(status["failedWrite"]["operation"], call);
    }
    assert_eq!(stage.api.refresh(&namesake).await, namesake);
}

#[tokio::test]
async fn a_pod_is_evicted() {
    let stage = Stage::new().await;
    let spec = json!({"containers": [{"name": "c", "image": "none"}]});
    stage.api.create(with(stage.object("Pod", "p", spec), json!({"apiVersion": "v1"}))).await;
    stage
        .answers_to("s", json!([step("evict", [json!({"apiVersion": "v1", "kind": "Pod", "name": "p"})])]))
        .await;
    assert_eq!(stage.requests("POST", "/pods/p/eviction").len(), 1);
    assert!(stage.api.get("v1", "Pod", &stage.namespace, "p").await.is_none());
}

#[tokio::test]
async fn an_error_keeps_its_plan_and_its_own_writes_do_not_bypass_the_backoff() {
    let stage = Stage::new().await;
    let spec = json!({"steps": [step("random", [])], "result": {"outcome": "error", "code": "oops", "message": "no"}});
    let began = std::time::Instant::now();
    stage.api.create(stage.object("Script", "s", spec)).await;
    eventually("seven reports", async || stage.requests("PATCH", "/scripts/s/status").len() >= 7).await;
    // Six backoffs, doubling from 50 ms. A slow machine only adds to this.
    assert!(began.elapsed().as_millis() >= 50 * 63, "{:?}", began.elapsed());
    stage.host.wait_for_log("the error", |line| line.field("error") == "oops: no").await;
}

#[tokio::test]
async fn a_secret_that_a_guest_lets_slip_reaches_no_log_event_or_condition() {
    const PASSWORD: &str = "correct horse battery";
    let stage = Stage::with(|host| host.env("RUST_LOG", "debug")).await;
    let stored = stage.api.create(fixtures::secret(&stage.namespace, "s", json!({"k": PASSWORD}))).await;
    let (read, slip) =
        (step("get", [with(secret("s"), json!({"live": true}))]), json!(format!("it is {PASSWORD}")));
    let careless = [
        read.clone(),
        step("log", [json!("info"), slip.clone(), json!({"encoded": "$0/ok/data/k"})]),
        step("print", [slip.clone()]),
        step(
            "event",
            [json!({"regarding": secret("s"), "type": "Normal", "reason": "Oops", "message": slip})],
        ),
        step("patch-status", [with(note("careless"), json!({"kind": "Script"})), json!({"message": slip})]),
    ];
    assert_eq!(stage.run_once("careless", json!(careless)).await["message"], "it is [redacted]");
    stage.script("panicky", json!([read, step("panic", [slip])])).await;
    eventually("the panic's Event", async || !stage.events_about("panicky").await.is_empty()).await;

    let logs = stage.host.logs().into_iter().map(|line| line.text);
    let events =
        stage.api.list("v1", "Event", &stage.namespace).await.into_iter().map(|event| event.to_string());
    let everything: String = logs.chain(events).collect();
    assert!(everything.matches("it is [redacted]").count() >= 5);
    assert!(!everything.contains(PASSWORD) && !everything.contains(stored["data"]["k"].as_str().unwrap()));
}
