//! What `capstan try` runs and prints.

use capstan_testbed::fixtures;

use super::*;
use crate::host::stage::{Stage, lock, new_config_map, note, secret};

#[tokio::test]
async fn a_provider_runs_until_quiet_and_says_what_is_still_waited_for() {
    let (bench, cluster) = (Bench::of("etcdadm").await, fixtures::cluster("default", "demo"));
    let mut objects = vec![cluster.clone()];
    for name in ["etcd-0", "etcd-1"] {
        let mut config = fixtures::etcdadm_config(&cluster, name);
        config["metadata"]["ownerReferences"] =
            json!([{"apiVersion": fixtures::CORE, "kind": "Machine", "name": name}]);
        objects.extend([fixtures::machine(&cluster, &config), config]);
    }
    let transcript = bench.try_objects(json!(objects)).json(0).await;
    let made: Vec<_> =
        writes(&transcript).into_iter().filter(|write| write.starts_with("create Secret")).collect();
    assert_eq!(made, ["create Secret demo-managed-etcd", "create Secret etcd-0"]);
    assert_eq!((&transcript["quiet"], &transcript["objects"][0]["result"]), (&json!(true), &json!("done")));
    assert!(transcript["objects"][1]["waitsFor"].to_string().contains("held by etcd-0"), "{transcript:#}");

    let hidden = bench.try_objects(json!(objects)).text(0).await;
    assert!(
        hidden.contains("  create Secret default/etcd-0\n") && hidden.contains("value: (hidden)"),
        "{hidden}"
    );
    assert!(!hidden.contains("etcdadm init") && !hidden.contains("PRIVATE KEY"), "{hidden}");
    let shown = bench.try_objects(json!(objects)).arg("--show-secrets").text(0).await;
    assert!(shown.contains("etcdadm init") && shown.contains("PRIVATE KEY"), "{shown}");
}

#[tokio::test]
async fn an_object_is_woken_by_what_it_read_and_by_nothing_else() {
    let reader = |name, map| script(name, json!({"steps": [step("get", [config_map(map)])]}));
    let maker = script("c", json!({"once": true, "steps": [step("create", [new_config_map("late")])]}));
    let bench = Bench::of("scripted").await;
    let transcript =
        bench.try_objects(json!([reader("a", "late"), reader("b", "never"), maker])).json(0).await;
    assert_eq!(answers_of(&transcript, "a")[0]["ok"]["metadata"]["labels"], json!({"made": "yes"}));
    let standing = |index: usize| {
        json!([transcript["objects"][index]["passes"], transcript["objects"][index]["waitsFor"]])
    };
    assert_eq!([standing(0), standing(1)], [json!([3, []]), json!([2, ["ConfigMap never"]])]);
}

#[tokio::test]
async fn defaults_apply_and_owners_get_their_uids() {
    let mut crd = fixtures::open_crd(TEST_API, "Note");
    let spec =
        json!({"type": "object", "default": {}, "properties": {"size": {"type": "integer", "default": 3}}});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": spec}});
    let note_named = |name, more| json!({"apiVersion": TEST_API, "kind": "Note", "metadata": with(json!({"name": name}), more)});
    let objects = json!([
        script("s", json!({"steps": (["owned", "stated", "plain"].map(|name| step("get", [note(name)])))})),
        note_named("owned", json!({"ownerReferences": [note("stated"), note("plain")]})),
        note_named("stated", json!({"uid": "1234"})),
        note_named("plain", json!({})),
        crd,
    ]);
    let answers =
        answers_of(&Bench::of("scripted").await.try_objects(objects).option("-n", "team").json(0).await, "s");
    let (owned, plain) = (&answers[0]["ok"], &answers[2]["ok"]["metadata"]);
    assert_eq!([&owned["spec"]["size"], &owned["metadata"]["namespace"]], [&json!(3), &json!("team")]);
    let owners = &owned["metadata"]["ownerReferences"];
    assert_eq!([&owners[0]["uid"], &owners[1]["uid"]], ["1234", plain["uid"].as_str().unwrap()]);
}

#[tokio::test]
async fn grants_limits_and_traps_are_those_of_a_host() {
    let bench = Bench::of("scripted").await;
    let create = step("create", [new_config_map("made")]);
    let failure = async |steps: Value| {
        let objects = json!([script("s", json!({"insist": true, "steps": steps}))]);
        let transcript = bench.try_objects(objects).json(1).await;
        assert_eq!((writes(&transcript), &transcript["objects"][0]["failed"]), (vec![], &json!(true)));
        transcript["objects"][0]["result"].as_str().unwrap().to_owned()
    };
    assert!(failure(json!([create, step("panic", [json!("boom")])])).await.contains("boom"));
    let abroad = step("delete", [with(config_map("x"), json!({"namespace": "other"}))]);
    assert!(failure(json!([create, abroad])).await.contains("not allowed"));
    bench.write("scripted.yaml", document(json!({"limits": {"planWrites": 1}})));
    assert!(failure(json!([create])).await.contains("planWrites"));
}

