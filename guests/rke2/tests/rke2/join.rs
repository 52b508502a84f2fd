//! Later servers and workers.

use capstan_sdk::Next;
use serde_json::json;

use crate::support::{CONFIG, CONFIG_YAML, CONTROL_PLANE, Demo, ROLES, Role};

#[test]
fn a_join_costs_one_secret_and_one_status_patch() {
    for role in [Role::Joiner, Role::Worker] {
        let mut demo = Demo::with_node(role, json!({}));
        assert_eq!(demo.writes(), ["create Secret node", "patch-status RKE2Config node"]);
        let data = demo.data("node");
        assert_eq!(data.paths(), ["/etc/rancher/rke2/registries.yaml", CONFIG_YAML]);
        assert_eq!(data.yaml(CONFIG_YAML)["server"], "https://192.0.2.10:9345");
        assert_eq!(data.yaml(CONFIG_YAML)["token"], "the-token");
    }
}

#[test]
fn an_ipv6_server_address_gets_brackets() {
    let mut demo = Demo::with_node(Role::Worker, json!({}));
    demo.set_servers(&["2001:db8::10"]);
    demo.settle();
    assert_eq!(demo.data("node").yaml(CONFIG_YAML)["server"], "https://[2001:db8::10]:9345");
}

#[test]
fn a_worker_goes_through_each_wait_without_a_timer() {
    type Change = fn(&mut Demo);
    let steps: [(&str, Change); 4] = [
        ("WaitingForClusterInfrastructure", |demo| demo.set_provisioned(true)),
        ("WaitingForControlPlane", Demo::mark_initialized),
        ("ReferenceNotFound", |demo| demo.secret("demo-token", json!({"value": "late"}))),
        ("WaitingForServer", |demo| demo.set_servers(&["192.0.2.10"])),
    ];
    let mut demo = Demo::new();
    demo.set_provisioned(false);
    demo.worker("node", json!({}));
    for (reason, change) in steps {
        assert!(demo.settle().iter().all(|pass| pass.result == Ok(Next::Done)));
        demo.blocked("node", reason);
        change(&mut demo);
    }
    demo.settle();
    assert_eq!(demo.data("node").yaml(CONFIG_YAML)["token"], "late");
}

#[test]
fn a_worker_waits_for_the_clusters_control_plane_to_exist() {
    let mut demo = Demo::with_node(Role::Worker, json!({}));
    let control_plane = demo.get(CONTROL_PLANE, "cp").unwrap();
    demo.delete(CONTROL_PLANE, "cp");
    demo.settle();
    assert!(demo.blocked("node", "WaitingForControlPlane").contains("cp does not exist"));
    demo.put(control_plane);
    demo.settle();
    assert_eq!(demo.status("node")["dataSecretName"], "node");
}

#[test]
fn the_first_join_clears_the_lock() {
    let mut demo = Demo::settled(Role::First, json!({}));
    demo.pool("pool", json!({}));
    demo.settle();
    assert_eq!(demo.lock_holder().as_deref(), Some("node"));
    demo.mark_initialized();
    demo.settle();
    assert_eq!(demo.get("ConfigMap", "demo-lock"), None);
}

#[test]
fn a_control_plane_owner_at_any_version_makes_a_server_and_a_label_does_not() {
    let owner =
        json!({"apiVersion": "controlplane.cluster.x-k8s.io/v1beta1", "kind": CONTROL_PLANE, "name": "cp"});
    for (metadata, unit) in [
        (json!({"ownerReferences": [owner]}), "server"),
        (json!({"labels": {"cluster.x-k8s.io/control-plane": ""}}), "agent"),
    ] {
        let mut demo = Demo::with_node(Role::Worker, json!({}));
        demo.patch("Machine", "node", json!({"metadata": metadata}));
        demo.settle();
        assert!(demo.data("node").commands().contains(&&*format!("systemctl start rke2-{unit}.service")));
    }
}

#[test]
fn an_owner_without_a_version_is_a_condition_until_it_has_one() {
    for role in ROLES {
        let mut demo = Demo::with_node(role, json!({}));
        demo.patch("Machine", "node", json!({"spec": {"version": null}}));
        demo.settle();
        assert_eq!(demo.blocked("node", "VersionNotFound"), "Machine node has no version; set spec.version");
        assert_eq!((demo.status("node").get("observedGeneration"), demo.lock_holder()), (None, None));

        demo.patch("Machine", "node", json!({"spec": {"version": "v1.34.1+rke2r1"}}));
        demo.settle();
        assert!(demo.data("node").commands()[0].contains("=v1.34.1+rke2r1 "));
    }
}

#[test]
fn a_machines_data_is_never_rebuilt() {
    let mut demo = Demo::settled(Role::Worker, json!({}));
    demo.delete("Secret", "node");
    demo.set_servers(&["192.0.2.99"]);
    demo.patch("Machine", "node", json!({"spec": {"version": "v1.34.1+rke2r1"}}));
    demo.patch(CONFIG, "node", json!({"spec": {"preRKE2Commands": ["true"]}}));
    assert_eq!(demo.writes(), ["patch-status RKE2Config node"]);
    assert_eq!(demo.status("node")["observedGeneration"], 2);
}

#[test]
fn someone_elses_secret_with_the_configs_name_is_left_alone() {
    for role in ROLES {
        let mut demo = Demo::with_node(role, json!({}));
        demo.secret("node", json!({"value": "precious"}));
        demo.settle();
        demo.blocked("node", "SecretNameTaken");
        assert_eq!((&*demo.text("node", "value"), demo.lock_holder()), ("precious", None));
    }
}

#[test]
fn data_that_no_secret_can_hold_is_refused_until_it_is_compressed() {
    let mut demo =
        Demo::settled(Role::First, json!({"files": [{"path": "/a", "content": "a".repeat(1 << 20)}]}));
    assert!(demo.blocked("node", "DataTooLarge").contains("gzipUserData"));
    assert_eq!(demo.lock_holder(), None);
    demo.patch(CONFIG, "node", json!({"spec": {"gzipUserData": true}}));
    demo.settle();
    assert_eq!(demo.status("node")["dataSecretName"], "node");
}
