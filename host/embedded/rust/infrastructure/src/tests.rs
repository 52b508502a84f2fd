//! What Cluster API expects of an infrastructure provider.

use capstan_capi::{CLUSTER_NAME_LABEL, MANAGED_BY_ANNOTATION, PAUSED, PAUSED_ANNOTATION, READY};
use capstan_sdk::Resource;
use capstan_sdk::testing::TestHost;
use serde_json::{Value, json};

use crate::api::{InfraCluster, InfraMachine};

const CORE: &str = "cluster.x-k8s.io/v1beta2";

fn host() -> TestHost {
    let mut host = TestHost::new(crate::plugin());
    host.put(json!({
        "apiVersion": CORE, "kind": "Cluster", "metadata": {"name": "demo"},
        "status": {"initialization": {"infrastructureProvisioned": true}},
    }));
    host.put(json!({
        "apiVersion": CORE, "kind": "Machine", "metadata": {"name": "m"},
        "spec": {"clusterName": "demo", "bootstrap": {"dataSecretName": "m"}},
    }));
    let endpoint = json!({"controlPlaneEndpoint": {"host": "api.demo.example", "port": 6443}});
    host.put(owned::<InfraCluster>("Cluster", "demo", endpoint));
    host.put(owned::<InfraMachine>("Machine", "m", json!({"image": "debian-12"})));
    host
}

fn owned<T: Resource>(owner: &str, name: &str, spec: Value) -> Value {
    let owners = json!([{"apiVersion": CORE, "kind": owner, "name": name}]);
    let metadata = json!({"name": name, "labels": {CLUSTER_NAME_LABEL: "demo"}, "ownerReferences": owners});
    json!({"apiVersion": T::API_VERSION, "kind": T::KIND, "metadata": metadata, "spec": spec})
}

fn settled(host: &mut TestHost) -> (InfraCluster, InfraMachine) {
    host.settle();
    (host.get_as("demo").unwrap(), host.get_as("m").unwrap())
}

/// With a real cloud, keep these in the handler that you give to `host.on_http`.
fn instances(host: &TestHost) -> Vec<Value> {
    host.list("ConfigMap")
}

#[test]
fn the_crds_carry_the_labels_that_cluster_api_and_clusterctl_look_for() {
    let manifest = crate::plugin().manifest();
    assert_eq!(manifest["crds"].as_array().unwrap().len(), 3);
    for crd in manifest["crds"].as_array().unwrap() {
        assert_eq!(crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"], "v1alpha1");
        assert_eq!(crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"], "");
    }
}

#[test]
fn a_machine_is_provisioned_once_it_has_boot_data() {
    let mut host = host();
    let with_data = host.get("Machine", "m").unwrap();
    host.patch("Machine", "m", json!({"spec": {"bootstrap": null}}));
    assert!(settled(&mut host).0.status.initialization.provisioned);
    assert!(instances(&host).is_empty());

    host.put(with_data);
    let (_, InfraMachine { spec, status, .. }) = settled(&mut host);
    assert!(status.initialization.provisioned && status.conditions.is_true(READY));
    assert!(spec.provider_id.is_some() && !status.addresses.is_empty());
}

#[test]
fn a_paused_cluster_is_left_alone_until_it_is_resumed() {
    let mut host = host();
    host.patch("Cluster", "demo", json!({"spec": {"paused": true}}));
    let (cluster, machine) = settled(&mut host);
    assert!(cluster.status.conditions.is_true(PAUSED) && machine.status.conditions.is_true(PAUSED));
    assert!(!cluster.status.initialization.provisioned && instances(&host).is_empty());

    host.patch("Cluster", "demo", json!({"spec": {"paused": false}}));
    let (cluster, machine) = settled(&mut host);
    assert!(cluster.status.initialization.provisioned && machine.status.initialization.provisioned);
}

#[test]
fn a_cluster_that_another_manages_is_left_alone() {
    let mut host = host();
    host.patch(InfraCluster::KIND, "demo", json!({"metadata": {"annotations": {MANAGED_BY_ANNOTATION: ""}}}));
    assert!(host.reconcile(InfraCluster::KIND, "demo").writes.is_empty());
}

#[test]
fn deletion_destroys_the_instance_even_if_the_owners_are_gone() {
    let mut host = host();
    host.settle();
    assert_eq!(instances(&host).len(), 1);
    for (kind, name) in [("Cluster", "demo"), ("Machine", "m"), (InfraMachine::KIND, "m")] {
        host.delete(kind, name);
    }
    host.settle();
    assert!(instances(&host).is_empty() && host.list(InfraMachine::KIND).is_empty());
}

#[test]
fn a_paused_machine_keeps_its_instance_when_it_is_deleted() {
    let mut host = host();
    host.settle();
    host.patch(InfraMachine::KIND, "m", json!({"metadata": {"annotations": {PAUSED_ANNOTATION: ""}}}));
    host.delete(InfraMachine::KIND, "m");
    host.settle();
    assert_eq!(instances(&host).len(), 1);
}

#[test]
fn a_lost_status_comes_back_and_the_instance_stays() {
    let mut host = host();
    host.settle();
    let before = instances(&host);
    for (kind, name) in [("Cluster", "demo"), (InfraCluster::KIND, "demo"), (InfraMachine::KIND, "m")] {
        host.patch(kind, name, json!({"status": null}));
    }
    let (cluster, machine) = settled(&mut host);
    assert!(cluster.status.initialization.provisioned && machine.status.initialization.provisioned);
    assert_eq!(instances(&host), before);
}

#[test]
fn an_instance_that_vanished_is_reported_and_not_made_again() {
    let mut host = host();
    host.settle();
    host.delete("ConfigMap", "m-instance");
    assert!(!settled(&mut host).1.status.conditions.is_true(READY));
    assert!(instances(&host).is_empty());
}

#[test]
fn a_crash_after_any_step_leaves_no_instance_behind() {
    for steps in 1..=5 {
        let mut host = host();
        for _ in 0..steps {
            host.reconcile_and_crash(InfraMachine::KIND, "m", 1);
        }
        host.delete(InfraMachine::KIND, "m");
        host.settle();
        assert!(instances(&host).is_empty() && host.list(InfraMachine::KIND).is_empty(), "{steps}");
    }
}
