//! Status for both contracts, waits, and wake-ups.

use serde_json::{Value, json};

use crate::stage::*;
use crate::world::Spec;

fn split(stage: &Stage) -> (Value, Vec<String>) {
    let mut status = stage.tcp()["status"].take();
    let conditions = status.as_object_mut().unwrap().remove("conditions").unwrap();
    let summary = |it: &Value| format!("{}={}", it["type"].as_str().unwrap(), it["status"].as_str().unwrap());
    let mut conditions: Vec<_> = conditions.as_array().unwrap().iter().map(summary).collect();
    conditions[1..].sort();
    (status, conditions)
}

#[test]
fn under_upstream_s_crd_the_status_is_upstream_s() {
    let mut stage = Stage::empty(Spec::of(3));
    stage.host().install_crd(upstream_crd());
    stage.step();
    stage.step();
    assert!(stage.cause("MachinesBootstrapped").starts_with("WaitingForMachines"));
    assert!(stage.cause("Ready").starts_with("WaitingForTalosBoot"));
    stage.until(|stage| stage.names().len() == 2);
    stage.step();
    assert_eq!(stage.cause("Ready"), "ScalingUp: scaling up to 3 replicas, from 2");
    assert!(stage.cause("MachinesReady").starts_with("NotReady @ Machine/demo-cp-"));
    stage.converge();

    let (status, conditions) = split(&stage);
    let expected = json!({
        "selector": "cluster.x-k8s.io/cluster-name=demo,cluster.x-k8s.io/control-plane=",
        "replicas": 3, "readyReplicas": 3, "unavailableReplicas": 0, "version": "v1.34.0",
        "ready": true, "initialized": true, "bootstrapped": true,
        "observedGeneration": stage.tcp()["metadata"]["generation"],
    });
    assert_eq!(status, expected);
    let expected = "Ready Available ControlPlaneComponentsHealthy Converged EtcdClusterHealthyCondition \
                    MachinesBootstrapped MachinesCreated MachinesReady Resized";
    assert_eq!(conditions, expected.split(' ').map(|type_| format!("{type_}=True")).collect::<Vec<_>>());
    assert_eq!(stage.cause("Ready"), "-: -");
    assert!(stage.management.passes.iter().all(|pass| pass.events.is_empty()));

    stage.fleet().nodes.iter_mut().for_each(|node| node.is_up = false);
    stage.pass(None);
    let (status, conditions) = split(&stage);
    assert_eq!((&status["ready"], &status["initialized"]), (&json!(false), &json!(true)));
    assert!(conditions.contains(&"Available=True".into()));
}

#[test]
fn machines_that_are_missing_count_as_unavailable() {
    let counts = |stage: &Stage| {
        ["replicas", "readyReplicas", "unavailableReplicas"].map(|it| stage.tcp()["status"][it].clone())
    };
    let mut stage = Stage::running(Spec::of(1));
    stage.host().install_crd(upstream_crd());
    stage.change(|spec| spec.replicas = 3);
    stage.step();
    assert_eq!(counts(&stage), [1, 1, 2]);

    stage.host().delete(KIND, NAME);
    stage.host().reconcile(KIND, NAME);
    assert_eq!(counts(&stage)[2], 3);
}

#[test]
fn under_its_own_crd_the_status_has_the_v1beta2_contract_s_fields_too() {
    let mut stage = Stage::running(Spec::of(3));
    stage.change(|spec| spec.revision = 10);
    stage.until(|stage| stage.names().len() == 4);
    stage.step();
    let (status, conditions) = split(&stage);
    assert_eq!(status["initialization"], json!({"controlPlaneInitialized": true}));
    assert_eq!(
        status["versions"],
        json!([{"version": "v1.34.0", "replicas": 3}, {"version": "v1.34.10", "replicas": 1}])
    );
    assert_eq!(["replicas", "availableReplicas", "upToDateReplicas"].map(|it| status[it].clone()), [4, 3, 1]);
    for expected in ["RollingOut=True", "ScalingUp=False", "Paused=False", "MachinesSpecUpToDate=False"] {
        assert!(conditions.contains(&expected.into()), "{conditions:?}");
    }
    stage.converge();
    assert!(split(&stage).1.contains(&"MachinesSpecUpToDate=True".into()));
}

#[test]
fn only_the_nodes_of_its_machines_count_as_ready_and_a_change_to_one_wakes_it() {
    let mut stage = Stage::running(Spec::of(3));
    let workload = stage.host().workload(KUBECONFIG);
    workload.put(node("left-over", true));
    stage.step();
    workload.put(node("old-1", false));
    assert!(stage.host().is_awake(KIND, NAME));
    stage.step();
    assert_eq!(stage.tcp()["status"]["readyReplicas"], 2);
}

#[test]
fn each_wait_for_the_cluster_ends_when_the_cluster_changes() {
    for (change, type_, cause) in [
        (json!({"spec": {"paused": true}}), "Paused", "Paused"),
        (json!({"status": {"initialization": null}}), "Converged", "has no infrastructure"),
        (json!({"spec": {"controlPlaneEndpoint": {"port": 0}}}), "Converged", "has no endpoint"),
    ] {
        let mut stage = Stage::empty(Spec::of(1));
        stage.host().patch("Cluster", "demo", change);
        let passes = stage.host().settle();
        assert!(passes.iter().flat_map(|pass| &pass.writes).all(|write| write.starts_with("patch-status")));
        assert!(stage.cause(type_).contains(cause), "{}", stage.cause(type_));

        stage.host().put(cluster());
        stage.host().settle();
        assert_eq!(stage.host().list("Machine").len(), 1);
    }
}

#[test]
fn a_paused_control_plane_is_not_even_deleted() {
    let mut stage = Stage::running(Spec::of(1));
    stage.host().patch(KIND, NAME, json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}));
    stage.host().delete(KIND, NAME);
    stage.step();
    assert_eq!(stage.writes(""), ["patch-status TalosControlPlane demo-cp"]);
}
