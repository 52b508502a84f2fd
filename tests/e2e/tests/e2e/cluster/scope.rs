//! Several namespaces, and a server that asks for patience.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn each_named_namespace_has_its_own_watches_and_no_other_is_seen() {
    let api = ControlPlane::shared().await.api();
    let [second, third, outside] =
        [api.fresh_namespace().await, api.fresh_namespace().await, api.fresh_namespace().await];
    let rule = json!({"namespaces": ["*"], "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]});
    let grants = document(json!({"grants": {"otherNamespaces": [rule]}}));
    let stage = Stage::with(|host| {
        host.namespace(&format!("{second},{third},{second}")).file("scripted.yaml", grants)
    })
    .await;

    let get = |namespace: &str| step("get", [with(config_map("m"), json!({"namespace": namespace}))]);
    let everywhere = step("list", [json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "*"})]);
    let script_in = async |namespace: &str| {
        let mut script =
            stage.object("Script", "s", json!({"steps": [get(&third), get(&outside), everywhere]}));
        script["metadata"]["namespace"] = json!(namespace);
        api.create(script).await
    };
    let unserved = script_in(&outside).await;
    let served = [script_in(&stage.namespace).await, script_in(&second).await, script_in(&third).await];
    for script in &served {
        stage.expect(script, "/0", json!({"ok": null})).await;
        stage.expect(script, "/1/code", json!("denied")).await;
        stage.expect(script, "/2/code", json!("denied")).await;
    }
    api.create(fixtures::config_map(&third, "m", json!({"k": "v"}))).await;
    for script in &served {
        stage.expect(script, "/0/ok/data/k", json!("v")).await;
    }
    assert!(api.refresh(&unserved).await["status"].is_null());

    let mut expected =
        [&stage.namespace, &second, &third].map(|it| format!("/api/v1/namespaces/{it}/configmaps"));
    expected.sort();
    eventually("a watch in each", async || watches_of(&stage.proxy, "/configmaps").len() >= 3).await;
    let mut watched: Vec<_> = watches_of(&stage.proxy, "/configmaps").into_iter().map(|it| it.path).collect();
    watched.sort();
    assert_eq!(watched, expected);
}

#[tokio::test]
async fn a_throttled_write_is_sent_again_but_not_before_retry_after() {
    let stage = Stage::new().await;
    stage.proxy.throttle(2, |request| request.method == "POST");
    stage.answers_to("s", json!([step("create", [new_config_map("m")])])).await;
    let [first, second] = &stage.requests("POST", "/configmaps")[..] else { panic!("it was not sent twice") };
    assert!(second.arrived - first.arrived >= Duration::from_secs(2));
    assert!(stage.stored_map("m").await.is_some());
}

#[tokio::test]
async fn a_long_retry_after_fails_like_writes_unsent_and_holds_up_no_others() {
    let stage = Stage::new().await;
    stage.proxy.throttle(300, |request| request.method == "POST");
    for name in ["first", "second"] {
        let status = stage.run_once(name, json!([step("create", [new_config_map(name)])])).await;
        assert_eq!(status["failedWrite"]["error"]["code"], "throttled");
    }
    assert_eq!(stage.requests("POST", "/configmaps").len(), 1);
}
