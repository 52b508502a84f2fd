//! The Secret that names a workload cluster: its changes, and what it may not say.

use super::*;

/// Stores a kubeconfig, and gives the answer to a read in its cluster once the host has seen it.
async fn answer_with(stage: &Stage, name: &str, kubeconfig: &Value) -> Value {
    store_kubeconfig(stage, name, kubeconfig).await;
    let reader = stage.script(name, json!([get_node(name, "n")])).await;
    eventually(format!("the Secret {name} to be read"), async || {
        let answer = answers_in(&stage.api.refresh(&reader).await["status"]).get(0).cloned();
        answer.filter(|answer| answer["code"] != "not-found")
    })
    .await
}

#[tokio::test]
async fn a_connection_follows_its_secret_from_creation_to_deletion() {
    let (stage, plane) = tokio::join!(stage_with_network(json!({})), workload_plane());
    let (name, link) = (format!("of-{}", stage.namespace), Proxy::start(plane).await);
    let stored = plane.api().create(new_node(&name)).await;
    let reader = stage.script("reader", json!([get_node("w", &name)])).await;
    stage.expect(&reader, "/0/code", json!("not-found")).await;
    let (proxied, direct) = (kubeconfig_at(link.kubeconfig()), kubeconfig_at(plane.kubeconfig()));
    let secret = store_kubeconfig(&stage, "w", &proxied).await;
    stage.expect(&reader, "/0/ok/metadata/name", json!(name)).await;

    let replace = async |kubeconfig: &Value| {
        stage.api.patch(&secret, json!({"stringData": {"value": kubeconfig.to_string()}})).await;
    };
    let closed = async || eventually("the connections to close", async || link.open_connections() == 0).await;
    replace(&direct).await;
    closed().await;
    plane.api().patch(&stored, json!({"metadata": {"labels": {"over": "tls"}}})).await;
    stage.expect(&reader, "/0/ok/metadata/labels/over", json!("tls")).await;

    let mut stranger = direct.clone();
    stranger["users"][0]["user"]["token"] = json!("not-the-token");
    replace(&stranger).await;
    stage.expect(&reader, "/0/code", json!("forbidden")).await;
    let mut misled = direct.clone();
    let other_authority = kubeconfig_at(ControlPlane::shared().await.kubeconfig());
    misled["clusters"][0]["cluster"]["certificate-authority-data"] =
        other_authority["clusters"][0]["cluster"]["certificate-authority-data"].clone();
    replace(&misled).await;
    stage.expect(&reader, "/0/code", json!("unavailable")).await;
    assert!(stage.api.refresh(&reader).await["status"]["answers"].as_str().unwrap().contains("certificate"));

    replace(&proxied).await;
    stage.expect(&reader, "/0/ok/metadata/name", json!(name)).await;
    // With no reader left to notice.
    stage.api.delete(&reader).await;
    stage.settle().await;
    assert!(link.open_connections() > 0);
    stage.api.delete(&secret).await;
    closed().await;
    assert!(!has_logged(&stage.host, direct["users"][0]["user"]["token"].as_str().unwrap()));
}

#[tokio::test]
async fn a_kubeconfig_that_is_more_than_data_is_refused_before_anything_is_done() {
    let stage = stage_with_network(json!({})).await;
    let link = Proxy::start(ControlPlane::shared().await).await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("made-by-exec");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [file]});
    let cases = [
        ("user", "exec", exec),
        ("user", "auth-provider", json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": file}})),
        ("user", "tokenFile", json!(file)),
        ("user", "client-certificate", json!(file)),
        ("user", "client-key", json!(file)),
        ("cluster", "certificate-authority", json!(file)),
        ("cluster", "proxy-url", json!(link.url())),
    ];
    for (index, (part, field, value)) in cases.into_iter().enumerate() {
        let (name, mut kubeconfig) = (format!("w{index}"), kubeconfig_at(link.kubeconfig()));
        kubeconfig[format!("{part}s")][0][part][field] = value;
        let answer = answer_with(&stage, &name, &kubeconfig).await;
        assert_eq!(answer["code"], "invalid", "{answer}");
        assert!(answer["message"].as_str().unwrap().contains(&format!("has {field},")), "{answer}");
    }
    let answer = answer_with(&stage, "broken", &json!({"users": "hunter2"})).await;
    assert!(answer["code"] == "invalid" && !answer.to_string().contains("hunter2"), "{answer}");
    assert!(!file.exists() && link.requests().is_empty());
}

#[tokio::test]
async fn a_server_outside_the_grants_is_denied_by_address_and_by_name() {
    let link = Proxy::start(ControlPlane::shared().await).await;
    // A name opens public addresses only.
    let stage = stage_with_network(json!({"grants": {"network": [{"hosts": ["localhost"]}]}})).await;
    for (name, host) in [("address", "127.0.0.1"), ("name", "localhost")] {
        let mut kubeconfig = kubeconfig_at(link.kubeconfig());
        kubeconfig["clusters"][0]["cluster"]["server"] = json!(link.url().replace("127.0.0.1", host));
        let answer = answer_with(&stage, name, &kubeconfig).await;
        assert_eq!(answer["code"], "denied", "{answer}");
        assert!(answer["message"].as_str().unwrap().contains("grants.network"), "{answer}");
    }
    assert!(link.requests().is_empty());
}
