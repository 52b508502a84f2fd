//! Reads and writes in a second real API server.

use capstan_testbed::{Api, Cli, plugin_path};

use super::*;

/// The Secret `w` leads to the workload cluster, through a proxy.
struct Pair {
    stage: Stage,
    there: &'static Api,
    link: Proxy,
    /// A fresh namespace there, and a Node of that name.
    name: String,
    node: Value,
}

impl Pair {
    async fn start(spec: Value) -> Self {
        let (stage, plane) = tokio::join!(stage_with_network(spec), workload_plane());
        let (there, link) = (plane.api(), Proxy::start(plane).await);
        store_kubeconfig(&stage, "w", &kubeconfig_at(link.kubeconfig())).await;
        let name = there.fresh_namespace().await;
        Self { node: there.create(new_node(&name)).await, stage, there, link, name }
    }

    async fn pod(&self, name: &str, node: &str) -> Value {
        let spec = json!({"nodeName": node, "containers": [{"name": "c", "image": "none"}]});
        let metadata = json!({"namespace": self.name, "name": name});
        self.there
            .create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
            .await
    }

    fn target(&self, kind: &str, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "namespace": self.name, "name": name})
    }

    fn writes(&self) -> usize {
        self.link.requests().iter().filter(|request| request.is_write()).count()
    }
}

#[tokio::test]
async fn a_node_wakes_its_readers_through_one_watch_and_never_passes_for_a_local_one() {
    let Pair { stage, there, link, name, node: stored } = &Pair::start(json!({})).await;
    let labelled =
        json!({"apiVersion": "v1", "kind": "Node", "labelSelector": {"matchLabels": {"of": name}}});
    let getter = stage.script("getter", json!([get_node("w", name)])).await;
    let lister = stage.script("lister", json!([step("list", [with(labelled, cluster("w"))])])).await;
    stage.expect(&getter, "/0/ok/metadata/uid", stored["metadata"]["uid"].clone()).await;
    stage.expect(&lister, "/0/ok", json!([])).await;

    there.patch(stored, json!({"metadata": {"labels": {"of": name}}})).await;
    stage.expect(&getter, "/0/ok/metadata/labels/of", json!(name)).await;
    stage.expect(&lister, "/0/ok/0/metadata/name", json!(name)).await;
    there.delete(stored).await;
    stage.expect(&getter, "/0", json!({"ok": null})).await;
    let mut lists = link.requests();
    lists.retain(|request| request.path.ends_with("/nodes") && !request.is_watch());
    assert_eq!(lists.len(), 1, "{lists:?}");

    stage.config_map("m", json!({"where": "here"})).await;
    there.create(fixtures::config_map(name, "m", json!({"where": "there"}))).await;
    let remote = with(config_map("m"), cluster("w"));
    let reads = [config_map("m"), with(remote.clone(), json!({"namespace": name})), remote];
    let answers = stage.answers_to("both", json!(reads.map(|query| step("get", [query])))).await;
    assert_eq!([0, 1].map(|index| &answers[index]["ok"]["data"]["where"]), ["here", "there"]);
    assert_eq!(answers[2]["code"], "invalid", "a namespace must be stated");
}

#[tokio::test]
async fn a_patch_is_sent_once_and_its_recording_replays() {
    let pair = Pair::start(json!({})).await;
    let Pair { stage, name, .. } = &pair;
    let patch = json!({"spec": {"providerID": "test://1"}});
    let steps = json!([get_node("w", name), step("patch", [node(name), patch, cluster("w")])]);
    let script = stage.script("s", steps).await;
    stage.expect(&script, "/0/ok/spec/providerID", json!("test://1")).await;
    stage.settle().await;
    assert_eq!(pair.there.refresh(&pair.node).await["spec"]["providerID"], "test://1");
    assert_eq!(pair.writes(), 1);

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pass.json");
    stage.host.cli("record").arg("script/s").option("--file", &file).text(0).await;
    let report = Cli::new("replay").arg(&file).arg(plugin_path("scripted")).json(0).await;
    assert_eq!(report["planDigest"], report["recordedPlanDigest"]);
    assert_eq!(report["writes"][0], format!("patch Node {name} in the cluster of Secret w"));
}

