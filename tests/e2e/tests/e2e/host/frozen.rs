//! What was compiled, written or recorded for an earlier release still works.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use capstan_testbed::{capstan_binary, compile_cache};
use serde_json::{Value, json};

use super::stage::*;

const RELEASES: [&str; 1] = ["0.1.0"];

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
