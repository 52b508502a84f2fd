//! Outside calls in recordings, dry runs and rollouts. Variant `a` serves, and `b` is the candidate.

use std::fs;

use capstan_testbed::{Cli, ControlPlane, Wasm, plugin_path};

use super::machine::PASSWORD;
use super::*;

async fn candidate() -> Wasm {
    Wasm::built(PLUGIN).patched("variant:a       ", "variant:b       ").compiled().await
}

fn only(variant: &str, step: Value) -> Value {
    with(step, json!({"only": variant}))
}

fn post(url: &str) -> Value {
    send("POST", url, json!({}))
}

impl Site {
    async fn roll_out(&self, state: &str) -> (Wasm, Value) {
        self.host.wait_for_state(PLUGIN, "serving", &Wasm::built(PLUGIN)).await;
        let version = candidate().await;
        self.host.put("scripted.wasm", version.bytes());
        let status = self.host.wait_for_state(PLUGIN, state, &version).await;
        (version, status)
    }
}

#[tokio::test]
async fn a_pass_is_explained_without_what_its_calls_said_and_replayed_without_making_them() {
    let (site, web, machine) = (Site::new().await, Web::start().await, Machine::start().await);
    site.secret("login", json!({"password": PASSWORD})).await;
    let login = with(machine.login(), json!({"password": {"secret": "login", "key": "password"}}));
    let request = send("POST", &web.url("/echo?token=hush"), json!({"headers": [["x-key", "hush"]]}));
    let steps = json!([
        carrying(request, json!([0, 255, 104, 117, 115, 104])),
        run(&login, "echo hush; exit 4", json!({})),
        carrying(post(&web.url("/echo")), json!("$variant")),
    ]);
    site.run_once("caller", steps).await;
    eventually("a later pass", async || site.host.passes(&site.namespace, "caller") > 1).await;

    let (note, echo) = (site.why("caller").await.remove(0), format!("POST {} (200)", web.url("/echo")));
    let ran = format!("run deploy@127.0.0.1:{} (exit status 4)", machine.port);
    assert_eq!([&note["called"], &note["read"]], [&json!([echo, ran]), &json!(["Secret login"])]);
    let shown = site.host.cli("why").arg("script/caller").text(0).await;
    assert!(shown.contains(&ran) && !shown.contains("hush"), "{shown}");

    let folder = tempfile::tempdir().unwrap();
    let (recording, other) = (folder.path().join("pass.json"), folder.path().join("b.wasm"));
    site.host.cli("record").arg("script/caller").option("--file", &recording).text(0).await;
    assert!(!fs::read_to_string(&recording).unwrap().contains(PASSWORD));
    let made = (web.hits().len(), machine.heard().len());
    let same = Cli::new("replay").arg(&recording).arg(plugin_path(PLUGIN)).json(0).await;
    assert_eq!(
        [&same["planDigest"], &same["calls"]],
        [&same["recordedPlanDigest"], &json!([echo, ran, echo])]
    );

    // Its last request has another body.
    fs::write(&other, candidate().await.bytes()).unwrap();
    let changed = Cli::new("replay").arg(&recording).arg(other).json(2).await;
    assert_eq!(changed["result"], "inconclusive");
    assert_eq!(changed["calls"][2], echo.replace("200", "not made"));
    assert_eq!((web.hits().len(), machine.heard().len()), made);
}

#[tokio::test]
async fn diff_and_shadow_make_no_call_and_never_count_a_pass_that_needs_one_as_equal() {
    let promote = Wasm::built(PLUGIN).digest();
    let site = Site::with(json!({"rollout": {"mode": "shadow", "promote": promote}}), |host| host).await;
    let web = Web::start().await;
    site.script("caller", json!([post(&web.url("/"))])).await;
    // Its own status wakes it once, and the second pass has nothing to write.
    let made = 2;
    eventually("the Script to settle", async || site.host.passes(&site.namespace, "caller") == made).await;

    let kubeconfig = ControlPlane::shared().await.kubeconfig();
    let diff =
        Cli::new("diff").arg(site.host.plugins_dir().join("scripted.wasm")).env("KUBECONFIG", kubeconfig);
    let report = diff.option("--namespace", &site.namespace).json(2).await;
    assert_eq!([&report["equal"], &report["inconclusive"]], [0, 1]);
    assert!(report["findings"][0]["note"].as_str().unwrap().contains(&web.url("/")), "{report:#}");

    // The recorded passes have their answers, and the object as it is now has none.
    site.roll_out("shadow").await;
    let status = site.host.wait_for_status(PLUGIN, "the sweep", |it| it["shadow"]["inconclusive"] == 1).await;
    assert_eq!([&status["shadow"]["equal"], &status["shadow"]["different"]], [made, 0], "{status:#}");
    assert_eq!(web.hits().len(), made);
}

