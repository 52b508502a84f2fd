//! What a guest reads, and what that wakes.

use capstan_testbed::{ControlPlane, eventually, fixtures};
use serde_json::{Value, json};

use super::stage::*;

#[tokio::test]
async fn a_read_wakes_its_reader_when_the_answer_changes_and_only_then() {
    let stage = Stage::new().await;
    let size = with(note("n"), json!({"fields": ["/spec/size"]}));
    let reader = stage.script("reader", json!([step("get", [size])])).await;
    let bystander = stage.script("bystander", json!([step("get", [note("other")])])).await;
    // Each report is a write, which brings one more pass.
    stage.assert_passes(&reader, 2).await;

    let note = stage.api.create(stage.object("Note", "n", json!({"size": 1, "colour": "red"}))).await;
    stage.expect(&reader, "/0/ok/spec", json!({"size": 1})).await;
    stage.assert_passes(&reader, 4).await;

    stage.api.patch(&note, json!({"spec": {"colour": "blue"}})).await;
    let witness = stage.script("witness", json!([step("get", [super::stage::note("n")])])).await;
    stage.expect(&witness, "/0/ok/spec/colour", json!("blue")).await;
    stage.assert_passes(&reader, 4).await;

    stage.api.delete(&note).await;
    stage.expect(&reader, "/0/ok", Value::Null).await;
    stage.assert_passes(&bystander, 2).await;
}

#[tokio::test]
async fn a_list_follows_its_label_and_field_selectors() {
    let stage = Stage::new().await;
    let query = json!({
        "apiVersion": TEST_API,
        "kind": "Note",
        "labelSelector": {"matchLabels": {"team": "a"}},
        "fieldSelector": {"/spec/size": 3},
    });
    let reader = stage.script("reader", json!([step("list", [query])])).await;
    stage.api.create(stage.object("Note", "a-unlabelled", json!({"size": 3}))).await;
    let note = stage.api.create(stage.object("Note", "b", json!({"size": 3}))).await;
    stage.api.patch(&note, json!({"metadata": {"labels": {"team": "a"}}})).await;
    stage.expect(&reader, "/0/ok/0/metadata/name", json!("b")).await;
    stage.api.patch(&note, json!({"spec": {"size": 4}})).await;
    stage.expect(&reader, "/0/ok", json!([])).await;
}

#[tokio::test]
async fn a_secrets_body_is_fetched_once_for_each_version_and_only_when_read() {
    let stage = Stage::new().await;
    let stored = stage.api.create(fixtures::secret(&stage.namespace, "s", json!({"k": "one"}))).await;
    let fetches = || stage.requests("GET", "/secrets/s").len();

    let namer = stage.script("namer", json!([step("get", [metadata_of(secret("s"))])])).await;
    stage.expect(&namer, "/0/ok/metadata/name", json!("s")).await;
    assert_eq!(fetches(), 0);

    let mut readers = Vec::new();
    for name in ["a", "b", "c"] {
        readers.push(stage.script(name, json!([step("get", [secret("s")])])).await);
    }
    for (count, base64) in [(1, "b25l"), (2, "dHdv")] {
        for reader in &readers {
            stage.expect(reader, "/0/ok/data/k", json!(base64)).await;
        }
        assert_eq!(fetches(), count);
        stage.api.patch(&stored, json!({"stringData": {"k": "two"}})).await;
    }
}

#[tokio::test]
async fn a_live_read_sees_past_a_stale_cache() {
    let stage = Stage::new().await;
    let (old, all) =
        (stage.config_map("old", json!({})).await, json!({"apiVersion": "v1", "kind": "ConfigMap"}));
    stage.settle().await;
    stage.proxy.hold_events("configmaps");
    stage.api.delete(&old).await;
    stage.config_map("new", json!({})).await;
    stage.config_map("newer", json!({})).await;

    let live = json!({"live": true, "fields": []});
    let steps = [
        step("get", [config_map("new")]),
        step("get", [with(config_map("new"), live.clone())]),
        step("list", [with(all, live)]),
    ];
    let answers = stage.answers_to("reader", json!(steps)).await;
    assert_eq!(answers[0]["ok"], Value::Null);
    assert_eq!(answers[1]["ok"]["metadata"]["name"], "new");
    let listed = answers[2]["ok"].as_array().unwrap().iter().map(fixtures::name);
    assert_eq!(listed.filter(|name| !name.starts_with("barrier")).collect::<Vec<_>>(), ["new", "newer"]);
}

#[tokio::test]
async fn a_read_waits_for_an_unsynced_cache_rather_than_say_absent() {
    let stage = Stage::new().await;
    stage.api.create(stage.object("Note", "n", json!({}))).await;
    stage.proxy.hold_requests(|request| request.path.ends_with("/notes"));
    let (answers, ()) = tokio::join!(stage.answers_to("reader", json!([step("get", [note("n")])])), async {
        eventually("the list", async || !stage.proxy.held_requests().is_empty()).await;
        stage.settle().await;
        stage.proxy.release_requests();
    });
    assert_eq!(answers[0]["ok"]["metadata"]["name"], "n");
}

