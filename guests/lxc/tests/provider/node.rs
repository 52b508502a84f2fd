//! The Node patch.

use capstan_sdk::testing::TestCluster;
use capstan_sdk::{Error, code};
use serde_json::{Value, json};

use crate::fixture::*;
use crate::mock::address_of;

pub fn workload(world: &mut World) -> TestCluster {
    world.set(json!({"nodePatch": true}));
    world.put_data("demo-kubeconfig", "any");
    world.host.workload("demo-kubeconfig")
}

pub fn tainted_node(name: &str) -> Value {
    let taint = |key| json!({"key": key, "value": "true", "effect": "NoSchedule"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
        "spec": {"taints": [taint("mine"), taint("node.cloudprovider.kubernetes.io/uninitialized")]},
        "status": {"addresses": [{"type": "Hostname", "address": name}]},
    })
}

#[test]
fn every_wait_for_the_node_is_ended_by_a_read() {
    let mut world = World::new("lxd");
    let nodes = workload(&mut world);
    let control_plane = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "Any", "name": "demo"});
    world.host.patch("Cluster", "demo", json!({"spec": {"controlPlaneRef": control_plane}}));
    world.host.delete("Secret", "demo-kubeconfig");
    nodes.set_reachable(false);
    world.add("w", json!({}));
    world.run();
    assert_eq!(world.says("w", "Ready"), "False WaitingForControlPlaneAvailable");
    let settled = |world: &mut World| {
        world.host.settle();
        world.says("w", "Ready")
    };

    world.host.patch(
        "Cluster",
        "demo",
        json!({"status": {"initialization": {"controlPlaneInitialized": true}}}),
    );
    assert_eq!(settled(&mut world), "False WaitingForWorkloadCluster");
    world.put_data("demo-kubeconfig", "any");
    assert_eq!(settled(&mut world), "False WaitingForWorkloadCluster");
    nodes.set_reachable(true);
    assert_eq!(settled(&mut world), "False WaitingForNode");
    nodes.put(tainted_node("w"));
    assert_eq!(settled(&mut world), "True");

    let node = nodes.get("Node", "w").unwrap();
    assert_eq!(
        node["spec"],
        json!({"providerID": "lxc:///w", "taints": [{"key": "mine", "value": "true", "effect": "NoSchedule"}]})
    );
    assert_eq!(
        node["status"]["addresses"],
        json!([{"type": "Hostname", "address": "w"}, {"type": "InternalIP", "address": address_of("w")}])
    );
    assert_eq!(world.says("w", "NodePatched"), "");
    world.assert_quiet();
}

#[test]
fn an_untainted_node_gets_only_its_provider_id() {
    let mut world = World::new("lxd");
    let nodes = workload(&mut world);
    nodes.put(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w"}}));
    world.launch("w", json!({}));
    let node = nodes.get("Node", "w").unwrap();
    assert_eq!((&node["spec"], &node["status"]), (&json!({"providerID": "lxc:///w"}), &Value::Null));
}

#[test]
fn a_node_is_also_known_by_its_provider_id_and_never_taken_from_another() {
    let mut world = World::new("lxd");
    let nodes = workload(&mut world);
    for (name, id) in [("w.example.test", "lxc:///w"), ("x", "other:///x")] {
        nodes.put(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"providerID": id}}));
    }
    world.add("x", json!({}));
    world.launch("w", json!({}));
    assert_eq!(world.says("x", "Ready"), "False NodePatchFailed");
    assert_has(world.message("x", "Ready"), "other:///x");
}

#[test]
fn a_refused_patch_is_reported() {
    let mut world = World::new("lxd");
    workload(&mut world).put(tainted_node("w"));
    for _ in 0..9 {
        world.host.fail_write("patch Node w in demo-kubeconfig", Error::new(code::FORBIDDEN, "no rights"));
    }
    world.add("w", json!({}));
    world.run_for(5);
    assert_has(world.message("w", "Ready"), "no rights");
    world.run_for(600);
    assert_eq!(world.says("w", "Ready"), "True");
}

#[test]
fn the_lxc_cluster_has_the_last_word() {
    for (setting, spec, is_patched) in [
        (true, json!({"skipCloudProviderNodePatch": true}), false),
        (true, json!({"cloudProviderNodePatch": false}), false),
        (false, json!({}), false),
        (false, json!({"cloudProviderNodePatch": true}), true),
    ] {
        let mut world = World::new("lxd");
        let nodes = workload(&mut world);
        nodes.put(tainted_node("w"));
        world.set(json!({"nodePatch": setting}));
        world.patch_cluster(spec);
        world.launch("w", json!({}));
        assert_eq!(nodes.get("Node", "w").unwrap()["spec"]["providerID"] == "lxc:///w", is_patched);
        assert_eq!(world.object("w")["status"]["cloudProviderNodePatchConfigured"] == true, is_patched);
    }
}
