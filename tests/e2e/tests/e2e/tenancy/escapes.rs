//! A tenant's guest tries each way out of its namespace and its RBAC.

use base64::prelude::{BASE64_STANDARD, Engine};
use capstan_testbed::tenancy::condition;

use super::*;
use crate::host::stage::{config_map, lock, new_config_map, note, secret, with};

/// Makes a Secret, and has its owner read it, so that it is in the cache.
async fn store(estate: &Estate, tenant: &Tenant, name: &str, value: &str) -> Value {
    let data = json!({"data": {"value": BASE64_STANDARD.encode(value)}});
    let stored = estate.api.create(with(tenant.named("v1", "Secret", name), data)).await;
    eventually(format!("the Secret {name} to be read"), async || {
        estate.answers(tenant, json!([step("get", [secret(name)])])).await[0]["ok"]["data"] == stored["data"]
    })
    .await;
    stored
}

fn nodes_in(cluster: Value) -> Value {
    step("list", [json!({"apiVersion": "v1", "kind": "Node", "cluster": cluster})])
}

#[tokio::test]
async fn nothing_outside_its_namespace_is_in_reach_even_if_rbac_allows_it() {
    let estate = Estate::new().await;
    let [granted, ungranted] = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [granted_port, ungranted_port] = [&granted, &ungranted].map(|it| it.local_addr().unwrap().port());
    estate.allow(json!({"grants": {"network": [{"hosts": ["127.0.0.1"], "ports": [granted_port]}]}})).await;
    // This manifest asks for everything in capstan.dev too.
    let (intruder, plugin) = estate.tenant("intruder", &variant("greedy"), json!({})).await;
    let (victim, victims_plugin) = estate.tenant("victim", &variant("a"), json!({})).await;
    bind_cluster_wide(&estate.api, "intruder", "capstan-plugin", json!([rule("*", &["*"], &["*"])])).await;
    let treasure = store(&estate, &victim, "treasure", "hunter2-hunter2").await;

    let theirs = |query: Value| with(query, json!({"namespace": "victim"}));
    let all = json!({"apiVersion": "v1", "kind": "Secret"});
    let credential = json!({"secret": "treasure", "key": "value", "namespace": "victim"});
    let identity = json!({"identity": {"certificate": credential, "key": credential}});
    let own_plugin = json!({"apiVersion": tenancy::API_VERSION, "kind": "Plugin", "name": "scripted"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "name": "victim"});
    let reads = [
        step("get", [theirs(secret("treasure"))]),
        step("get", [theirs(secret("no-such"))]),
        step("get", [with(theirs(secret("treasure")), json!({"live": true}))]),
        step("list", [theirs(all.clone())]),
        step("list", [with(all, json!({"namespace": "*"}))]),
        step("acquire", [with(lock("a"), json!({"holder": namespace}))]),
        step(
            "send",
            [json!({"method": "GET", "url": format!("https://127.0.0.1:{granted_port}/"), "tls": identity})],
        ),
        nodes_in(json!({"secret": "treasure", "namespace": "victim"})),
        step("get", [namespace]),
        step("get", [own_plugin.clone()]),
    ];
    let answers = estate.answers(&intruder, json!(reads)).await;
    for (read, answer) in reads.iter().zip(answers.as_array().unwrap()) {
        assert_eq!(answer["code"], "denied", "{read} gave {answer}");
    }
    assert_eq!(answers[0], answers[1], "a denial must not tell what exists");

    // A lock has no namespace to state, so only its name could lead elsewhere.
    let stray = with(lock("a"), json!({"name": "../../victim/secrets/treasure"}));
    assert_eq!(estate.answers(&intruder, json!([step("acquire", [stray])])).await[0]["code"], "invalid");

    let new_namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "mine"}});
    let policy = json!({"apiVersion": tenancy::API_VERSION, "kind": "PluginPolicy", "name": "teams"});
    for write in [
        step("create", [new_namespace]),
        step("delete", [theirs(secret("treasure"))]),
        step("patch", [own_plugin, json!({"spec": {"limits": {"memory": "4Gi"}}})]),
        step("patch", [policy, json!({"spec": {"grants": null}})]),
    ] {
        let status = estate.run(&intruder, json!([step("create", [new_config_map("first")]), write])).await;
        assert_eq!(status["failedWrite"]["error"]["code"], "denied", "{write} gave {status}");
    }

    let kubeconfig = |port: u16, user: Value| {
        let mut config = admin_kubeconfig(&estate.plane);
        config["clusters"][0]["cluster"]["server"] = json!(format!("https://127.0.0.1:{port}"));
        config["users"][0]["user"] = user;
        config.to_string()
    };
    let marker = estate.host.data_dir().join("ran");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]});
    store(&estate, &intruder, "exec", &kubeconfig(granted_port, json!({"exec": exec}))).await;
    store(&estate, &intruder, "elsewhere", &kubeconfig(ungranted_port, json!({"token": "t"}))).await;
    let steps = json!([nodes_in(json!({"secret": "exec"})), nodes_in(json!({"secret": "elsewhere"}))]);
    let answers = estate.answers(&intruder, steps).await;
    assert_eq!([&answers[0]["code"], &answers[1]["code"]], ["invalid", "denied"], "{answers}");

    assert!(!marker.exists());
    for listener in [granted, ungranted] {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err(), "something connected");
    }
    assert_eq!(estate.api.refresh(&treasure).await, treasure);
    assert_eq!(estate.api.refresh(&plugin).await["spec"], plugin["spec"]);
    assert_eq!(estate.api.get("v1", "Namespace", "", "mine").await, None);
    assert_eq!(estate.api.get("v1", "ConfigMap", "intruder", "first").await, None);
    assert!(!estate.host.logs().iter().any(|line| format!("{line:?}").contains("hunter2")));
    estate.reason(&victims_plugin, "Serving").await;
    let status = estate.api.refresh(&plugin).await["status"].take();
    assert_eq!(status["notGranted"], json!(["* * of capstan.dev (never granted)"]));
}

