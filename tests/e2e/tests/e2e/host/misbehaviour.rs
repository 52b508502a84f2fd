//! Guests that misbehave get a clear error and write nothing, and their neighbours keep working.

use capstan_testbed::fixtures::{self, ETCDADM};
use capstan_testbed::{StandIn, eventually};
use serde_json::{Value, json};

use super::stage::*;

/// A Script that first stages a write, which must come to nothing.
async fn misbehave(stage: &Stage, name: &str, step_two: Value) {
    stage.script(name, json!([step("create", [new_config_map(name)]), step_two])).await;
}

async fn assert_stopped(stage: &Stage, name: &str, cause: &str) {
    let line = stage
        .host
        .wait_for_log(&format!("the error of {name}"), |line| {
            line.field("object") == name && line.json["level"] == "ERROR"
        })
        .await;
    assert!(line.field("error").contains(cause), "{name}: {}", line.text);
    let event =
        eventually(format!("the Event of {name}"), async || stage.events_about(name).await.pop()).await;
    assert_eq!(event["type"], "Warning");
    assert!(event["message"].as_str().unwrap().contains(cause), "{name}: {event}");
    assert!(stage.stored_map(name).await.is_none(), "{name} wrote");
}

/// Proof that the etcdadm plugin is being served.
pub async fn bootstrap_a_member(stage: &Stage) {
    stage.host.wait_for_controller("etcdadm").await;
    stage.api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
    let _core = StandIn::start(&stage.api, &stage.namespace);
    let cluster = stage.api.create(fixtures::cluster(&stage.namespace, "demo")).await;
    let config = stage.api.create(fixtures::etcdadm_config(&cluster, "member")).await;
    stage.api.create(fixtures::machine(&cluster, &config)).await;
    eventually("the member's data", async || stage.api.refresh(&config).await["status"]["ready"] == true)
        .await;
}

fn repeat(times: u64, call: &str, args: Value) -> Value {
    step("repeat", [json!(times), json!(call), args])
}

#[tokio::test]
async fn each_misbehaviour_is_stopped_by_name_while_etcdadm_keeps_working() {
    let limits = document(json!({"limits": {"cpuTime": "2s"}}));
    let stage = Stage::with(|host| host.plugin("etcdadm").file("scripted.yaml", limits)).await;
    let heavy = with(new_config_map("heavy"), json!({"data": {"k": "x".repeat(100_000)}}));
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}});
    let cases = [
        ("endless-loop", step("spin", []), "limits.cpuTime (2s)"),
        ("memory-bomb", step("allocate", [json!(1024)]), "limits.memory (128.0 MiB)"),
        ("stack-overflow", step("recurse", []), "call stack exhausted"),
        ("panic", step("panic", [json!("out of ideas")]), "out of ideas"),
        ("long-plan", repeat(1000, "delete", json!([config_map("m")])), "limits.planWrites"),
        ("heavy-plan", repeat(100, "create", json!([heavy])), "limits.planSize"),
        (
            "dense-plan",
            repeat(40, "patch", json!([config_map("m"), {"a": vec![json!({"": 0}); 10_000]}])),
            "limits.memory",
        ),
        ("log-flood", repeat(u64::MAX >> 12, "log", json!(["debug", ""])), "limits.logSize"),
        ("output-flood", repeat(u64::MAX >> 12, "print", json!(["x".repeat(1000)])), "limits.logSize"),
        ("invalid-json", step("create", [json!({"raw": "{\"kind\":"})]), "invalid object: not JSON"),
        (
            "unknown-option",
            step("delete", [config_map("m"), json!({"colour": "x"})]),
            "unknown field `colour`",
        ),
        ("ungranted-write", step("create", [service]), "not allowed to create services"),
        (
            "cluster-write",
            step(
                "delete",
                [
                    json!({"apiVersion": "v1", "kind": "Namespace", "name": "absent"}),
                    json!({"optional": true}),
                ],
            ),
            "grants.clusterScoped",
        ),
    ];
    for (name, misbehaviour, _) in &cases {
        misbehave(&stage, name, misbehaviour.clone()).await;
    }
    let bad_result =
        json!({"steps": [step("create", [new_config_map("bad-result")])], "result": {"raw": "done"}});
    stage.api.create(stage.object("Script", "bad-result", bad_result)).await;

    bootstrap_a_member(&stage).await;
    for (name, _, cause) in &cases {
        assert_stopped(&stage, name, cause).await;
    }
    assert_stopped(&stage, "bad-result", "invalid result: not JSON").await;

    let reads = [
        step("get", [with(config_map("s"), json!({"kind": "Service"}))]),
        step("get", [json!({"apiVersion": ETCDADM, "kind": "EtcdadmConfig", "name": "member"})]),
    ];
    let answers = stage.answers_to("ungranted-read", json!(reads)).await;
    assert_eq!([&answers[0]["code"], &answers[1]["code"]], ["denied", "denied"]);
    assert!(stage.proxy.requests().iter().all(|request| !request.path.contains("/services")));
    assert!(stage.host.is_running());
}

