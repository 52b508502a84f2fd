//! Where and when a plugin may connect.

use super::*;

fn only_port(port: u16) -> Value {
    json!({"grants": {"network": [{"hosts": ["127.0.0.1"], "ports": [port]}]}})
}

#[tokio::test]
async fn a_plugin_with_no_network_grant_reaches_nothing() {
    let site = Site::with(json!({"grants": {}}), |host| host).await;
    let (web, machine) = (Web::start().await, Machine::start().await);
    let download = json!({"url": web.url("/file/0"), "sha256": sha256(b"")});
    let file = json!({"machine": machine.login(), "path": machine.path("file"), "mode": 0o600});
    let steps = [
        get(&web.url("/")),
        step("resolve", [json!({"name": "localhost"})]),
        step("host-key", [json!({"host": "127.0.0.1", "port": machine.port})]),
        run(&machine.login(), "true", json!({})),
        step("put", [file.clone(), json!("")]),
        step("download", [download.clone()]),
        step("put-download", [with(download, file)]),
    ];
    for answer in site.take(steps).await {
        assert_fails(&answer, "denied", "grants.network");
    }
    assert_eq!((web.connections().len(), machine.connections()), (0, 0));
}

#[tokio::test]
async fn an_ungranted_destination_a_redirect_to_one_and_a_name_that_resolves_to_one_are_denied() {
    let (granted, other) = (Web::start().await, Web::start().await);
    let mut spec = only_port(granted.port);
    spec["grants"]["network"].as_array_mut().unwrap().push(json!({"hosts": ["localhost"]}));
    let site = Site::with(spec, |host| host).await;
    let [direct, redirected, named, resolved, allowed] = site
        .take([
            get(&other.url("/")),
            get(&granted.url(&format!("/redirect?{}", other.url("/")))),
            get(&other.url_by_name("/")),
            step("resolve", [json!({"name": "localhost"})]),
            get(&granted.url_by_name("/")),
        ])
        .await;
    let remedy = format!(r#"add {{hosts: ["127.0.0.1"], ports: [{}]}}"#, other.port);
    assert_fails(&direct, "denied", &remedy);
    assert_fails(&redirected, "denied", &remedy);
    assert_fails(&redirected, "denied", "after a redirect");
    assert_fails(&named, "denied", "connect to localhost (");
    assert!(resolved["ok"]["addresses"].as_array().unwrap().contains(&json!("127.0.0.1")));
    assert_eq!(allowed["ok"]["status"], 200);
    assert_eq!(other.connections(), [false; 0]);
}

#[tokio::test]
async fn a_redirect_is_followed_only_for_reads_and_another_origin_gets_no_headers() {
    let (site, first, second) = (Site::new().await, Web::start().await, Web::start().await);
    let to = |method, target: &str| {
        send(method, &first.url(&format!("/redirect?{target}")), json!({"headers": [["x-token", "t"]]}))
    };
    let answers = site.take([to("GET", "/near"), to("GET", &second.url("/far")), to("POST", "/never")]).await;
    assert_eq!(answers.map(|answer| answer["ok"]["status"].clone()), [200, 200, 302]);
    assert_eq!((first.hits().len(), &*first.hits()[1].line), (4, "GET /near"));
    assert!(first.hits()[1].headers.contains_key("x-token"));
    assert!(!second.hits()[0].headers.contains_key("x-token"));
}

#[tokio::test]
async fn a_narrowed_grant_closes_connections_and_binds_a_pass_in_flight() {
    let (site, kept, lost) = (Site::new().await, Web::start().await, Web::start().await);
    let steps = [get(&lost.url("/")), get(&kept.url("/held/")), get(&lost.url("/"))];
    let narrowing = async {
        eventually("the pass to wait", async || !kept.hits().is_empty()).await;
        site.host.put(YAML, plugin_file(only_port(kept.port)));
        let is_denied = async || site.ask(get(&lost.url("/probe"))).await["code"] == "denied";
        eventually("the new grant", is_denied).await;
        assert!(!lost.connections().is_empty());
        eventually("the connections to close", async || !lost.connections().contains(&true)).await;
        kept.release();
    };
    let ([before, _, after], ()) = tokio::join!(site.take(steps), narrowing);
    assert_eq!(before["ok"]["status"], 200);
    assert_fails(&after, "denied", "grants.network");
}

#[tokio::test]
async fn a_suspension_stops_a_pass_between_a_redirect_and_its_target() {
    let (site, web) = (Site::new().await, Web::start().await);
    let steps = json!([get(&web.url("/held/redirect?/target")), send("POST", &web.url("/next"), json!({}))]);
    let script =
        site.api.create(site.object("Script", "halted", json!({"once": true, "steps": steps}))).await;
    eventually("the first request", async || !web.hits().is_empty()).await;
    site.suspend(true).await;
    web.release();
    let notes =
        eventually("the pass", async || Some(site.why("halted").await).filter(|it| !it.is_empty())).await;
    let called = notes[0]["called"].as_array().unwrap();
    assert!(
        called.len() == 2 && called.iter().all(|it| it.as_str().unwrap().ends_with("(suspended)")),
        "{called:?}"
    );
    assert_eq!(web.hits().len(), 1);

    site.suspend(false).await;
    site.expect(&script, "/1/ok/status", json!(200)).await;
}

#[tokio::test]
async fn a_release_is_told_to_the_plugin() {
    let site = Site::with(json!({"release": true}), |host| host).await;
    assert_eq!(site.run_once("told", json!([])).await["releasing"], true);
    let folder = tempfile::tempdir().unwrap();
    eventually("a later pass", async || site.host.passes(&site.namespace, "told") > 1).await;
    let file = folder.path().join("pass.json");
    site.host.cli("record").arg("script/told").option("--file", &file).text(0).await;
    let replay = capstan_testbed::Cli::new("replay").arg(file).arg(capstan_testbed::plugin_path(PLUGIN));
    assert_eq!(replay.json(0).await["result"], "equal");
}