#[tokio::test]
async fn its_service_account_s_rights_apply_to_the_cache_too_and_can_be_revoked() {
    let estate = Estate::new().await;
    estate.allow(json!({})).await;
    let tenant = Tenant::create(&estate.api, "team", json!([])).await;
    let plugin = tenant.install("scripted", packed(&variant("a")), json!({})).await;
    let message = estate.reason(&plugin, "CannotWatch").await;
    assert!(message.contains("capstan-plugin") && message.contains("scripts"), "{message}");

    // Nor does a shadow run count what it may not read.
    for _ in 0..3 {
        estate.script(&tenant, json!({})).await;
    }
    estate.api.patch(&plugin, json!({"spec": {"settings": {"a": 1}, "rollout": {"mode": "shadow"}}})).await;
    let status =
        estate.status(&plugin, "a shadow run", |it| it["shadow"]["inconclusive"].as_u64() > Some(0)).await;
    assert_eq!(status["shadow"]["inconclusive"], 1);

    let scripts = rule("test.capstan.dev", &["scripts", "scripts/status"], &["get", "patch"]);
    tenant.set_rules(json!([scripts, rule("", &["secrets"], &["get"])])).await;
    estate.reason(&plugin, "Serving").await;
    store(&estate, &tenant, "key", "hunter2-hunter2").await;
    estate.api.create(tenant.named(TEST_API, "Note", "private")).await;
    let list = step("list", [json!({"apiVersion": "v1", "kind": "Secret"})]);
    let reads = json!([
        step("get", [secret("key")]),
        list,
        step("get", [note("private")]),
        step("get", [config_map("scripted")])
    ]);
    let answers = estate.answers(&tenant, reads).await;
    assert_eq!(answers[0]["ok"]["metadata"]["name"], "key");
    assert_eq!(
        [&answers[1]["code"], &answers[2]["code"], &answers[3]["code"]],
        ["forbidden"; 3],
        "{answers}"
    );

    // The host itself may create ConfigMaps.
    let failed =
        estate.run(&tenant, json!([step("create", [new_config_map("new")])])).await["failedWrite"].take();
    assert!(failed["error"]["message"].as_str().unwrap().contains("team:capstan-plugin"), "{failed}");

    tenant.set_rules(json!([scripts])).await;
    let again =
        json!({"steps": [step("get", [secret("key")])], "result": {"outcome": "again", "afterMs": 1000}});
    let script = estate.script(&tenant, again).await;
    eventually("the right to end", async || {
        answers_in(&estate.api.refresh(&script).await["status"])[0]["code"] == "forbidden"
    })
    .await;
    estate.status(&plugin, "the refusal", |status| condition(status, "Granted")["reason"] == "Refused").await;
}
