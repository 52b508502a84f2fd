//! Owners, pausing, taking over, and what the status says.

use capstan_sdk::{Error, Next, code};
use serde_json::json;

use crate::support::{CONFIG, CONTROL_PLANE, Demo, ROLES, Role};

const READY: [&str; 3] =
    ["CertificatesAvailable=True/Available", "DataSecretAvailable=True/Available", "Ready=True/Ready"];

#[test]
fn a_finished_config_names_its_secret_and_is_ready() {
    for role in ROLES {
        let demo = Demo::settled(role, json!({}));
        let mut status = demo.status("node");
        status["conditions"].take();
        let expected = json!({
            "conditions": null, "dataSecretName": "node", "observedGeneration": 1,
            "initialization": {"dataSecretCreated": true},
        });
        assert_eq!((status, demo.conditions("node")), (expected, READY.map(String::from).into()));
    }
}

#[test]
fn a_config_without_an_owner_is_left_alone_until_it_has_one() {
    let mut demo = Demo::with_node(Role::Worker, json!({}));
    let owners = demo.get(CONFIG, "node").unwrap()["metadata"]["ownerReferences"].take();
    demo.patch(CONFIG, "node", json!({"metadata": {"ownerReferences": null}}));
    let pass = demo.pass("node");
    assert_eq!((pass.result, pass.writes), (Ok(Next::Done), vec![]));

    demo.patch(CONFIG, "node", json!({"metadata": {"ownerReferences": owners}}));
    demo.settle();
    assert_eq!(demo.conditions("node"), READY);
}

#[test]
fn a_missing_owner_control_plane_or_cluster_is_named_and_awaited() {
    for (kind, name, reason) in [
        ("Machine", "node", "WaitingForOwner"),
        (CONTROL_PLANE, "cp", "WaitingForControlPlane"),
        ("Cluster", "demo", "WaitingForCluster"),
    ] {
        let mut demo = Demo::with_node(Role::Joiner, json!({}));
        let object = demo.get(kind, name).unwrap();
        demo.delete(kind, name);
        demo.settle();
        assert_eq!(demo.conditions("node"), [format!("Blocked=True/{reason}")]);
        demo.put(object);
        demo.settle();
        assert_eq!(demo.conditions("node"), READY);

        demo.delete(kind, name);
        assert_eq!(demo.writes(), [""; 0]);
    }
}

#[test]
fn a_paused_config_only_says_so() {
    let annotation = |value| json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}});
    for (kind, name, pause, resume) in [
        ("Cluster", "demo", json!({"spec": {"paused": true}}), json!({"spec": {"paused": false}})),
        (CONFIG, "node", annotation(Some("")), annotation(None)),
    ] {
        let mut demo = Demo::with_node(Role::First, json!({}));
        demo.patch(kind, name, pause);
        assert_eq!(demo.writes(), ["patch-status RKE2Config node"]);
        assert_eq!(demo.conditions("node"), ["Paused=True/Paused"]);
        demo.patch(kind, name, resume);
        demo.settle();
        assert_eq!(demo.conditions("node")[2..], ["Paused=False/NotPaused", "Ready=True/Ready"]);
    }
}

#[test]
fn a_config_that_is_being_deleted_gets_no_data() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    demo.patch(CONFIG, "node", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    demo.delete(CONFIG, "node");
    assert_eq!(demo.writes(), ["patch-status RKE2Config node"]);
    demo.blocked("node", "Deleting");
}

#[test]
fn a_wait_keeps_upstreams_reasons_and_gives_its_cause_in_the_messages() {
    let mut demo = Demo::new();
    demo.worker("node", json!({}));
    demo.settle();
    assert_eq!(
        demo.conditions("node"),
        ["Blocked=True/WaitingForControlPlane", "Ready=Unknown/ReadyUnknown"]
    );
    assert_eq!(demo.status("node")["observedGeneration"], 1);

    for (provisioned, reason) in
        [(false, "WaitingForClusterInfrastructure"), (true, "WaitingForControlPlane")]
    {
        demo.set_provisioned(provisioned);
        demo.settle();
        let cause = demo.blocked("node", reason);
        assert_eq!(
            demo.conditions("node")[1..],
            ["DataSecretAvailable=False/NotAvailable", "Ready=False/NotReady"]
        );
        assert!(demo.status("node")["conditions"].as_array().unwrap().iter().all(|c| c["message"] == cause));
    }
}

#[test]
fn a_lost_status_is_rebuilt_from_the_owner_without_new_data() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    demo.pool("pool", json!({}));
    let spec = json!({"bootstrap": {"dataSecretName": "moved"}});
    demo.patch("Machine", "node", json!({"spec": spec}));
    demo.patch("MachinePool", "pool", json!({"spec": {"template": {"spec": spec}}}));
    assert_eq!(demo.writes(), ["patch-status RKE2Config node", "patch-status RKE2Config pool"]);
    for name in ["node", "pool"] {
        assert_eq!(demo.status(name)["dataSecretName"], "moved");
        assert_eq!(demo.conditions(name), READY);
    }
}

/// A first server as the Go controller leaves it, with these statuses for its conditions.
fn taken_over(data_available: &str) -> Demo {
    let condition = |type_, status, reason| {
        json!({"type": type_, "status": status, "reason": reason, "message": "", "observedGeneration": 1,
               "lastTransitionTime": "2020-01-01T00:00:00Z"})
    };
    let mut demo = Demo::with_node(Role::First, json!({}));
    let status = json!({
        "dataSecretName": "node", "initialization": {"dataSecretCreated": true}, "observedGeneration": 1,
        "conditions": [
            condition("CertificatesAvailable", "True", "Available"),
            condition("DataSecretAvailable", data_available, "Available"),
            condition("Ready", data_available, "Ready"),
        ],
    });
    demo.patch(CONFIG, "node", json!({"status": status}));
    demo.config_map("demo-lock", json!({"lock-information": r#"{"machineName":"node"}"#}));
    demo
}

#[test]
fn taking_over_a_finished_config_writes_nothing_whatever_its_cluster_does() {
    let mut demo = taken_over("True");
    assert_eq!(demo.writes(), [""; 0]);
    demo.mark_initialized();
    assert_eq!(demo.writes(), [""; 0]);
    demo.set_provisioned(false);
    assert_eq!(demo.writes(), [""; 0]);
    demo.patch("Cluster", "demo", json!({"spec": {"paused": true}}));
    assert_eq!(demo.writes(), [""; 0]);
}

#[test]
fn a_finished_config_that_was_marked_not_ready_recovers() {
    let mut demo = taken_over("False");
    assert_eq!(demo.writes(), ["patch-status RKE2Config node"]);
    assert_eq!(demo.conditions("node"), READY);
}

#[test]
fn a_secret_that_the_server_keeps_refusing_is_reported() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    for _ in 0..2 {
        demo.fail_write("create Secret demo-cca", Error::new(code::FORBIDDEN, "exceeded quota"));
        demo.pass("node");
    }
    assert!(demo.blocked("node", "WriteFailed").contains("exceeded quota"));
    assert_eq!(
        demo.conditions("node")[1..],
        ["CertificatesAvailable=False/InternalError", "Ready=False/NotReady"]
    );
    demo.pass("node");
    assert_eq!(demo.conditions("node"), READY);
}
