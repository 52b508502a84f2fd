//! The API server goes away, and comes back.

use std::time::Duration;

use capstan_testbed::{ControlPlane, Host, eventually, fixtures};
use serde_json::{Value, json};

use super::misbehaviour::bootstrap_a_member;
use super::stage::*;

#[tokio::test]
async fn the_host_catches_up_after_a_restart_and_an_expired_watch_and_then_goes_quiet() {
    let plane = ControlPlane::start().await;
    let stage = Stage::on(&plane, |host, _| host.plugin("etcdadm")).await;
    let [changed, deleted] =
        [stage.config_map("changed", json!({})).await, stage.config_map("deleted", json!({})).await];
    let reads = ["changed", "deleted", "created"].map(|name| step("get", [config_map(name)]));
    let reader = stage.script("reader", json!(reads)).await;
    stage.expect(&reader, "/1/ok/metadata/name", json!("deleted")).await;

    // A watch that merely breaks resumes, with no list.
    let lists = || stage.requests("GET", "/configmaps").iter().filter(|list| list.query != "limit=1").count();
    let before = lists();
    stage.proxy.cut_watches();
    stage.api.patch(&changed, json!({"data": {"k": "1"}})).await;
    stage.expect(&reader, "/0/ok/data/k", json!("1")).await;
    assert_eq!(lists(), before);

    stage.proxy.refuse_connections();
    stage.api.patch(&changed, json!({"data": {"k": "2"}})).await;
    stage.api.delete(&deleted).await;
    stage.config_map("created", json!({})).await;
    let newcomer = stage.script("newcomer", json!([step("echo", [json!(1)])])).await;
    plane.compact_etcd().await;
    plane.stop_api_server();
    plane.start_api_server().await;
    stage.proxy.accept_connections();

    stage.expect(&reader, "/0/ok/data/k", json!("2")).await;
    stage.expect(&reader, "/1/ok", Value::Null).await;
    stage.expect(&reader, "/2/ok/metadata/name", json!("created")).await;
    stage.expect(&newcomer, "/0", json!(1)).await;
    assert!(stage.proxy.expired_watches() > 0);
    bootstrap_a_member(&stage).await;

    // Every watch has to have come back, and the longest pause between attempts is 8 s.
    eventually("ten quiet seconds", async || {
        let before = (stage.proxy.request_count(), stage.host.logs().len());
        tokio::time::sleep(Duration::from_secs(10)).await;
        before == (stage.proxy.request_count(), stage.host.logs().len())
    })
    .await;
}

#[tokio::test]
async fn a_host_outlasts_an_api_server_that_is_down_at_its_start_and_again_later() {
    let plane = ControlPlane::start().await;
    let api = plane.api();
    plane.stop_api_server();
    let host = Host::builder(&plane).plugin("scripted").start().await;
    host.wait_for_log("the cause", |line| line.field("error").contains("no answer from the API server"))
        .await;
    for name in ["first", "second"] {
        plane.start_api_server().await;
        api.wait_until_served(TEST_API, "Script").await;
        let script = json!({"apiVersion": TEST_API, "kind": "Script", "metadata": {"namespace": "default", "name": name}});
        let script = api.create(script).await;
        eventually("its pass", async || api.refresh(&script).await["status"]["generation"] == 1).await;
        plane.stop_api_server();
    }
    assert!(host.terminate().await.success());
}

#[tokio::test]
async fn the_host_notices_that_etcd_was_restored_to_an_earlier_state() {
    let mut plane = ControlPlane::start().await;
    let stage = Stage::on(&plane, |host, _| host).await;
    let counter = stage.config_map("m", json!({})).await;
    for count in 0..300 {
        stage.api.patch(&counter, json!({"data": {"k": count.to_string()}})).await;
    }
    stage.settle().await;

    plane.stop_api_server();
    plane.replace_etcd().await;
    plane.start_api_server().await;
    stage
        .api
        .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": stage.namespace}}))
        .await;
    stage.api.install_crd(fixtures::open_crd(TEST_API, "Script")).await;
    stage.config_map("m", json!({"k": "restored"})).await;
    let reader = stage.script("reader", json!([step("get", [config_map("m")])])).await;
    stage.expect(&reader, "/0/ok/data/k", json!("restored")).await;
}

#[tokio::test]
async fn sigterm_lets_a_plan_in_flight_finish() {
    let stage = Stage::new().await;
    stage.proxy.hold_requests(|request| request.method == "POST");
    stage.script("s", json!(["first", "second"].map(|name| step("create", [new_config_map(name)])))).await;
    eventually("the first write", async || !stage.proxy.held_requests().is_empty()).await;
    let (status, ()) = tokio::join!(stage.host.terminate(), async {
        stage.host.wait_for_log("the signal", |line| line.message() == "stopping").await;
        stage.proxy.release_requests();
    });
    assert!(status.success());
    assert!(stage.stored_map("second").await.is_some());
}
