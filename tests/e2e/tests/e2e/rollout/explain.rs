//! `capstan status` and `capstan why`, and the socket behind them.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use capstan_testbed::Cli;

use super::*;

fn sockets_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .flat_map(|entry| match entry.file_type().unwrap() {
            kind if kind.is_dir() => sockets_under(&entry.path()),
            kind => Vec::from_iter(kind.is_socket().then(|| entry.path())),
        })
        .collect()
}

async fn why(fleet: &Fleet, script: &str) -> Value {
    let report = fleet.host.cli("why").arg(format!("Script/{script}")).json(0).await;
    let [object] = items(&report["objects"]) else { panic!("{report:#}") };
    object.clone()
}

/// Waits for a pass that has nothing to write, and gives the object's entry.
async fn why_when_quiet(fleet: &Fleet, script: &str, passes: usize) -> Value {
    fleet.wait_for_passes(script, passes).await;
    eventually("the object to be quiet", async || {
        let object = why(fleet, script).await;
        let is_quiet = items(&object["passes"]).last().is_some_and(|pass| pass["wrote"] == json!([]));
        (is_quiet && mentions(&object["next"], "resync")).then_some(object)
    })
    .await
}

fn lists(list: &Value, part: &str) -> bool {
    items(list).iter().any(|entry| mentions(entry, part))
}

#[tokio::test]
async fn status_shows_versions_the_rollout_and_the_queue_as_json_and_as_text() {
    let fleet = Fleet::new().await;
    fleet.answers_to("quiet", json!([])).await;
    fleet.script("failing", json!([trap("in every version")])).await;
    let (b, _) = fleet.roll_out("b", "armed").await;

    let queue = json!({"objects": 2, "ready": 0, "running": 0, "backingOff": 1});
    let status = fleet.wait_until("one object to back off", |status| status["queue"] == queue).await;
    assert_eq!(status["serving"], json!({"version": "1.0.0+a", "digest": fleet.a.digest()}));
    assert_eq!(status["candidate"], json!({"version": "1.0.0+b", "digest": b.digest()}));
    for member in ["reason", "suspended", "problem"] {
        assert_eq!(status.get(member), Some(&Value::Null), "{member}");
    }
    let inspected = Cli::new("inspect").arg(fleet.host.plugins_dir().join(WASM)).json(0).await;
    assert_eq!(inspected["digest"], b.digest(), "`promote` takes what `inspect` shows");

    let text = fleet.host.cli("status").text(0).await;
    for part in [PLUGIN, "armed", "1.0.0+a", "1.0.0+b", &b.digest()["sha256:".len()..][..8]] {
        assert!(text.contains(part), "no {part} in:\n{text}");
    }
}

#[tokio::test]
async fn why_tells_what_woke_an_object_which_version_ran_and_what_it_read_awaits_and_wrote() {
    let fleet = Fleet::new().await;
    for name in ["holder", "waiter"] {
        fleet.api.create(fleet.object("Note", name, json!({}))).await;
    }
    fleet.answers_to("holder", json!([step("acquire", [lock("holder")])])).await;
    let create = with(step("apply", [new_config_map("made")]), json!({"if": "$1/ok"}));
    let steps = json!([
        step("get", [config_map(TICK)]),
        step("get", [config_map("awaited")]),
        step("acquire", [lock("waiter")]),
        create
    ]);
    fleet.script("waiter", steps).await;

    let object = why_when_quiet(&fleet, "waiter", 2).await;
    let identity = ["plugin", "kind", "namespace", "name"].map(|member| object[member].as_str().unwrap());
    assert_eq!(identity, [PLUGIN, "Script", &fleet.namespace, "waiter"]);
    let [first, last] = items(&object["passes"]) else { panic!("{object:#}") };
    assert_eq!(first["wrote"], json!(["patch-status Script waiter"]));
    assert_eq!([&last["result"], &last["version"], &last["digest"]], ["done", "1.0.0+a", &fleet.a.digest()]);
    assert!(last["time"].is_string() && last["millis"].is_number(), "{last:#}");
    assert!(lists(&last["read"], "ConfigMap tick") && lists(&last["read"], "ConfigMap awaited"), "{last:#}");
    assert_eq!(last["waitsFor"], json!(["ConfigMap awaited", "lock lock, held by holder"]));

    let (b, _) = fleet.roll_out("b", "armed").await;
    fleet.settle().await;
    fleet.config_map("awaited", json!({})).await;
    let pass = eventually("the pass that wrote", async || {
        items(&why(&fleet, "waiter").await["passes"])
            .iter()
            .find(|pass| lists(&pass["wrote"], "made"))
            .cloned()
    })
    .await;
    assert!(mentions(&pass["wokenBy"], &format!("ConfigMap {}/awaited", fleet.namespace)), "{pass:#}");
    assert_eq!(pass["wrote"], json!(["apply ConfigMap made", "patch-status Script waiter"]));
    assert_eq!(pass["digest"], b.digest());

    let text = fleet.host.cli("why").arg("scripts/waiter").option("-n", &fleet.namespace).text(0).await;
    for part in ["1.0.0+b", "/awaited", "held by holder", "apply ConfigMap made"] {
        assert!(text.contains(part), "no {part} in:\n{text}");
    }
    for command in [
        fleet.host.cli("why").arg("script/absent"),
        fleet.host.cli("why").arg("script/waiter").option("-n", "default"),
    ] {
        let printed = command.run().await;
        assert!(printed.code != 0 && !printed.stderr.is_empty(), "{printed:#?}");
    }
}

#[tokio::test]
async fn why_keeps_the_last_pass_and_the_four_before_it_that_wrote_or_failed() {
    let fleet = Fleet::new().await;
    let script = fleet.api.create(fleet.probe("busy", json!({}), &[])).await;
    for _ in 0..6 {
        fleet.census().await;
    }
    let object = why_when_quiet(&fleet, "busy", 7).await;
    let wrote: Vec<_> = items(&object["passes"]).iter().map(|pass| items(&pass["wrote"]).len()).collect();
    assert_eq!(wrote, [1, 1, 1, 1, 0]);

    fleet.api.patch(&script, json!({"spec": {"steps": [trap("a bug")]}})).await;
    eventually("the failure to be shown", async || {
        mentions(&items(&why(&fleet, "busy").await["passes"]).last().unwrap()["result"], "a bug")
    })
    .await;
}

#[tokio::test]
async fn only_the_hosts_user_can_open_the_socket_and_several_hosts_are_told_apart() {
    let fleet = Fleet::new().await;
    let data = fleet.host.data_dir();
    let [socket] = &sockets_under(&data)[..] else { panic!("{:?}", sockets_under(&data)) };
    // Some systems ignore a socket's own mode, so its folder must be closed too.
    for path in [socket, socket.parent().unwrap()] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }

    let second = Host::builder(ControlPlane::shared().await)
        .folders_of(&fleet.host)
        .namespace("default")
        .start()
        .await;
    let printed = fleet.host.cli("status").run().await;
    assert!(printed.code != 0 && printed.stderr.contains("--socket"), "{printed:#?}");
    assert_eq!(Cli::new("status").option("--socket", socket).json(0).await["plugins"][0]["name"], PLUGIN);

    // A killed host leaves its socket behind.
    second.kill();
    assert_eq!(fleet.status().await["state"], "serving");
    fleet.host.kill();
    let printed = fleet.host.cli("status").run().await;
    assert!(printed.code != 0 && printed.stderr.contains("no running host"), "{printed:#?}");
}