#[tokio::test]
async fn a_read_outside_the_namespace_flag_or_with_an_impossible_name_is_an_error_not_an_absence() {
    let stage = Stage::new().await;
    let steps = [
        step("get", [with(config_map("m"), json!({"namespace": "default"}))]),
        step("list", [json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "*"})]),
        step("get", [config_map("../secrets/s")]),
    ];
    let answers = stage.answers_to("reader", json!(steps)).await;
    for outside in [&answers[0], &answers[1]] {
        assert_eq!(outside["code"], "denied");
        assert!(outside["message"].as_str().unwrap().contains("--namespace"), "{outside}");
    }
    assert_eq!(answers[2]["code"], "invalid");
}

#[tokio::test]
async fn the_watch_filter_selects_what_is_reconciled_and_not_what_is_read() {
    let stage = Stage::with(|host| host.watch_filter("blue")).await;
    let label = |value| json!({"metadata": {"labels": {"cluster.x-k8s.io/watch-filter": value}}});
    let other = stage.script("other", json!([])).await;
    stage.api.patch(&other, label("green")).await;
    let ours =
        stage.script("ours", json!([step("get", [with(note("other"), json!({"kind": "Script"}))])])).await;
    stage.api.patch(&ours, label("blue")).await;
    stage.expect(&ours, "/0/ok/metadata/labels/cluster.x-k8s.io~1watch-filter", json!("green")).await;
    assert_eq!(stage.host.passes(&stage.namespace, "other"), 0);
}

#[tokio::test]
async fn a_pass_reaches_other_namespaces_and_the_cluster_scope_only_where_granted() {
    let plane = ControlPlane::start().await;
    let grants = json!({
        "otherNamespaces": [{"namespaces": ["default"], "apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}],
        "clusterScoped": [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}],
    });
    let stage =
        Stage::on(&plane, |host, _| host.file("scripted.yaml", document(json!({"grants": grants})))).await;
    for namespace in ["default", "kube-public"] {
        stage.api.create(fixtures::secret(namespace, "s", json!({"k": "one"}))).await;
    }
    let elsewhere = |namespace| with(secret("s"), json!({"namespace": namespace}));
    let steps = [
        step("get", [elsewhere("default")]),
        step("get", [json!({"apiVersion": "v1", "kind": "Namespace", "name": "default"})]),
        step("get", [elsewhere("kube-public")]),
        step("list", [json!({"apiVersion": "v1", "kind": "Secret", "namespace": "*"})]),
        step("list", [json!({"apiVersion": "v1", "kind": "Namespace"})]),
    ];
    let answers = stage.answers_to("reader", json!(steps)).await;
    assert_eq!(answers[0]["ok"]["data"]["k"], "b25l");
    assert_eq!(answers[1]["ok"]["metadata"]["name"], "default");
    for (index, grant) in [(2, "otherNamespaces"), (3, "otherNamespaces"), (4, "clusterScoped")] {
        assert_eq!(answers[index]["code"], "denied");
        assert!(answers[index]["message"].as_str().unwrap().contains(grant), "{}", answers[index]);
    }
    assert_eq!(stage.requests("GET", "/kube-public/secrets/s").len(), 0);

    let status = stage.run_once("writer", json!([step("delete", [elsewhere("default")])])).await;
    assert_eq!(status["failedWrite"]["error"]["code"], "denied");
    assert!(stage.api.get("v1", "Secret", "default", "s").await.is_some());
}

#[tokio::test]
async fn each_pass_gets_its_settings_a_fresh_instance_and_nothing_of_the_machine() {
    let stage = Stage::with(|host| host.file("scripted.yaml", document(json!({"settings": {"a": 1}})))).await;
    let steps = json!([step("look-around", []), step("echo", [json!("$request/settings")])]);
    let script = stage.script("s", steps).await;
    stage.assert_passes(&script, 2).await;
    let seen = json!({"earlierCalls": 0, "variables": 0, "canListFiles": false, "canListen": false});
    stage.expect(&script, "", json!([seen, {"a": 1}])).await;
}

#[tokio::test]
async fn a_pass_that_asks_to_run_again_does() {
    let stage = Stage::new().await;
    stage
        .api
        .create(stage.object("Script", "s", json!({"result": {"outcome": "again", "afterMs": 100}})))
        .await;
    eventually("more passes than its write explains", async || stage.host.passes(&stage.namespace, "s") > 4)
        .await;
}

#[tokio::test]
async fn a_guest_makes_a_key_signs_with_it_and_reads_the_certificate() {
    let stage = Stage::new().await;
    let request =
        json!({"key": "$0/ok", "subject": {"commonName": "ca"}, "notBefore": 1, "notAfter": 2, "ca": {}});
    let steps = [
        step("generate-key", [json!({"algorithm": "ecdsa-p256"})]),
        step("sign", [request]),
        step("inspect", [json!("$1/ok")]),
        step("inspect", [json!("nonsense")]),
    ];
    let answers = stage.answers_to("s", json!(steps)).await;
    assert_eq!(
        (&answers[2]["ok"]["subject"]["commonName"], &answers[2]["ok"]["isCa"]),
        (&json!("ca"), &json!(true))
    );
    assert_eq!(answers[3]["code"], "invalid");
}
