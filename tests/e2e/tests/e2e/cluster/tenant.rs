//! What the shared cache tells a tenant, and how much of it a tenant may use.

use capstan_testbed::Wasm;
use capstan_testbed::tenancy::{self, Tenant, packed, rule};

use super::*;

/// The scripted guest as a tenant's Plugin. Its account has these rules, and those for its Scripts.
async fn tenant_stage(plane: &ControlPlane, policy: Value, spec: Value, mut rules: Vec<Value>) -> Stage {
    let (api, proxy) = (plane.api().clone(), lagging_proxy(plane).await);
    tenancy::install_crds(&api, None).await;
    tenancy::install_crds(&api, Some("scripted")).await;
    api.create(tenancy::policy("teams", policy)).await;
    rules.push(rule("test.capstan.dev", &["scripts", "scripts/status"], &["get", "patch"]));
    let tenant = Tenant::create(&api, "team", json!(rules)).await;
    let plugin = tenant.install("scripted", packed(&Wasm::built("scripted")), spec).await;
    let host = Host::builder(plane).through(&proxy).arg("--tenants").start().await;
    tenancy::wait_for_reason(&api, &plugin, "Serving").await;
    Stage { host, proxy, api, namespace: tenant.namespace }
}

#[tokio::test]
async fn the_cache_shows_a_tenant_exactly_what_its_rules_would() {
    let plane = ControlPlane::start().await;
    let one_secret = with(rule("", &["secrets"], &["get"]), json!({"resourceNames": ["open"]}));
    let rules = vec![one_secret, rule("", &["configmaps"], &["list"])];
    let stage = tenant_stage(&plane, json!({}), json!({}), rules).await;
    for name in ["open", "closed"] {
        stage.api.create(fixtures::secret("team", name, json!({"k": "v"}))).await;
    }
    let map = stage.config_map("m", json!({"k": "v"})).await;
    stage.api.patch(&map, json!({"metadata": {"labels": {"small": "yes"}}})).await;

    let small =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"small": "yes"}}});
    let kind = |kind| step("kind", [json!({"group": "test.capstan.dev", "kind": kind})]);
    let allowed = [step("get", [secret("open")]), step("list", [small]), kind("Script")];
    let reader = stage.script("allowed", json!(allowed)).await;
    stage.expect(&reader, "/0/ok/data/k", json!("dg==")).await;
    stage.expect(&reader, "/1/ok/0/data/k", json!("v")).await;
    stage.expect(&reader, "/2/ok/resource", json!("scripts")).await;

    let mut refused =
        [secret("closed"), secret("absent"), metadata_of(secret("closed")), config_map("m"), note("n")]
            .map(|query| step("get", [query]))
            .to_vec();
    refused.extend([kind("Note"), step("acquire", [lock("n")])]);
    for answer in stage.answers_to("refused", json!(refused)).await.as_array().unwrap() {
        assert_eq!(answer["code"], "forbidden", "{answer}");
        assert!(answer["message"].as_str().unwrap().contains("bind it a Role with"), "{answer}");
    }
    assert!(!stage.proxy.requests().iter().any(|request| request.path.ends_with("/notes")));

    // If these were left out as needless, that would confirm a guess.
    let guesses = [
        step("patch", [secret("closed"), json!({"data": {"k": "dg=="}})]),
        step("delete", [secret("absent")]),
    ];
    for (index, guess) in guesses.into_iter().enumerate() {
        let status = stage.run_once(&format!("guess-{index}"), json!([guess])).await;
        assert_eq!(status["failedWrite"]["error"]["code"], "forbidden", "{status}");
    }
}

#[tokio::test]
async fn a_tenants_watches_and_workload_objects_stay_within_its_quota() {
    let plane = ControlPlane::start().await;
    let grants = json!({"grants": {"network": [{"hosts": ["127.0.0.1"]}]}});
    let everything = json!([rule("*", &["*"], &["*"])]);
    let mut policy = with(grants.clone(), json!({"quota": {"watches": 3, "cacheMemory": "64Ki"}}));
    policy["grants"]["workload"] = everything;
    let stage = tenant_stage(&plane, policy, grants, vec![rule("*", &["*"], &["*"])]).await;
    // The same server does for a workload cluster.
    store_kubeconfig(&stage, "w", &kubeconfig_at(plane.kubeconfig())).await;
    let stored = stage.api.create(new_node("n")).await;

    // Scripts, Secrets and Nodes are three.
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "team", "name": "p"});
    let reads = [get_node("w", "n"), step("get", [note("n")]), step("get", [with(pod, cluster("w"))])];
    let reader = stage.script("reader", json!(reads)).await;
    stage.expect(&reader, "/0/ok/metadata/name", json!("n")).await;
    let complaint =
        json!({"code": "denied", "message": "one more kind would exceed the tenant's quota.watches"});
    stage.expect(&reader, "/1", complaint.clone()).await;
    stage.expect(&reader, "/2", complaint).await;

    stage.api.patch(&stored, json!({"metadata": {"annotations": {"padding": "x".repeat(40 << 10)}}})).await;
    stage.expect(&reader, "/0/code", json!("too-large")).await;
    let live = with(with(metadata_of(node("n")), cluster("w")), json!({"live": true}));
    assert_eq!(
        stage.answers_to("live", json!([step("get", [live])])).await[0]["ok"]["metadata"]["name"],
        "n"
    );
}

#[tokio::test]
async fn a_tenants_workload_connections_close_when_its_network_grants_narrow() {
    let plane = ControlPlane::start().await;
    let grants = json!({"grants": {"network": [{"hosts": ["127.0.0.1"]}]}});
    let stage = tenant_stage(&plane, grants, json!({}), vec![rule("*", &["*"], &["*"])]).await;
    let link = Proxy::start(&plane).await;
    store_kubeconfig(&stage, "w", &kubeconfig_at(link.kubeconfig())).await;
    stage.api.create(new_node("n")).await;
    let reader = stage.script("reader", json!([get_node("w", "n")])).await;
    stage.expect(&reader, "/0/ok/metadata/name", json!("n")).await;
    eventually("a watch of Nodes", async || !watches_of(&link, "/nodes").is_empty()).await;
    assert!(link.open_connections() > 0);

    let narrower = json!({"grants": {"network": [{"hosts": ["127.0.0.1"], "ports": [1]}]}});
    stage.api.patch(&tenancy::policy("teams", json!({})), json!({"spec": narrower})).await;
    stage.expect(&reader, "/0/code", json!("denied")).await;
    eventually("the connections to close", async || link.open_connections() == 0).await;
}
