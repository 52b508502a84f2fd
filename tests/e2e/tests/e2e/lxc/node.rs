//! The Node patch, against a second API server.

use super::mock::address_of;
use super::*;

#[tokio::test]
async fn a_node_gets_its_provider_id_and_addresses_and_loses_the_taint() {
    let (daemon, workload) = (MockDaemon::start().await, ControlPlane::start().await);
    let site = Site::with(daemon.identity(), json!({}), |host| host).await;
    site.lxc_cluster(json!({"external": {}})).await;
    let machine = site.plain_machine("w").await;
    site.expect(&machine, "WaitingForWorkloadCluster").await;

    let kubeconfig = std::fs::read_to_string(workload.kubeconfig()).unwrap();
    site.api.create(fixtures::secret(&site.namespace, "demo-kubeconfig", json!({"value": kubeconfig}))).await;
    assert!(site.expect(&machine, "WaitingForNode").await["spec"]["providerID"].is_null());

    let uninitialized = json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"});
    let (own, hostname) =
        (json!({"key": "own", "effect": "NoSchedule"}), json!({"type": "Hostname", "address": "w"}));
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "w"},
        "spec": {"taints": [own, uninitialized]}, "status": {"addresses": [hostname]},
    });
    // In one request, as a kubelet registers.
    let node = workload.api().request(http::Method::POST, "/api/v1/nodes", Some(&node)).await.unwrap();
    assert_eq!(site.expect(&machine, "True").await["spec"]["providerID"], "lxc:///w");

    let node = workload.api().refresh(&node).await;
    let taints = node["spec"]["taints"].as_array().unwrap();
    assert!(taints.contains(&own) && !taints.contains(&uninitialized), "{taints:?}");
    assert_eq!(node["spec"]["providerID"], "lxc:///w");
    assert_eq!(
        node["status"]["addresses"],
        json!([hostname, {"type": "InternalIP", "address": address_of("w")}])
    );
}
