//! The ways in which a file reaches the plugin folder, or leaves it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;

use super::*;

#[tokio::test]
async fn a_file_that_is_copied_over_or_moved_in_takes_over_and_the_old_version_is_let_go() {
    let fleet = Fleet::with_rollout(json!({"armedFor": "100ms"})).await;
    let (b, c) = (variant("b").await, variant("c").await);
    let path = fleet.host.plugins_dir().join(WASM);

    fs::write(&path, b.bytes()).unwrap();
    let status = fleet.wait_for("serving", &b).await;
    assert_eq!((&status["serving"]["version"], &status["candidate"]), (&json!("1.0.0+b"), &Value::Null));
    assert_eq!(fleet.live_variant().await, "b");

    // As `mv` of an older build does: the same size, and no later time.
    let elsewhere = fleet.host.plugins_dir().with_file_name("c.wasm");
    fs::write(&elsewhere, c.bytes()).unwrap();
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    File::options().write(true).open(&elsewhere).unwrap().set_modified(modified).unwrap();
    fs::rename(elsewhere, path).unwrap();
    fleet.wait_for("serving", &c).await;
    assert_eq!(fleet.live_variant().await, "c");

    for message in ["candidate loaded", "candidate live", "rollout finished"] {
        let is_match = |line: &LogLine| line.message() == message && line.field("digest") == c.digest();
        assert_eq!(fleet.host.wait_for_log(message, is_match).await.field("plugin"), PLUGIN);
    }
}

#[tokio::test]
async fn a_copy_that_stalls_halfway_disturbs_nothing_and_takes_over_when_it_ends() {
    let fleet = Fleet::new().await;
    let b = variant("b").await;
    let (first_half, second_half) = b.bytes().split_at(b.bytes().len() / 2);
    let mut file = File::create(fleet.host.plugins_dir().join(WASM)).unwrap();
    file.write_all(first_half).unwrap();
    let status = fleet.wait_until("a refusal", |status| mentions(&status["problem"], "truncated")).await;
    assert_eq!(status["state"], "serving");
    assert_eq!(fleet.live_variant().await, "a");

    file.write_all(second_half).unwrap();
    assert_eq!(fleet.wait_for("armed", &b).await["problem"], Value::Null);
    assert_eq!(fleet.live_variant().await, "b");
}

#[tokio::test]
async fn a_config_map_volume_is_followed_through_its_symlink_flip() {
    let fleet = Fleet::new().await;
    let folder = fleet.host.plugins_dir();
    let link = |target: &str, name: &str| {
        symlink(target, folder.join("..data_tmp")).unwrap();
        fs::rename(folder.join("..data_tmp"), folder.join(name)).unwrap();
    };
    // The kubelet's layout: NAME -> ..data/NAME, and ..data -> ..TIMESTAMP.
    let publish = |stamp: &str, version: &Wasm| {
        fs::create_dir(folder.join(stamp)).unwrap();
        fs::write(folder.join(stamp).join(WASM), version.bytes()).unwrap();
        link(stamp, "..data");
    };
    let (b, c) = (variant("b").await, variant("c").await);
    publish("..2026_01_01", &b);
    link(&format!("..data/{WASM}"), WASM);
    fleet.wait_for("armed", &b).await;

    publish("..2026_01_02", &c);
    fs::remove_dir_all(folder.join("..2026_01_01")).unwrap();
    fleet.wait_for("armed", &c).await;
    assert_eq!(fleet.live_variant().await, "c");
    assert!(fleet.logged("plugin removed").is_empty());
}