#[tokio::test]
async fn a_drain_lists_one_nodes_pods_without_a_watch_and_counts_toward_the_brake() {
    let pair = Pair::start(json!({"limits": {"deletions": 2}})).await;
    let Pair { stage, there, link, name, .. } = &pair;
    let [a, b, _] = [pair.pod("a", name).await, pair.pod("b", name).await, pair.pod("c", "other").await];
    let pods = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "*", "live": true});
    let pods = with(with(pods, cluster("w")), json!({"fieldSelector": {"/spec/nodeName": name}}));
    let listed = stage.answers_to("list", json!([step("list", [pods])])).await;
    assert_eq!(
        listed[0]["ok"].as_array().unwrap().iter().map(fixtures::name).collect::<Vec<_>>(),
        ["a", "b"]
    );
    let selector = format!("fieldSelector=spec.nodeName%3D{name}");
    assert!(link.requests().iter().any(|request| request.query.contains(&selector)));

    let removals = [
        step("evict", [pair.target("Pod", "a"), cluster("w")]),
        step("delete", [node(name), cluster("w")]),
        step("evict", [pair.target("Pod", "b"), cluster("w")]),
    ];
    stage.script("drain", json!(removals)).await;
    let suspension = logged(&stage.host, "plugin suspended").await;
    assert!(suspension.field("reason").contains("limits.deletions"));
    assert!(there.refresh(&a).await["metadata"]["deletionTimestamp"].is_string());
    assert!(there.get("v1", "Node", "", name).await.is_none());
    assert!(there.refresh(&b).await["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(watches_of(link, "").len(), 0);
}

#[tokio::test]
async fn a_cluster_that_goes_away_is_an_error_value_and_its_return_wakes_the_pass() {
    let Pair { stage, there, link, name, node: stored } = &Pair::start(json!({})).await;
    let live = with(with(node(name), cluster("w")), json!({"live": true}));
    let cached = stage.script("cached", json!([get_node("w", name)])).await;
    stage.expect(&cached, "/0/ok/metadata/name", json!(name)).await;

    link.refuse_connections();
    stage.expect(&cached, "/0/code", json!("unavailable")).await;
    let live = stage.script("live", json!([step("get", [live])])).await;
    stage.expect(&live, "/0/code", json!("unavailable")).await;
    let patch = |options| step("patch", [node(name), json!({"spec": {"unschedulable": true}}), options]);
    let create = |name| step("create", [new_config_map(name)]);
    let optional = patch(with(cluster("w"), json!({"optional": true})));
    let status =
        stage.run_once("w", json!([optional, create("before"), patch(cluster("w")), create("after")])).await;
    assert_eq!(
        (&status["failedWrite"]["index"], &status["failedWrite"]["error"]["code"]),
        (&json!(2), &json!("unavailable"))
    );
    assert!(stage.stored_map("before").await.is_some() && stage.stored_map("after").await.is_none());

    there.patch(stored, json!({"metadata": {"labels": {"back": "yes"}}})).await;
    link.accept_connections();
    for reader in [cached, live] {
        stage.expect(&reader, "/0/ok/metadata/labels/back", json!("yes")).await;
    }
}

#[tokio::test]
async fn an_open_connection_is_no_way_round_the_grants() {
    let pair = Pair::start(json!({})).await;
    let Pair { stage, name, .. } = &pair;
    let reader = stage.script("reader", json!([get_node("w", name)])).await;
    stage.expect(&reader, "/0/ok/metadata/name", json!(name)).await;

    let unasked =
        [pair.target("Service", "s"), with(pair.target("Deployment", "d"), json!({"apiVersion": "apps/v1"}))];
    let answers = stage
        .answers_to("unasked", json!(unasked.clone().map(|it| step("get", [with(it, cluster("w"))]))))
        .await;
    assert_eq!([&answers[0]["code"], &answers[1]["code"]], ["denied"; 2]);
    let plan =
        [step("create", [new_config_map("first")]), step("delete", [unasked[0].clone(), cluster("w")])];
    assert_eq!(stage.run_once("plan", json!(plan)).await["failedWrite"]["error"]["code"], "denied");
    assert!(stage.stored_map("first").await.is_none());

    let rule = |resource| json!([{"apiGroups": ["", "test.capstan.dev"], "resources": [resource, "scripts", "scripts/status"], "verbs": ["*"]}]);
    let network = json!([{"hosts": ["127.0.0.1"]}]);
    for (grants, field) in [
        (json!({"network": [{"hosts": ["127.0.0.1"], "ports": [1]}]}), "grants.network"),
        (json!({"network": network, "workload": rule("pods")}), "grants.workload"),
        (json!({"network": network, "kubernetes": rule("configmaps")}), "grants.kubernetes"),
    ] {
        stage.host.put("scripted.yaml", document(json!({"grants": grants})));
        eventually(format!("a denial by {field}"), async || {
            let answer = answers_in(&stage.api.refresh(&reader).await["status"])[0].take();
            answer["code"] == "denied" && answer["message"].as_str().unwrap().contains(field)
        })
        .await;
    }
    assert_eq!(pair.writes(), 0);
}

#[tokio::test]
async fn connections_close_when_the_network_grants_narrow() {
    let (stage, link) = (stage_with_network(json!({})).await, Proxy::start(workload_plane().await).await);
    store_kubeconfig(&stage, "w", &kubeconfig_at(link.kubeconfig())).await;
    let reader = stage.script("reader", json!([get_node("w", &stage.namespace)])).await;
    eventually("a watch of Nodes", async || !watches_of(&link, "/nodes").is_empty()).await;
    assert!(link.open_connections() > 0);

    let narrower = json!({"grants": {"network": [{"hosts": ["127.0.0.1"], "ports": [1]}]}});
    stage.host.put("scripted.yaml", document(narrower));
    stage.expect(&reader, "/0/code", json!("denied")).await;
    eventually("the connections to close", async || link.open_connections() == 0).await;
}

#[tokio::test]
async fn narrowed_grants_bind_a_pass_that_has_not_connected_yet() {
    let Pair { stage, link, name, .. } = &Pair::start(json!({})).await;
    store_kubeconfig(stage, "probe", &kubeconfig_at(link.kubeconfig())).await;
    let probe = stage.script("probe", json!([get_node("probe", name)])).await;
    stage.expect(&probe, "/0/ok/metadata/name", json!(name)).await;

    stage.proxy.hold_requests(|request| request.path.ends_with("/secrets/w"));
    let narrowing = async {
        eventually("the pass to wait", async || !stage.proxy.held_requests().is_empty()).await;
        let narrower = json!({"grants": {"network": [{"hosts": ["127.0.0.1"], "ports": [1]}]}});
        stage.host.put("scripted.yaml", document(narrower));
        stage.expect(&probe, "/0/code", json!("denied")).await;
        stage.proxy.release_requests();
    };
    let (answers, ()) = tokio::join!(stage.answers_to("late", json!([get_node("w", name)])), narrowing);
    assert_eq!(answers[0]["code"], "denied");
    eventually("the connections to close", async || link.open_connections() == 0).await;
}
