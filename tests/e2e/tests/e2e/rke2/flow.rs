//! A cluster's way from nothing to workers, under the Cluster API core.
//!
//! That is the stand-in, unless `CAPSTAN_CORE_MANAGER` and `CAPSTAN_CORE_CRDS` name the real one.
//! The test plays the control plane and infrastructure providers.

use capstan_testbed::Core;
use capstan_testbed::fixtures::{CLUSTER_LABEL, CORE};

use super::*;
use crate::operations::account::DeployedAccount;

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1beta2";

/// Creates a config with no owner. Making one is the core's job.
async fn request(cluster: &Cluster, name: &str, owner_for: fn(&Cluster, &Value) -> Value) -> Node {
    let api = cluster.api;
    api.create(fixtures::config(&cluster.object, INFRASTRUCTURE, "ExampleMachine", name, json!({}))).await;
    let config = api.create(cluster.config(name, json!({}))).await;
    Node { api, owner: api.create(owner_for(cluster, &config)).await, config }
}

/// The data that the core has handed to this Machine or MachinePool.
async fn handed_over(api: &Api, owner: &Value) -> Data {
    let secret = eventually(format!("the core to give {} its data", name(owner)), async || {
        let owner = api.refresh(owner).await;
        let spec = owner.pointer("/spec/template/spec").unwrap_or(&owner["spec"]);
        spec["bootstrap"]["dataSecretName"].as_str().map(String::from)
    });
    Data::read(api, fixtures::namespace(owner), &secret.await).await
}

/// Has a MachineSet make a Machine from an RKE2ConfigTemplate.
async fn machine_from_template(cluster: &Cluster) -> Value {
    let (api, object) = (cluster.api, &cluster.object);
    let spec = json!({"template": {"spec": {"preRKE2Commands": ["echo from the template"]}}});
    let template = api.create(fixtures::config(object, BOOTSTRAP, "RKE2ConfigTemplate", "set", spec)).await;
    let spec = json!({"template": {"spec": {}}});
    api.create(fixtures::config(object, INFRASTRUCTURE, "ExampleMachineTemplate", "set", spec)).await;

    let mut machine = cluster.worker_machine(&template)["spec"].take();
    machine["infrastructureRef"]["kind"] = "ExampleMachineTemplate".into();
    let labels = json!({CLUSTER_LABEL: name(object), "set": "yes"});
    let spec = json!({
        "clusterName": name(object), "replicas": 1, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": machine},
    });
    let mut set = fixtures::config(object, CORE, "MachineSet", "set", spec);
    set["metadata"]["annotations"] = json!({"machineset.cluster.x-k8s.io/skip-preflight-checks": "All"});
    api.create(set).await;
    eventually("the MachineSet's Machine", async || {
        let machines = api.list(CORE, "Machine", fixtures::namespace(object)).await;
        machines.into_iter().find(|machine| machine["metadata"]["labels"]["set"] == "yes")
    })
    .await
}

#[tokio::test]
async fn the_core_hands_init_data_to_one_server_and_join_data_to_every_other_node() {
    let account = DeployedAccount::direct().await;
    let site = Site::start_with(|host, namespace| account.runs(host.namespace(namespace))).await;
    let api = site.api;
    for kind in ["ExampleMachine", "ExampleMachineTemplate"] {
        api.install_crd(provider_crd(INFRASTRUCTURE, kind)).await;
    }
    let cluster = site.cluster("demo").await;
    let core = Core::start(ControlPlane::shared().await, &site.namespace).await;

    let first = request(&cluster, "first", Cluster::server_machine).await;
    let init = handed_over(api, &first.owner).await;
    assert!(init.setting("server").is_null() && init.runs("start rke2-server"));

    let second = request(&cluster, "second", Cluster::server_machine).await;
    let worker = request(&cluster, "worker", Cluster::worker_machine).await;
    let pool = request(&cluster, "pool", Cluster::pool).await;
    let cause = second.blocked("WaitingForInitLock").await;
    worker.blocked("WaitingForControlPlane").await;
    pool.blocked("WaitingForControlPlane").await;

    // What only the real core does: mirroring conditions, following the control plane, and cloning.
    let mut joiners = vec![(second.owner, "server"), (worker.owner, "agent"), (pool.owner, "agent")];
    if core.is_real() {
        eventually("the Machine to show the cause", async || {
            let machine = api.refresh(&joiners[0].0).await;
            condition(&machine, "BootstrapConfigReady").is_some_and(|ready| ready["message"] == cause)
        })
        .await;
        joiners.push((machine_from_template(&cluster).await, "agent"));
        api.patch_status(
            &cluster.control_plane,
            json!({"initialization": {"controlPlaneInitialized": true}}),
        )
        .await;
    } else {
        cluster.mark_initialized().await;
    }
    cluster.set_server("192.0.2.10").await;

    for (owner, unit) in &joiners {
        let data = handed_over(api, owner).await;
        assert!(data.runs(&format!("start rke2-{unit}")));
        assert_eq!(data.setting("server"), "https://192.0.2.10:9345");
        assert_eq!(data.setting("token"), init.setting("token"));
        assert_eq!(data.runs("from the template"), name(owner).starts_with("set-"));
    }
    assert_eq!(site.get("ConfigMap", "demo-lock").await, None);
    account.assert_had_every_right(&site.namespace);
}
