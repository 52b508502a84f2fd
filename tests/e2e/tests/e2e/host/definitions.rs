//! Installing CRDs, and kinds that come and go.

use capstan_testbed::{ControlPlane, Host, eventually, fixtures};
use serde_json::{Value, json};

use super::stage::*;

const CRD_API: &str = "apiextensions.k8s.io/v1";

#[tokio::test]
async fn the_host_installs_missing_crds_updates_its_own_and_leaves_all_others() {
    let plane = ControlPlane::start().await;
    let api = plane.api();
    let crd = async |plural: &str| {
        api.get(CRD_API, "CustomResourceDefinition", "", &format!("{plural}.test.capstan.dev")).await.unwrap()
    };
    let logged = async |host: &Host, message: &str, plural: &str| {
        host.wait_for_log(message, |line| {
            line.message().starts_with(message) && line.field("crd").starts_with(plural)
        })
        .await;
    };
    api.install_crd(fixtures::open_crd(TEST_API, "Note")).await;
    let theirs = crd("notes").await;

    let mut host = Host::builder(&plane).plugin("scripted").start().await;
    host.wait_for_controller("scripted").await;
    logged(&host, "leaving a CRD", "notes").await;
    let ours = crd("scripts").await;
    assert_eq!(ours["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"], "");
    assert_eq!(crd("notes").await["spec"], theirs["spec"]);

    let from_older_plugin = json!({"metadata": {"annotations": {"capstan.dev/crd-digest": "older"}}});
    api.patch(&ours, from_older_plugin.clone()).await;
    host.restart().await;
    logged(&host, "updated a CRD", "scripts").await;

    let edited =
        api.patch(&ours, with(from_older_plugin, json!({"spec": {"names": {"shortNames": ["sc"]}}}))).await;
    host.restart().await;
    logged(&host, "leaving a CRD", "scripts").await;
    assert_eq!(crd("scripts").await["metadata"]["annotations"], edited["metadata"]["annotations"]);
}

#[tokio::test]
async fn a_kind_that_is_missing_is_waited_for_also_after_it_was_removed() {
    let plane = ControlPlane::start().await;
    let stage = Stage::on(&plane, |host, _| host).await;
    let steps = [
        step("get", [with(note("g"), json!({"kind": "Gadget"}))]),
        step("kind", [json!({"group": "test.capstan.dev", "kind": "Gadget"})]),
    ];
    let reader = stage.script("reader", json!(steps)).await;
    for _ in 0..2 {
        stage.expect(&reader, "/0/code", json!("unknown-kind")).await;
        stage.expect(&reader, "/1/ok", Value::Null).await;

        let mut crd = fixtures::open_crd(TEST_API, "Gadget");
        crd["metadata"]["labels"] = json!({"contract": "v1"});
        stage.api.install_crd(crd.clone()).await;
        stage.api.create(stage.object("Gadget", "g", json!({}))).await;
        stage.expect(&reader, "/0/ok/kind", json!("Gadget")).await;
        let info = json!({"resource": "gadgets", "namespaced": true, "versions": ["v1"], "storageVersion": "v1", "labels": {"contract": "v1"}});
        stage.expect(&reader, "/1/ok", info).await;
        stage.api.delete(&crd).await;
    }

    // The same holds for a controller's own kind.
    let scripts = fixtures::open_crd(TEST_API, "Script");
    stage.api.delete(&scripts).await;
    stage
        .host
        .wait_for_log("the wait", |line| {
            line.message().starts_with("waiting for a kind") && line.field("kind").starts_with("Script")
        })
        .await;
    eventually("its removal", async || {
        stage.api.get(CRD_API, "CustomResourceDefinition", "", fixtures::name(&scripts)).await.is_none()
    })
    .await;
    stage.api.install_crd(scripts).await;
    assert_eq!(stage.answers_to("back", json!([step("echo", [json!(1)])])).await, json!([1]));
}
