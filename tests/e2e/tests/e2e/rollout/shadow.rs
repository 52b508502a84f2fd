//! Comparing a candidate with the serving version before it takes any object.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// `equal`, `different`, `inconclusive` and `failed`.
fn counts(status: &Value) -> [u64; 4] {
    ["equal", "different", "inconclusive", "failed"]
        .map(|result| status["shadow"][result].as_u64().unwrap_or_default())
}

fn unrepeatable_steps() -> Value {
    json!([step("now", []), step("random", []), step("generate-key", [json!({"algorithm": "ecdsa-p256"})])])
}

/// Runs the steps once, and waits for the pass that its report causes: the object has converged.
async fn converge(fleet: &Fleet, name: &str, steps: Value) -> Value {
    let answers = fleet.answers_to(name, steps).await;
    fleet.wait_for_passes(name, 2).await;
    answers
}

#[tokio::test]
async fn the_same_clock_random_bytes_and_keys_make_past_and_present_passes_equal() {
    let fleet = Fleet::new().await;
    let one = converge(&fleet, "past-1", unrepeatable_steps()).await;
    let other = converge(&fleet, "past-2", unrepeatable_steps()).await;
    assert!((0..3).all(|step| one[step] != other[step]), "the steps repeat by themselves");

    // Suspended, the serving version leaves this object's work for the shadow run to find.
    fleet.configure(json!({"suspend": true}));
    fleet.wait_until("the suspension", |status| !status["suspended"].is_null()).await;
    fleet.script("present", unrepeatable_steps()).await;
    fleet.wait_until("the new object", |status| status["queue"]["objects"] == 3).await;

    let (_, status) = fleet.roll_out("b", "armed").await;
    assert_eq!(counts(&status), [2 + 3, 0, 0, 0], "two past passes and three objects: {status:#}");
}

#[tokio::test]
async fn a_past_pass_shows_a_difference_that_the_converged_object_hides() {
    let fleet = Fleet::new().await;
    let map = with(new_config_map("made"), json!({"data": {"same": "text", "author": "$variant"}}));
    converge(&fleet, "maker", json!([step("create", [map])])).await;

    let (_, status) = fleet.roll_out("b", "armed").await;
    assert_eq!(counts(&status), [1, 1, 0, 0], "{status:#}");
    let differences = items(&finding(&status["shadow"], "maker")["differences"]);
    let [difference] = differences else { panic!("{status:#}") };
    assert_eq!([&difference["write"], &difference["field"]], ["create ConfigMap made", "/data/author"]);
    assert!(mentions(&difference["before"], "a") && mentions(&difference["after"], "b"), "{difference}");
    assert_eq!(fleet.stored_map("made").await.unwrap()["data"]["author"], "a");
}

#[tokio::test]
async fn a_shadow_takes_no_lock_and_writes_nothing_until_it_is_promoted() {
    let fleet = Fleet::with_rollout(json!({"mode": "shadow"})).await;
    fleet.api.create(fleet.object("Note", "holder", json!({}))).await;
    let event = json!({"regarding": config_map(TICK), "type": "Normal", "reason": "Seen", "message": "by b"});
    let steps =
        [step("acquire", [lock("holder")]), step("apply", [new_config_map("made")]), step("event", [event])];
    fleet.script("eager", json!(steps.map(|step| only("b", step)))).await;
    fleet.wait_for_passes("eager", 2).await;
    let writes = fleet.writes().len();

    let (b, _) = fleet.roll_out("b", "shadow").await;
    let status = fleet.wait_until("a difference", |status| counts(status)[1] > 0).await;
    assert!(status["shadow"].to_string().contains("ConfigMap made"), "{status:#}");
    assert_eq!(fleet.writes().len(), writes, "{:#?}", fleet.writes());

    // It goes on comparing each pass that writes.
    assert_eq!(fleet.answers_to("latecomer", json!([echo("$variant")])).await[0], "a");
    let status =
        fleet.wait_until("the later pass", |status| status["shadow"].to_string().contains("latecomer")).await;
    assert_eq!(status["state"], "shadow");
    assert_eq!(fleet.writes().len(), writes + 1);

    fleet.configure(json!({"rollout": {"mode": "shadow", "promote": b.digest()}}));
    fleet.wait_for("armed", &b).await;
    assert_eq!(fleet.live_variant().await, "b");
}

