//! Reads and writes in workload clusters, and handing objects back.

use capstan_sdk::testing::TestHost;
use capstan_sdk::{ConfigMap, Context, Get, List, Next, Result, Secret, Target, Verb, Workload, code};
use serde_json::{Value, json};

use crate::widget::{Widget, host, host_for, note, plugin, run};

const KUBECONFIG: &str = "demo-kubeconfig";

fn demo() -> Workload {
    Workload::from_secret(KUBECONFIG)
}

fn kubeconfig() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": KUBECONFIG}, "stringData": {"value": "x"}})
}

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
}

fn unconnected(reconcile: impl Fn(&mut Context, &mut Widget) -> Result<()> + 'static) -> TestHost {
    host_for(
        plugin(reconcile)
            .allow::<Widget>(&[Verb::PatchStatus])
            .allow::<Secret>(&[Verb::Get])
            .allow_in_workload::<ConfigMap>(&[Verb::Get])
            .allow_resource_in_workload("", "nodes", &[Verb::List, Verb::Patch]),
    )
}

fn connected(reconcile: impl Fn(&mut Context, &mut Widget) -> Result<()> + 'static) -> TestHost {
    let mut host = unconnected(reconcile);
    host.put(kubeconfig());
    host.workload(KUBECONFIG).put(node("a"));
    host
}

fn count_nodes(query: List) -> impl Fn(&mut Context, &mut Widget) -> Result<()> {
    move |cx, widget| {
        let nodes = cx.list_dynamic("v1", "Node", query.clone().in_cluster(&demo()))?;
        widget.status.note = Some(nodes.len().to_string());
        Ok(())
    }
}

#[test]
fn a_cached_read_sees_only_its_cluster_and_wakes_the_pass() {
    let mut host = connected(count_nodes(List::all()));
    assert_eq!(host.settle()[0].reads[1].to_string(), "list Node in demo-kubeconfig");
    host.put(node("here"));
    host.workload("other-kubeconfig").put(node("there"));
    assert!(!host.is_awake("Widget", "w"));

    host.workload(KUBECONFIG).put(node("b"));
    assert!(host.is_awake("Widget", "w"));
    assert_eq!(note(&mut host), "2");
}

#[test]
fn a_live_read_wakes_nothing() {
    let mut host = connected(count_nodes(List::all().live()));
    host.settle();
    host.workload(KUBECONFIG).put(node("b"));
    assert!(!host.is_awake("Widget", "w"));
}

#[test]
fn the_pass_wakes_when_the_secret_comes_and_when_the_cluster_answers() {
    let mut host = unconnected(count_nodes(List::all()));
    host.workload(KUBECONFIG).set_reachable(false);
    assert_eq!(run(&mut host).result.unwrap_err().code(), code::NOT_FOUND);

    host.put(kubeconfig());
    assert_eq!(host.settle()[0].result.as_ref().unwrap_err().code(), code::UNAVAILABLE);

    host.workload(KUBECONFIG).set_reachable(true);
    assert_eq!(host.settle()[0].result, Ok(Next::Done));
}

#[test]
fn a_write_lands_in_its_cluster_if_that_answers() {
    let mut host = connected(|cx, _| {
        cx.patch(Target::new("v1", "Node", "a"), json!({"spec": {"unschedulable": true}}))
            .in_cluster(&demo());
        Ok(())
    });
    let cluster = host.workload(KUBECONFIG);
    cluster.set_reachable(false);
    assert_eq!(run(&mut host).failed_write.unwrap().error.code(), code::UNAVAILABLE);

    cluster.set_reachable(true);
    assert_eq!(run(&mut host).writes, ["patch Node a in demo-kubeconfig"]);
    assert_eq!(cluster.get("Node", "a").unwrap()["spec"]["unschedulable"], true);
}

#[test]
fn each_side_has_its_own_rules_and_a_namespace_must_be_stated() {
    let mut host = connected(|cx, _| {
        let there = Get::named("x").in_cluster(&demo());
        assert!(cx.get::<ConfigMap>(there.clone().in_namespace("kube-system"))?.is_none());
        assert_eq!(cx.get::<ConfigMap>(there.clone()).unwrap_err().code(), code::INVALID);
        assert_eq!(cx.get::<Secret>(there.in_namespace("default")).unwrap_err().code(), code::DENIED);
        assert_eq!(cx.get::<ConfigMap>("x").unwrap_err().code(), code::DENIED);
        Ok(())
    });
    assert_eq!(run(&mut host).result, Ok(Next::Done));
}

#[test]
fn the_manifest_names_workload_access_only_if_there_is_any() {
    let bare = plugin(|_, _| Ok(()));
    assert_eq!(bare.manifest()["access"].get("workload"), None);
    let rule = json!({"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]});
    let evicting = bare.allow_resource_in_workload("", "pods", &[Verb::Evict]);
    assert_eq!(evicting.manifest()["access"]["workload"], json!([rule]));
}

#[test]
fn releasing_wakes_every_object() {
    let mut host = host(|cx, widget| {
        widget.status.note = Some(cx.is_releasing().to_string());
        Ok(())
    });
    assert_eq!(note(&mut host), "false");
    host.settle();
    host.set_releasing(true);
    assert!(host.is_awake("Widget", "w"));
    assert_eq!(note(&mut host), "true");
}