#[tokio::test]
async fn a_plugin_that_never_goes_quiet_is_stopped_and_one_that_only_polls_is_not() {
    let bench = Bench::of("scripted").await;
    let restless = json!([script("s", json!({"steps": [step("now", [])]}))]);
    let printed = bench.try_objects(restless).option("--max-passes", "5").run().await;
    let words =
        "does not go quiet: after 5 passes, Script default/s is still woken by a change to Script default/s";
    assert!(
        printed.code == 1 && printed.stderr.contains(words) && printed.stdout.contains("Pass 5"),
        "{printed:?}"
    );

    // Each pass takes a lock and gives it back.
    let spec =
        json!({"steps": [step("acquire", [lock("n")])], "result": {"outcome": "again", "afterMs": 5000}});
    let mut polling = script("s", spec);
    polling["status"] =
        json!({"generation": 1, "answers": json!([{"ok": {"acquired": true, "holder": "n"}}]).to_string()});
    let transcript = bench.try_objects(json!([polling])).json(0).await;
    assert_eq!(writes(&transcript), ["create ConfigMap lock", "delete ConfigMap lock"]);
    assert_eq!(transcript["objects"][0]["result"], "again after 5s");
}

#[tokio::test]
async fn a_secrets_value_is_hidden_wherever_it_goes_and_a_finished_deletion_is_told() {
    let copy = with(new_config_map("copy"), json!({"data": {"copied": "$0/ok/data/token"}}));
    let me = json!({"apiVersion": TEST_API, "kind": "Script", "name": "s"});
    let steps = [
        step("get", [secret("login")]),
        step("create", [copy]),
        step("remove-finalizer", [me, json!("a.b/c")]),
    ];
    let mut leaving = script("s", json!({"steps": steps}));
    leaving["metadata"] =
        json!({"name": "s", "finalizers": ["a.b/c"], "deletionTimestamp": "2026-01-01T00:00:00Z"});
    let objects = json!([leaving, fixtures::secret("default", "login", json!({"token": "hunter2-hunter2"}))]);
    let printed = Bench::of("scripted").await.try_objects(objects).option("-o", "json").run().await;
    assert!(!format!("{printed:?}").contains("aHVudGVyMi1odW50ZXIy"), "{printed:?}");
    let transcript: Value = serde_json::from_str(&printed.stdout).unwrap();
    assert_eq!(transcript["writes"][0]["body"]["data"]["copied"], "[redacted]");
    assert_eq!(transcript["objects"][0]["deleted"], true);
}

#[tokio::test]
async fn the_stand_in_keeps_what_a_real_api_server_keeps() {
    let named = |name: &str, more| {
        with(json!({"apiVersion": TEST_API, "kind": "Note", "metadata": {"name": name}}), more)
    };
    let optional = json!({"optional": true});
    let steps = json!([
        step("create", [named("a", json!({"spec": {"x": 1}, "status": {"text": "ignored"}}))]),
        step("patch-status", [note("a"), json!({"text": "kept", "pruned": 1})]),
        step("patch", [note("a"), json!({"spec": {"x": null, "y": 2}, "status": {"text": "ignored"}})]),
        step("patch-status", [note("a"), json!({"text": 1}), optional.clone()]),
        step("create", [named("a", json!({})), optional]),
        step("apply", [named("b", json!({"spec": {"x": 1, "y": 1}}))]),
        step("patch", [note("b"), json!({"spec": {"z": 1}})]),
        step("apply", [named("b", json!({"spec": {"y": 2}}))]),
        step("create", [named("Capital", json!({})), json!({"optional": true})]),
        step("create", [named("c", json!({}))]),
        step("add-finalizer", [note("c"), json!("a.b/c")]),
        step("delete", [note("c")]),
        step("create", [named("d", json!({}))]),
        step("delete", [note("d")]),
        step(
            "create",
            [
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "e"}, "stringData": {"k": "v"}})
            ]
        ),
    ]);
    let reads =
        json!([step("list", [json!({"apiVersion": TEST_API, "kind": "Note"})]), step("get", [secret("e")])]);
    let essence = |answers: Value| {
        let mut objects = answers[0]["ok"].as_array().unwrap().clone();
        objects.push(answers[1]["ok"].clone());
        for object in &mut objects {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata
                .retain(|name, _| matches!(&**name, "name" | "finalizers" | "deletionGracePeriodSeconds"));
        }
        (objects, ([0, 1, 2].map(|index| answers[0]["ok"][index]["metadata"]["generation"].clone())))
    };

    let objects =
        json!([script("1", json!({"once": true, "steps": steps})), script("2", json!({"steps": reads}))]);
    let offline = answers_of(&Bench::of("scripted").await.try_objects(objects).json(0).await, "2");
    let stage = Stage::new().await;
    stage.answers_to("1", steps).await;
    assert_eq!(essence(offline), essence(stage.answers_to("2", reads).await));
}