#[tokio::test]
async fn an_added_plugin_serves_at_once_and_a_removed_one_leaves_its_crds_and_objects() {
    let fleet = Fleet::bare(|host| host).await;
    assert_eq!(fleet.host.cli("status").json(0).await["plugins"], json!([]));

    fleet.roll_out("a", "serving").await;
    fleet.host.wait_for_log("the start", |line| line.message() == "plugin started").await;
    fleet.api.wait_until_served(TEST_API, "Script").await;
    fleet.answers_to("maker", json!([step("create", [new_config_map("made")])])).await;

    fs::remove_file(fleet.host.plugins_dir().join(WASM)).unwrap();
    fleet.host.wait_for_log("the removal", |line| line.message() == "plugin removed").await;
    let orphan = fleet.script("orphan", json!([echo("$variant")])).await;

    // Had the removed version taken the new object, its report would be among the writes.
    fleet.roll_out("b", "serving").await;
    fleet.expect(&orphan, "/0", json!("b")).await;
    assert_eq!(fleet.requests("PATCH", "/scripts/orphan/status").len(), 1);
    assert!(fleet.stored_map("made").await.is_some());
    assert_eq!(fleet.api.list(TEST_API, "Script", &fleet.namespace).await.len(), 2);
    assert!(fleet.proxy.requests().iter().all(|request| request.method != "DELETE"));
}

#[tokio::test]
async fn a_broken_file_leaves_the_old_version_serving_also_after_a_restart() {
    let mut fleet = Fleet::new().await;
    fleet.host.put(WASM, "version https://git-lfs.github.com/spec/v1\n");
    for life in 0..2 {
        if life > 0 {
            fleet.host.restart().await;
        }
        let line = fleet.host.wait_for_log("a refusal", |line| line.message() == "plugin refused").await;
        assert!(line.field("file").ends_with(WASM) && line.field("error").contains("not WebAssembly"));
        fleet.wait_until("the problem", |status| mentions(&status["problem"], "not WebAssembly")).await;
        fleet.wait_for("serving", &fleet.a).await;
        assert_eq!(fleet.live_variant().await, "a");
    }
    assert_eq!(fleet.roll_out("b", "armed").await.1["problem"], Value::Null);
}

#[tokio::test]
async fn new_settings_are_rolled_out_as_a_version_and_an_invalid_file_leaves_the_last_in_force() {
    let fleet = Fleet::with_spec(json!({"settings": {"word": "old"}})).await;
    let word = || json!([echo("$request/settings/word")]);
    assert_eq!(fleet.answers_to("first", word()).await[0], "old");

    fleet.configure(json!({"settings": {"word": "new"}}));
    let status = fleet.wait_for("armed", &fleet.a).await;
    assert_eq!(finding(&status["shadow"], "first")["result"], "different");
    assert_eq!(fleet.answers_to("second", word()).await[0], "new");

    fleet.configure(json!({"settings": {"word": "newer"}, "suspended": true}));
    fleet.wait_until("the problem", |status| mentions(&status["problem"], "suspended")).await;
    assert_eq!(fleet.answers_to("third", word()).await[0], "new");
}

#[tokio::test]
async fn new_grants_and_limits_apply_at_once_with_no_rollout() {
    let fleet = Fleet::new().await;
    let ceiling = json!([{"apiGroups": ["test.capstan.dev"], "resources": ["*"], "verbs": ["*"]}]);
    fleet.suspend_and_resume(json!({"grants": {"kubernetes": ceiling}, "limits": {"memory": "16Mi"}})).await;
    assert_eq!(
        fleet.answers_to("reader", json!([step("get", [config_map(TICK)])])).await[0]["code"],
        "denied"
    );
    fleet.script("greedy", json!([step("allocate", [json!(32)])])).await;
    fleet.host.wait_for_log("the limit", |line| line.field("error").contains("limits.memory (16.0")).await;
    assert_eq!(fleet.status().await["state"], "serving");
}

#[tokio::test]
async fn a_newer_file_replaces_an_armed_candidate_and_the_old_file_ends_the_rollout() {
    let fleet = Fleet::new().await;
    let (b, status) = fleet.roll_out("b", "armed").await;
    assert_eq!(status["serving"]["digest"], fleet.a.digest());
    let (_, status) = fleet.roll_out("c", "armed").await;
    assert_eq!(status["serving"]["digest"], b.digest());

    let (_, status) = fleet.roll_out("b", "serving").await;
    assert_eq!((&status["candidate"], &status["rejected"]), (&Value::Null, &json!([])));
    assert_eq!(fleet.live_variant().await, "b");
}