#[tokio::test]
async fn each_limit_admits_what_fits_and_stops_what_does_not() {
    let limits = json!({"memory": "16Mi", "hostCalls": 50, "readSize": "100Ki", "planWrites": 10, "planSize": "20Ki", "logSize": "4Ki"});
    let stage = Stage::with(|host| host.file("scripted.yaml", document(json!({"limits": limits})))).await;
    stage.config_map("large", json!({"k": "x".repeat(30_000)})).await;
    stage.settle().await;
    let padded = json!([config_map("absent"), {"data": {"k": "x".repeat(5000)}}, {"optional": true}]);
    type Spend<'a> = &'a dyn Fn(u64) -> Value;
    let cases: [(&str, Spend, u64, u64); _] = [
        ("memory", &|mebibytes| step("allocate", [json!(mebibytes)]), 12, 16),
        ("hostCalls", &|times| repeat(times, "get", json!([config_map("absent")])), 48, 49),
        ("readSize", &|times| repeat(times, "get", json!([config_map("large")])), 3, 4),
        ("planWrites", &|times| repeat(times, "delete", json!([config_map("absent")])), 8, 9),
        ("planSize", &|times| repeat(times, "patch", padded.clone()), 3, 4),
        ("logSize", &|bytes| step("print", [json!("x".repeat(bytes as usize))]), 4095, 4096),
    ];
    for (limit, spend, fits, too_much) in cases {
        let name = limit.to_lowercase();
        stage
            .answers_to(
                &format!("{name}-fits"),
                json!([step("create", [new_config_map(&format!("{name}-fits"))]), spend(fits)]),
            )
            .await;
        misbehave(&stage, &name, spend(too_much)).await;
        assert_stopped(&stage, &name, &format!("limits.{limit} ")).await;
    }
}

#[tokio::test]
async fn waiting_counts_as_wall_time_and_key_work_as_cpu_time() {
    let stage =
        Stage::with(|host| host.file("scripted.yaml", document(json!({"limits": {"cpuTime": "500ms"}}))))
            .await;
    stage.answers_to("nap", json!([step("sleep", [json!(1000)])])).await;
    misbehave(&stage, "keys", repeat(5000, "generate-key", json!([{"algorithm": "rsa-2048"}]))).await;
    assert_stopped(&stage, "keys", "limits.cpuTime").await;

    let stage =
        Stage::with(|host| host.file("scripted.yaml", document(json!({"limits": {"wallTime": "3s"}})))).await;
    misbehave(&stage, "sleeper", step("sleep", [json!(3_600_000)])).await;
    assert_stopped(&stage, "sleeper", "limits.wallTime (3s)").await;
}

#[tokio::test]
async fn a_guest_cannot_forge_a_log_line() {
    let stage = Stage::new().await;
    let forged = "x\n{\"message\":\"forged\"}\u{1b}[2J";
    stage.answers_to("s", json!([step("log", [json!("warn"), json!(forged), json!({"n": 1})])])).await;
    let line = stage.host.wait_for_log("its line", |line| line.message() == "plugin log").await;
    assert_eq!(
        [line.field("text"), line.field("fields"), line.field("plugin")],
        [forged, r#"{"n":1}"#, "scripted"]
    );
    assert!(stage.host.logs().iter().all(|line| line.json.is_object() && line.message() != "forged"));
}
