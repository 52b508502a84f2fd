//! The commands that the docs give, with the real kubectl.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use capstan_testbed::fixtures::ETCDADM;
use capstan_testbed::system::{conda, run};
use capstan_testbed::{ClientAuth, ControlPlane, Party, Server, eventually};
use http_body_util::Full;
use serde_json::{Value, json};

use crate::operations::manifests::{deploy, the};
use crate::operations::upstream::*;

/// Runs a script with kubectl on its path, off the thread that serves the test's webhook.
async fn sh(plane: &ControlPlane, script: &str) -> String {
    let (mut command, home) = (std::process::Command::new("/bin/sh"), tempfile::tempdir().unwrap());
    command.args(["-c", script]).env_clear().env("HOME", home.path()).env("KUBECONFIG", plane.kubeconfig());
    tokio::task::spawn_blocking(move || run(command.env("PATH", conda("kubernetes-client")))).await.unwrap()
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn an_overlay_with_an_image_and_tenancy_applies() {
    let (plane, folder) = (ControlPlane::start().await, tempfile::tempdir().unwrap());
    run(std::process::Command::new("cp").arg("-r").arg(deploy()).arg(folder.path().join("deploy")));
    let overlay = json!({
        "resources": ["deploy/base"],
        "components": ["deploy/tenancy"],
        "images": [{"name": "capstan", "newName": "registry.example/capstan"}],
    });
    fs::write(folder.path().join("kustomization.yaml"), overlay.to_string()).unwrap();
    sh(&plane, &format!("kubectl apply --server-side --warnings-as-errors -k '{}'", folder.path().display()))
        .await;

    let deployments = plane.api().list("apps/v1", "Deployment", "capstan-system").await;
    let container = &the("Deployment", &deployments)["spec"]["template"]["spec"]["containers"][0];
    assert!(container["image"].as_str().unwrap().starts_with("registry.example/capstan:"));
    assert!(container["args"].as_array().unwrap().contains(&json!("--tenants")));
    plane.api().wait_until_served("capstan.dev/v1alpha1", "Plugin").await;
}

/// The old version calls `etcdadmBuiltin` `builtin`.
async fn convert(request: http::Request<Bytes>) -> http::Response<Full<Bytes>> {
    let mut review: Value = serde_json::from_slice(request.body()).unwrap();
    let mut request = review["request"].take();
    let wanted = request["desiredAPIVersion"].clone();
    for object in request["objects"].as_array_mut().unwrap() {
        let (from, to) =
            if wanted == OLD { ("etcdadmBuiltin", "builtin") } else { ("builtin", "etcdadmBuiltin") };
        object["spec"] = json!({to: object["spec"][from]});
        object["apiVersion"] = wanted.clone();
    }
    review["response"] = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": request["objects"]});
    http::Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string().into())
        .unwrap()
}

/// A stand-in for the provider's conversion webhook, until it is dropped.
async fn converter() -> (Value, Server) {
    let identity = Party::self_signed("127.0.0.1");
    let server = Server::start(Some(identity.server_config(ClientAuth::Off)), convert).await;
    let url = format!("{}/convert", server.url);
    (json!({"url": url, "caBundle": BASE64_STANDARD.encode(identity.pem())}), server)
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn the_printed_scripts_store_old_objects_anew_and_go_back() {
    let (plane, (client_config, server)) = (ControlPlane::start().await, converter().await);
    let api = plane.api();
    let crd = install_old_release(api).await;
    let metadata = json!({"namespace": "default", "name": "old"});
    api.create(
        json!({"apiVersion": OLD, "kind": "EtcdadmConfig", "metadata": metadata, "spec": {"builtin": true}}),
    )
    .await;
    convert_by(api, &crd, client_config).await;
    let before = upgrade(api, &crd).await;
    let (deployment, _) = controller_in(api, HOME).await;
    let is_converted = async || {
        let config = api.try_get(ETCDADM, "EtcdadmConfig", "default", "old").await;
        config.is_ok_and(|config| config.unwrap()["spec"]["etcdadmBuiltin"] == true)
    };
    eventually("the conversion", &is_converted).await;

    sh(&plane, &migrate(&plane).option("--script", "forward").text(1).await).await;
    drop(server);
    // Only now is it sure that the answer comes from storage, and with no webhook.
    plane.stop_api_server();
    plane.start_api_server().await;
    api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
    assert!(is_converted().await);
    assert_eq!(api.refresh(&deployment).await["spec"]["replicas"], 0);

    sh(&plane, &migrate(&plane).option("--script", "back").run().await.stdout).await;
    assert_eq!(api.refresh(&crd).await["spec"], before["spec"]);
    assert_eq!(api.refresh(&deployment).await["spec"]["replicas"], 2);
}
