//! Locks, held here by Notes.

use capstan_testbed::eventually;
use serde_json::{Value, json};

use super::stage::*;

impl Stage {
    async fn with_holders() -> (Self, Value) {
        let stage = Self::new().await;
        let first = stage.api.create(stage.object("Note", "a", json!({}))).await;
        stage.api.create(stage.object("Note", "b", json!({}))).await;
        stage.settle().await;
        (stage, first)
    }

    async fn lock_held_by(&self, holder: &str) -> Value {
        self.config_map("lock", json!({"lock-information": json!({"noteName": holder}).to_string()})).await
    }

    async fn holder(&self) -> Option<String> {
        let information = self.stored_map("lock").await?["data"]["lock-information"].clone();
        let information: Value = serde_json::from_str(information.as_str().unwrap()).unwrap();
        information["noteName"].as_str().map(str::to_owned)
    }
}

#[tokio::test]
async fn a_waiter_gets_the_lock_when_its_holder_is_deleted() {
    let (stage, holder) = Stage::with_holders().await;
    assert_eq!(stage.answers_to("a", json!([step("acquire", [lock("a")])])).await[0]["ok"]["acquired"], true);
    let waiter = stage.script("b", json!([step("acquire", [lock("b")])])).await;
    stage.expect(&waiter, "/0/ok", json!({"acquired": false, "holder": "a"})).await;
    stage.api.delete(&holder).await;
    stage.expect(&waiter, "/0/ok/acquired", json!(true)).await;
    assert_eq!(stage.holder().await.as_deref(), Some("b"));
}

#[tokio::test]
async fn a_holder_that_the_cache_has_not_seen_yet_keeps_its_lock() {
    let (stage, _) = Stage::with_holders().await;
    stage.answers_to("watch-notes", json!([step("get", [note("a")])])).await;
    stage.proxy.hold_events("notes");
    stage.api.create(stage.object("Note", "new", json!({}))).await;
    stage.lock_held_by("new").await;
    let answers = stage.answers_to("b", json!([step("acquire", [lock("b")])])).await;
    assert_eq!(answers[0]["ok"], json!({"acquired": false, "holder": "new"}));
}

#[tokio::test]
async fn a_stale_cache_neither_grants_a_lock_nor_releases_anothers() {
    for call in ["acquire", "release-lock"] {
        let (stage, _) = Stage::with_holders().await;
        let stored = stage.lock_held_by("a").await;
        stage.settle().await;
        stage.answers_to("cache-its-body", json!([step("get", [config_map("lock")])])).await;
        stage.proxy.hold_events("configmaps");
        stage.api.delete(&stored).await;
        stage.lock_held_by("b").await;

        let answers = stage.answers_to("a", json!([step(call, [lock("a")])])).await;
        assert_ne!(answers[0]["ok"]["acquired"], true);
        assert_eq!(stage.holder().await.as_deref(), Some("b"), "{call}");
    }
}

#[tokio::test]
async fn only_the_holder_releases_but_anyone_clears() {
    let (stage, _) = Stage::with_holders().await;
    for (call, caller, left) in
        [("release-lock", "b", Some("a")), ("release-lock", "a", None), ("clear-lock", "b", None)]
    {
        if stage.holder().await.is_none() {
            stage.lock_held_by("a").await;
            stage.settle().await;
        }
        stage.answers_to(&format!("{call}-{caller}"), json!([step(call, [lock(caller)])])).await;
        assert_eq!(stage.holder().await.as_deref(), left, "{call} by {caller}");
    }
}

#[tokio::test]
async fn a_lock_that_names_no_holder_is_an_error_until_cleared() {
    let (stage, _) = Stage::with_holders().await;
    stage.config_map("lock", json!({"lock-information": "{"})).await;
    let answers =
        stage.answers_to("a", json!([step("acquire", [lock("a")]), step("clear-lock", [lock("a")])])).await;
    assert_eq!(answers[0]["code"], "invalid");
    assert!(stage.stored_map("lock").await.is_none());
}

#[tokio::test]
async fn a_pass_that_traps_gives_back_the_lock_that_it_took() {
    let (stage, _) = Stage::with_holders().await;
    let script =
        stage.script("a", json!([step("acquire", [lock("a")]), step("panic", [json!("oops")])])).await;
    eventually("a pass", async || stage.host.passes(&stage.namespace, "a") > 0).await;
    stage.api.delete(&script).await;
    let waiter = stage.script("b", json!([step("acquire", [lock("b")])])).await;
    stage.expect(&waiter, "/0/ok/acquired", json!(true)).await;
}

#[tokio::test]
async fn a_pass_that_takes_a_lock_and_writes_nothing_does_not_wake_itself_for_ever() {
    let (stage, _) = Stage::with_holders().await;
    let mut script = stage.object("Script", "a", json!({"steps": [step("acquire", [lock("a")])]}));
    script = stage.api.create(script).await;
    stage.assert_passes(&script, 2).await;
    // Its report now stands, so the pass that this wakes has nothing to write.
    stage.api.delete(&stage.stored_map("lock").await.unwrap()).await;
    eventually("the lock to be given back", async || stage.requests("DELETE", "/configmaps/lock").len() == 1)
        .await;
    stage.settle().await;
    assert!(stage.host.passes(&stage.namespace, "a") <= 4);
    assert_eq!(stage.holder().await, None);
}

#[tokio::test]
async fn a_lock_that_another_pass_has_been_granted_is_not_given_back() {
    let (stage, _) = Stage::with_holders().await;
    // It takes the lock, and then waits for a list that the proxy holds, and then traps.
    stage.proxy.hold_requests(|request| request.path.ends_with("/secrets"));
    let steps = [step("acquire", [lock("a")]), step("get", [secret("s")]), step("panic", [json!("oops")])];
    stage.script("first", json!(steps)).await;
    eventually("its read", async || !stage.proxy.held_requests().is_empty()).await;
    assert_eq!(
        stage.answers_to("second", json!([step("acquire", [lock("a")])])).await[0]["ok"]["acquired"],
        true
    );
    stage.proxy.release_requests();
    eventually("its trap", async || stage.host.passes(&stage.namespace, "first") > 0).await;
    assert_eq!(stage.requests("DELETE", "/configmaps/lock").len(), 0);
}