#[tokio::test]
async fn a_changed_secret_shows_its_key_but_neither_value() {
    let fleet = Fleet::new().await;
    let values = ["first-passphrase", "other-passphrase"];
    let create = |password: &str| {
        let data = json!({"user": BASE64_STANDARD.encode("unchanged"), "password": BASE64_STANDARD.encode(password)});
        step(
            "create",
            [json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": data})],
        )
    };
    converge(&fleet, "keeper", json!([only("a", create(values[0])), only("b", create(values[1]))])).await;

    let (_, status) = fleet.roll_out("b", "armed").await;
    let [difference] = items(&finding(&status["shadow"], "keeper")["differences"]) else {
        panic!("{status:#}")
    };
    assert_eq!([&difference["write"], &difference["field"]], ["create Secret login", "/data/password"]);
    assert!(difference["before"].is_string() && difference["after"].is_string(), "{difference}");

    let mut shown = vec![status.to_string(), fleet.host.cli("status").text(0).await];
    shown.push(fleet.host.cli("why").arg("script/keeper").json(0).await.to_string());
    shown.extend(fleet.host.logs().into_iter().map(|line| line.text));
    for form in values.iter().flat_map(|value| [value.to_string(), BASE64_STANDARD.encode(value)]) {
        assert_eq!(shown.iter().find(|text| text.contains(&form)), None);
    }
}

#[tokio::test]
async fn what_a_past_pass_did_not_record_is_inconclusive_and_never_equal() {
    let fleet = Fleet::new().await;
    // The read finds nothing, so if it were answered, the two plans would differ in nothing else.
    let read = step("repeat", [json!(1), json!("get"), json!([config_map("unrecorded")])]);
    converge(&fleet, "curious", json!([only("b", read)])).await;

    let (_, status) = fleet.roll_out("b", "armed").await;
    assert_eq!(counts(&status), [1, 0, 1, 0], "only the converged object is equal: {status:#}");
    let finding = finding(&status["shadow"], "curious");
    assert!(finding["result"] == "inconclusive" && mentions(&finding["note"], "unrecorded"), "{finding:#}");
}

#[tokio::test]
async fn an_object_on_which_the_serving_version_fails_is_inconclusive_and_rejects_nothing() {
    let fleet = Fleet::new().await;
    fleet.script("hopeless", json!([trap("in every version")])).await;
    fleet.wait_for_passes("hopeless", 1).await;
    let (_, status) = fleet.roll_out("b", "armed").await;
    assert_eq!(counts(&status), [0, 0, 1, 0], "{status:#}");
}

#[tokio::test]
async fn an_error_or_a_write_beyond_the_grants_rejects_a_candidate_in_shadow() {
    let fleet = Fleet::new().await;
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}});
    let error = json!({"outcome": "error", "code": "broken", "message": "out of ideas"});
    let spec = json!({"steps": [only("c", step("create", [service]))], "results": {"b": error}});
    fleet.api.create(fleet.object("Script", "victim", spec)).await;
    fleet.wait_for_passes("victim", 2).await;

    for (name, cause) in [("b", "out of ideas"), ("c", "not allowed to create services")] {
        let reason = fleet.host.wait_for_rejection(PLUGIN, &fleet.offer(name).await).await;
        assert!(reason.contains("victim") && reason.contains(cause), "{reason}");
    }
    assert!(fleet.logged("candidate live").iter().all(|line| line.field("digest") == fleet.a.digest()));
}

#[tokio::test]
async fn a_first_version_in_shadow_mode_writes_nothing_until_it_is_promoted() {
    // Another host installs the CRD, as the controller that is being replaced would have.
    drop(Fleet::new().await);
    let shadow = document(json!({"rollout": {"mode": "shadow"}}));
    let fleet = Fleet::bare(|host| host.plugin(PLUGIN).file(YAML, shadow)).await;
    let script = fleet.script("waiting", json!([echo("$variant")])).await;
    let status = fleet.wait_for("held", &fleet.a).await;
    assert!(status["serving"].is_null() && mentions(&status["reason"], "promot"), "{status:#}");

    // A pass by the first file would be on record by the time that the second has loaded.
    let (b, _) = fleet.roll_out("b", "held").await;
    assert!(fleet.proxy.requests().iter().all(|request| !request.is_write()));
    fleet.configure(json!({"rollout": {"mode": "shadow", "promote": b.digest()}}));
    fleet.expect(&script, "/0", json!("b")).await;
}

#[tokio::test]
async fn a_short_run_is_bounded_and_the_mode_shadow_covers_every_object() {
    let fleet = Fleet::new().await;
    for index in 0..210 {
        let spec = json!({"once": true, "steps": [echo("$variant")]});
        fleet.api.create(fleet.object("Script", &format!("s{index}"), spec)).await;
    }
    eventually("every object to converge", async || fleet.logged("pass finished").len() >= 2 * 210).await;
    // Past passes differ, since they name their variant. Converged objects do not.
    let (_, status) = fleet.roll_out("b", "armed").await;
    assert_eq!((counts(&status), items(&status["shadow"]["findings"]).len()), ([200, 64, 0, 0], 50));

    fleet.roll_out("a", "serving").await;
    fleet.suspend_and_resume(json!({"rollout": {"mode": "shadow"}})).await;
    fleet.roll_out("c", "shadow").await;
    fleet.wait_until("every object to be compared", |status| counts(status) == [210, 64, 0, 0]).await;
}

#[tokio::test]
async fn a_file_that_replaces_an_armed_candidate_is_compared_with_that_candidate() {
    let fleet = Fleet::new().await;
    let script = fleet.script("sample", json!([echo("$variant")])).await;
    let mut armed = "a";
    for next in ["b", "c", "a"].into_iter().cycle().take(9) {
        fleet.expect(&script, "/0", json!(armed)).await;
        let (_, status) = fleet.roll_out(next, "armed").await;
        let findings = items(&status["shadow"]["findings"]);
        let differences: Vec<_> =
            findings.iter().flat_map(|finding| items(&finding["differences"])).collect();
        let is_from_armed = |difference: &&Value| mentions(&difference["before"], armed);
        assert!(
            !differences.is_empty() && differences.iter().all(is_from_armed),
            "after {armed}: {status:#}"
        );
        armed = next;
    }
}

#[tokio::test]
async fn passes_from_before_the_last_swap_are_still_replayed() {
    let fleet = Fleet::with_spec(json!({"rollout": {"armedFor": "1ms"}})).await;
    fleet.answers_to("past", json!([only("c", trap("oops"))])).await;
    fleet.roll_out("b", "serving").await;
    let c = fleet.offer("c").await;
    assert!(fleet.host.wait_for_rejection(PLUGIN, &c).await.contains("in shadow"));
}
