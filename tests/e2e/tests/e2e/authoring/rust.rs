//! The Rust templates, built with cargo and run in the host.

use std::collections::BTreeMap;
use std::fs;

use capstan_testbed::{Api, Cli, ControlPlane, Host, eventually, fixtures};
use serde_json::{Value, json};

use super::project::{Project, objects};

#[tokio::test]
async fn a_new_plugin_is_built_tried_dropped_in_and_changed() {
    let project = Project::new("first-plugin", &[]).await;
    let wasm = project.build().await;
    assert_eq!(Cli::new("inspect").arg(&wasm).json(0).await["imports"], json!(["objects", "plan"]));
    let tried = project.try_sample(&wasm).await;
    assert!(tried.contains("sample-greeting") && tried.contains("Hello, world!"), "{tried}");

    let plane = ControlPlane::shared().await;
    let (api, namespace) = (plane.api(), plane.api().fresh_namespace().await);
    let host = Host::builder(plane).namespace(&namespace).start().await;
    host.put("first-plugin.wasm", fs::read(wasm).unwrap());
    host.wait_for_controller("first-plugin").await;
    create_sample(api, &project, &namespace).await;
    let says = async |message: &str| {
        let map = api.get("v1", "ConfigMap", &namespace, "sample-greeting").await;
        map.is_some_and(|map| map["data"]["message"] == message)
    };
    eventually("the greeting", async || says("Hello, world!").await).await;

    fs::write(project.folder.join("src/lib.rs"), project.read("src/lib.rs").replace("Hello", "Ahoy"))
        .unwrap();
    host.put("first-plugin.wasm", fs::read(project.build().await).unwrap());
    eventually("the new greeting", async || says("Ahoy, world!").await).await;
}

#[tokio::test]
async fn a_new_plugin_passes_its_own_tests_and_takes_no_crate_of_ours_from_a_registry() {
    let project = Project::new("plain", &[]).await;
    assert_tests_pass(&project).await;

    let metadata: Value =
        serde_json::from_str(&project.cargo(&["metadata", "--format-version=1"]).await).unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let ours: Vec<_> =
        packages.filter(|package| package["name"].as_str().unwrap().contains("capstan")).collect();
    assert_eq!(ours.len(), 1);
    let folder = project.folder.canonicalize().unwrap();
    assert!(ours[0]["manifest_path"].as_str().unwrap().starts_with(folder.to_str().unwrap()), "{}", ours[0]);
}

#[tokio::test]
async fn a_new_bootstrap_provider_passes_its_own_tests_and_makes_boot_data() {
    let config = provide("my-os", "bootstrap", "dataSecretCreated", "MyOsConfig").await;
    assert_eq!(config["status"]["dataSecretName"], "demo-0");
}

#[tokio::test]
async fn a_new_infrastructure_provider_passes_its_own_tests_and_provisions() {
    let machine = provide("my-cloud", "infrastructure", "provisioned", "MyCloudMachine").await;
    assert!(machine["spec"]["providerID"].as_str().unwrap().starts_with("my-cloud://"), "{machine}");
}

/// Runs a new provider on its sample, until the last object there has reached `milestone`.
async fn provide(name: &str, role: &str, milestone: &str, kind: &str) -> Value {
    let project = Project::new(name, &["--role", role]).await;
    assert_tests_pass(&project).await;
    let wasm = project.build().await;
    let tried = project.try_sample(&wasm).await;
    assert!(tried.contains(milestone), "{tried}");

    let plane = ControlPlane::shared().await;
    let (api, namespace) = (plane.api(), plane.api().fresh_namespace().await);
    let builder = Host::builder(plane).file(&format!("{name}.wasm"), fs::read(wasm).unwrap());
    let host = builder.namespace(&namespace).start().await;
    host.wait_for_controller(name).await;
    let last = create_sample(api, &project, &namespace).await;
    assert_eq!(last["kind"], kind);
    let reached = |object: &Value| object["status"]["initialization"][milestone] == true;
    eventually(milestone, async || Some(api.refresh(&last).await).filter(reached)).await
}

async fn assert_tests_pass(project: &Project) {
    let printed = project.cargo(&["test"]).await;
    assert!(printed.contains("test result: ok") && !printed.contains("running 0 tests"), "{printed}");
}

/// Gives the last object. A real server, unlike `try`, needs each owner's UID.
async fn create_sample(api: &Api, project: &Project, namespace: &str) -> Value {
    let (mut uids, mut last) = (BTreeMap::<String, Value>::new(), Value::Null);
    for mut object in objects(&project.read("sample.yaml"), namespace) {
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
            owner["uid"] = uids[&format!("{} {}", owner["kind"], owner["name"].as_str().unwrap())].clone();
        }
        api.wait_until_served(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap()).await;
        last = api.create(object).await;
        uids.insert(format!("{} {}", last["kind"], fixtures::name(&last)), last["metadata"]["uid"].clone());
    }
    last
}
