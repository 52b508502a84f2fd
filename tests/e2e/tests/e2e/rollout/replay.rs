//! Recording a pass, and running it again with no cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use capstan_testbed::Cli;
use tempfile::{TempDir, tempdir};

use super::members::*;
use super::*;

fn record(host: &Host, object: &str, file: &Path) -> Cli {
    host.cli("record").arg(object).option("--file", file)
}

/// [`Cli`] gives it neither a cluster nor a host.
fn replay(folder: &TempDir, recording: &Path, version: &Wasm) -> Cli {
    let file = folder.path().join("plugin.wasm");
    fs::write(&file, version.bytes()).unwrap();
    Cli::new("replay").arg(recording).arg(file)
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn a_replay_with_no_cluster_gives_the_recorded_plan_byte_for_byte_with_the_new_ca() {
    let members = Members::found(ControlPlane::shared().await, json!({})).await;
    let folder = tempdir().unwrap();
    let file = folder.path().join("pass.json");
    eventually("a later pass", async || members.host.passes(&members.namespace, FOUNDER) > 1).await;
    // A file that others could read must not stay so.
    fs::write(&file, "").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    record(&members.host, "etcdadmconfig/founder", &file).text(0).await;
    members.host.kill();
    assert_eq!(mode(&file), 0o600);
    let recording: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert!(recording["format"].is_u64());

    let same = Wasm::built("etcdadm");
    let report = replay(&folder, &file, &same).json(0).await;
    assert_eq!((&report["result"], &report["differences"]), (&json!("equal"), &json!([])));
    assert!(
        report["planDigest"].is_string() && report["planDigest"] == report["recordedPlanDigest"],
        "{report:#}"
    );
    for write in ["create Secret demo-managed-etcd", "create Secret founder"] {
        assert!(report["writes"].to_string().contains(write), "{report:#}");
    }
    // The digests are the host's word. This ties the recording to what the API server stored.
    let [key, _] = members.key_fragments().await;
    assert!(recording.to_string().contains(&key), "the recorded pass did not make the stored key");

    let changed = etcdadm_that_masks_the_kubelet().await;
    let other = replay(&folder, &file, &changed).json(1).await;
    assert_eq!(
        (&other["result"], &other["recordedPlanDigest"]),
        (&json!("different"), &report["planDigest"])
    );
    assert_ne!(other["planDigest"], report["planDigest"]);
    let [difference] = items(&other["differences"]) else { panic!("{other:#}") };
    assert_eq!(
        [&difference["write"], &difference["field"]],
        ["create Secret founder", "/data/value/runcmd/0"]
    );

    let text = replay(&folder, &file, &changed).text(1).await;
    assert!(text.contains("create Secret demo-managed-etcd") && text.contains("/runcmd/0"), "{text}");
    let shown = format!("{report}{other}{text}");
    assert!(members.key_fragments().await.iter().all(|fragment| !shown.contains(fragment)), "{shown}");
}

#[tokio::test]
async fn a_replay_repeats_the_clock_and_random_bytes_and_says_what_another_version_does() {
    let fleet = Fleet::new().await;
    let steps = [
        step("now", []),
        step("random", []),
        only("b", trap("a bug")),
        only("c", step("get", [config_map("unrecorded")])),
    ];
    fleet.answers_to("sample", json!(steps)).await;
    fleet.wait_for_passes("sample", 2).await;
    let folder = tempdir().unwrap();
    let file = folder.path().join("pass.json");
    record(&fleet.host, "script/sample", &file).text(0).await;
    fleet.host.kill();

    let report = replay(&folder, &file, &fleet.a).json(0).await;
    assert_eq!((items(&report["writes"]).len(), &report["planDigest"]), (1, &report["recordedPlanDigest"]));

    let b = variant("b").await;
    let report = replay(&folder, &file, &b).json(2).await;
    assert!(report["result"] == "failed" && mentions(&report["note"], "a bug"), "{report:#}");
    assert!(report["backtrace"].to_string().contains("scripted::calls::call"), "{report:#}");
    assert!(replay(&folder, &file, &b).text(2).await.contains("scripted::calls::call"));

    let report = replay(&folder, &file, &variant("c").await).json(2).await;
    assert!(report["result"] == "inconclusive" && mentions(&report["note"], "unrecorded"), "{report:#}");

    let recording: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    for (content, cause) in
        [(with(recording, json!({"format": 999})).to_string(), "999"), ("{".into(), "pass.json")]
    {
        fs::write(&file, content).unwrap();
        let printed = replay(&folder, &file, &fleet.a).run().await;
        assert!(printed.code == 2 && printed.stderr.contains(cause), "{printed:#?}");
    }
}

#[tokio::test]
async fn failed_passes_are_saved_on_request_and_as_they_happen() {
    let folder = tempdir().unwrap();
    let failures = folder.path().join("failures");
    let fleet =
        Fleet::on(ControlPlane::shared().await, |host| host.arg("--record-failures").arg(&failures)).await;
    fleet.answers_to("fine", json!([])).await;
    fleet.script("fatal", json!([only("a", trap("a bug"))])).await;
    fleet.wait_for_passes("fatal", 3).await;

    let requested = folder.path().join("pass.json");
    let printed = record(&fleet.host, "script/absent", &requested).run().await;
    assert!(printed.code != 0 && !requested.exists(), "{printed:#?}");
    record(&fleet.host, "script/fatal", &requested).arg("--failed").text(0).await;
    let saved = || -> Vec<PathBuf> {
        let files = fs::read_dir(&failures).into_iter().flatten().map(|entry| entry.unwrap().path());
        files.filter(|file| file.extension().is_some_and(|end| end == "json")).collect()
    };
    eventually("a saved failure", async || !saved().is_empty()).await;
    assert!(fleet.host.terminate().await.success());
    let [automatic] = &saved()[..] else { panic!("one object failed, but there are {:?}", saved()) };

    for file in [&requested, automatic] {
        assert_eq!(mode(file), 0o600);
        let report = replay(&folder, file, &fleet.a).json(2).await;
        assert!(mentions(&report["note"], "a bug"), "{report:#}");
        assert!(report["backtrace"].to_string().contains("scripted::calls::call"), "{report:#}");
    }
    let mended = replay(&folder, &requested, &variant("b").await).option("-o", "json").run().await;
    let mended: Value = serde_json::from_str(&mended.stdout).unwrap();
    assert!(mended["writes"].to_string().contains("patch-status Script fatal"), "{mended:#}");
}

/// Records an object whose pass would create the ConfigMap `made`, which must not be sent.
async fn assert_a_pass_is_run_and_not_applied(fleet: &Fleet, object: &str) {
    let (folder, writes) = (tempdir().unwrap(), fleet.writes().len());
    let file = folder.path().join("pass.json");
    let printed = record(&fleet.host, object, &file).run().await;
    let says_so = format!("{}{}", printed.stdout, printed.stderr).contains("appl");
    assert!(printed.code == 0 && says_so, "{printed:#?}");

    let report = replay(&folder, &file, &fleet.a).json(0).await;
    assert!(report["writes"].to_string().contains("create ConfigMap made"), "{report:#}");
    assert_eq!(fleet.writes().len(), writes, "{:#?}", fleet.writes());
}

#[tokio::test]
async fn for_an_object_whose_passes_wrote_nothing_one_is_run_and_not_applied() {
    let mut fleet = Fleet::new().await;
    let script = fleet.script("quiet", json!([echo("text")])).await;
    fleet.expect(&script, "/0", json!("text")).await;
    fleet.host.restart().await;
    fleet.host.wait_for_log("a pass", |line| line.message() == "pass finished").await;

    fleet.configure(json!({"suspend": true}));
    fleet
        .wait_until("the suspension", |status| {
            !status["suspended"].is_null() && status["queue"]["running"] == 0
        })
        .await;
    fleet.api.patch(&script, json!({"spec": {"steps": [step("create", [new_config_map("made")])]}})).await;
    fleet.script("later", json!([])).await;
    fleet.wait_until("the change", |status| status["queue"]["objects"] == 2).await;
    assert_a_pass_is_run_and_not_applied(&fleet, "script/quiet").await;
}

#[tokio::test]
async fn an_object_that_has_had_no_pass_yet_can_be_recorded_too() {
    let fleet = Fleet::with_spec(json!({"suspend": true})).await;
    fleet.script("untouched", json!([step("create", [new_config_map("made")])])).await;
    fleet.wait_until("the object", |status| status["queue"]["objects"] == 1).await;
    assert_a_pass_is_run_and_not_applied(&fleet, "script/untouched").await;
}