#[tokio::test]
async fn a_candidate_with_a_new_call_is_held_in_shadow_until_it_is_promoted() {
    let (site, web) = (Site::new().await, Web::start().await);
    let script = site.script("quiet", json!([only("b", get(&web.url("/new?token=hush")))])).await;
    site.expect(&script, "/0", Value::Null).await;
    let (b, status) = site.roll_out("held").await;
    let reason = status["reason"].as_str().unwrap();
    assert!(reason.contains(&format!("outside call (GET {})", web.url("/new"))), "{reason}");
    assert_eq!(web.connections(), [false; 0]);

    site.host.put(YAML, plugin_file(json!({"rollout": {"promote": b.digest()}})));
    site.expect(&script, "/0/ok/status", json!(200)).await;
}

#[tokio::test]
async fn an_armed_candidate_is_held_before_its_first_new_call_and_what_it_did_until_then_is_told() {
    let (site, web) = (Site::new().await, Web::start().await);
    let (b, _) = site.roll_out("armed").await;
    let delete = only("b", send("DELETE", &web.url("/instance"), json!({})));
    let [_, _, variant] =
        site.take([get(&web.url("/instance")), delete, step("echo", [json!("$variant")])]).await;
    assert_eq!(variant, "a");
    let status = site.host.wait_for_state(PLUGIN, "held", &b).await;
    assert!(status["reason"].as_str().unwrap().contains("(DELETE "), "{status:#}");
    assert_eq!(web.lines(), ["GET /instance"; 2]);

    let script = &site.api.list(TEST_API, "Script", &site.namespace).await[0];
    let note = site.why(fixtures::name(script)).await.remove(0);
    assert_eq!(note["called"], json!([format!("GET {} (200)", web.url("/instance"))]));
    assert!(note["result"].as_str().unwrap().starts_with("held"), "{note:#}");
}

#[tokio::test]
async fn a_canary_is_held_before_it_reaches_a_new_server() {
    let rollout =
        json!({"mode": "canary", "canary": {"percent": 100}, "promote": Wasm::built(PLUGIN).digest()});
    let site = Site::with(json!({"rollout": rollout}), |host| host).await;
    let (web, machine) = (Web::start().await, Machine::start().await);
    let (b, _) = site.roll_out("canary").await;
    site.take([post(&web.url("/")), only("b", run(&machine.login(), "true", json!({})))]).await;
    site.host.wait_for_state(PLUGIN, "held", &b).await;
    assert_eq!(machine.connections(), 0);
}

#[tokio::test]
async fn an_upgrade_that_says_other_things_to_the_same_servers_is_not_held() {
    let (site, web, machine) = (Site::new().await, Web::start().await, Machine::start().await);
    let steps = [
        only("a", get(&web.url("/instances"))),
        only("b", get(&web.url("/instances?recursion=1"))),
        only("b", get(&web.url("/version"))),
        carrying(post(&web.url("/instances")), json!("$variant")),
    ];
    let command = carrying(run(&machine.login(), "cat", json!({})), json!("$variant"));
    site.take(steps.clone()).await;
    site.ask(command.clone()).await;
    let (b, _) = site.roll_out("armed").await;
    assert_eq!(site.take(steps).await[3]["ok"]["body"], "b");
    assert_eq!(site.ask(command).await["ok"]["stdout"], "b");
    site.host.wait_for_state(PLUGIN, "armed", &b).await;
}

#[tokio::test]
async fn a_candidate_that_traps_after_acting_is_rolled_back_even_if_a_server_was_away() {
    let (site, web) = (Site::new().await, Web::start().await);
    let (b, _) = site.roll_out("armed").await;
    let [created, ..] = site
        .take([post(&web.url("/")), post(&web.url("/hang-up")), only("b", step("panic", [json!("oops")]))])
        .await;
    assert_eq!(created["ok"]["status"], 200);
    let reason = site.host.wait_for_rejection(PLUGIN, &b).await;
    assert!(reason.contains("oops") && reason.contains("outside calls were not undone"), "{reason}");
    assert_eq!(web.hits().len(), 4);
}
