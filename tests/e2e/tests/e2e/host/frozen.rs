//! What was compiled, written or recorded for an earlier release still works.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use capstan_testbed::tenancy::{self, Tenant, packed, rule};
use capstan_testbed::{ControlPlane, Host, Wasm, capstan_binary, compile_cache};
use serde_json::{Value, json};

use super::stage::*;

const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];

fn frozen(release: &str, file: &str) -> PathBuf {
    // Tests run in their package's folder.
    ["..", "frozen", release, file].iter().collect()
}

#[tokio::test]
async fn a_frozen_plugin_runs_with_its_frozen_plugin_file() {
    for release in RELEASES {
        let read = |file| fs::read(frozen(release, file)).unwrap();
        let files = ["scripted.wasm", "scripted.yaml"];
        let stage =
            Stage::with(|host| files.into_iter().fold(host, |host, file| host.file(file, read(file)))).await;
        let steps: Value = serde_json::from_slice(&read("script.json")).unwrap();

        let answers = stage.answers_to("frozen", steps).await;
        assert_eq!(answers[0], "hello");
        assert_eq!(answers[1]["ok"]["spec"], json!({"once": true}));
        assert_eq!(answers[2]["ok"][0]["metadata"]["name"], "frozen");
        assert_eq!(answers[3]["ok"]["resource"], "scripts");
        assert_eq!(answers[4]["ok"]["acquired"], true);
        assert_eq!(answers[5]["code"], "invalid");
        if let Some([resolved, calls @ .., node]) = answers.as_array().unwrap().get(18..) {
            assert_eq!(resolved["ok"]["addresses"], json!(["127.0.0.1"]));
            assert!(calls.iter().all(|call| call["code"] == "denied"), "{calls:?}");
            assert_eq!(node["code"], "not-found");
        }
        assert_eq!(stage.stored_map("made").await.unwrap()["data"]["patched"], "yes");
        assert_eq!([stage.stored_map("applied").await, stage.stored_map("lock").await], [None, None]);
        assert_eq!(stage.events_about("frozen").await[0]["reason"], "Frozen");
    }
}

#[test]
fn a_frozen_recording_replays_to_the_same_plan_random_bytes_included() {
    for release in RELEASES {
        let mut replay = Command::new(capstan_binary());
        replay.args(["replay", "--cache-dir"]).arg(compile_cache());
        let output =
            replay.args(["pass.json", "scripted.wasm"].map(|file| frozen(release, file))).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[tokio::test]
async fn a_frozen_plugin_resource_keeps_its_last_good_version_and_its_rejection() {
    for release in &RELEASES[1..] {
        let read = |file| fs::read(frozen(release, file)).unwrap();
        let stored: Value = serde_json::from_slice(&read("resources.json")).unwrap();
        let good = Wasm::from(read("scripted.wasm"));
        let rejected = good.clone().patched("variant:a ", "variant:b ");

        let plane = ControlPlane::start().await;
        let api = plane.api();
        tenancy::install_crds(api, None).await;
        api.create(stored["policy"].clone()).await;
        let tenant = Tenant::create(api, "frozen", json!([rule("*", &["*"], &["*"])])).await;
        let copy = json!({"code": packed(&good)["wasm.gz"]});
        for (name, data) in [("scripted", packed(&rejected)), (stored["copy"].as_str().unwrap(), copy)] {
            api.create(with(tenant.named("v1", "ConfigMap", name), json!({"binaryData": data}))).await;
        }
        api.create(stored["plugin"].clone()).await;

        let host = Host::builder(&plane).arg("--tenants").start().await;
        host.wait_for_state("frozen/scripted", "serving", &good).await;
        assert!(host.wait_for_rejection("frozen/scripted", &rejected).await.contains("boom"));
    }
}
