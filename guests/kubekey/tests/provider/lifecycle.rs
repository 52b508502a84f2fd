//! From an inventory to Nodes, and back.

use crate::site::*;

const PAUSED: &str = "cluster.x-k8s.io/paused";

#[test]
fn a_control_plane_and_a_worker_become_nodes_with_provider_ids() {
    let mut site = Site::pair().converged();
    for (index, name) in ["cp", "worker"].into_iter().enumerate() {
        let (host, kk_machine) = (format!("h{index}"), site.get("KKMachine", name));
        let provider_id = format!("kk:///demo/{host}");
        assert_eq!(site.machine(index).started_jobs(), PROVISIONING);
        assert_eq!(kk_machine["spec"]["providerID"], provider_id);
        assert_eq!(kk_machine["spec"]["instanceID"], host);
        assert_eq!(site.workload.get("Node", &host).unwrap()["spec"]["providerID"], provider_id);

        let status = &kk_machine["status"];
        assert_eq!(
            (&status["ready"], &status["initialization"]["provisioned"]),
            (&json!(true), &json!(true))
        );
        assert_eq!(
            status["addresses"],
            json!([{"type": "InternalIP", "address": format!("10.0.0.{index}")}])
        );
        let status = &site.get("KKInstance", &host)["status"];
        assert_eq!((text(&status["instanceState"]), text(&status["nodeRef"]["name"])), ("running", &*host));
        assert_eq!(status["nodeInfo"]["kubeletVersion"], VERSION);
        for type_ in
            ["Ready", "InstanceBootstrapped", "InstanceCRIReady", "InstanceProvisioned", "NodeHealthy"]
        {
            assert_eq!(site.condition("KKInstance", &host, type_), "True", "{type_}");
        }
    }
    assert!(
        site.passes.iter().flat_map(|pass| &pass.events).all(|event| event.reason == "SuccessfulSetNodeRef")
    );
    site.assert_quiet();
}

#[test]
fn k3s_needs_no_runtime_and_neither_does_a_host_that_has_one() {
    let mut k3s = Site::pair();
    k3s.set_spec("KKCluster", "demo", json!({"distribution": "k3s"}));
    let equipped = Site::pair();
    equipped.machine(0).facts.insert("containerd");
    for site in [k3s.converged(), equipped.converged()] {
        assert_eq!(site.machine(0).started_jobs(), ["prepare", "binaries", "cloud-config"]);
        site.assert_ready_says("KKMachine", "cp", &["True"]);
    }
}

#[test]
fn a_deleted_machine_has_its_host_cleaned_for_the_next() {
    let mut site = Site::pair().converged();
    site.add_machine("next", false);
    site.converge();
    site.assert_ready_says("KKMachine", "next", &["InstanceBootstrapFailed", "no free host"]);

    site.host.delete("KKMachine", "worker");
    site.run_until(|site| site.condition("KKInstance", "h1", "Ready").starts_with("Cleaning"));
    assert!(site.host.get("KKMachine", "worker").is_some());
    site.converge();
    assert_eq!(site.host.get("KKMachine", "worker"), None);
    assert_eq!(
        site.machine(1).started_jobs(),
        [&PROVISIONING[..], &["clean", "prepare", "binaries", "cloud-config"]].concat()
    );
    site.assert_ready_says("KKMachine", "next", &["True"]);
}

#[test]
fn hosts_are_cleaned_even_if_everything_is_deleted_at_once() {
    let mut site = Site::pair().converged();
    for (kind, name) in [("Cluster", "demo"), ("KKCluster", "demo"), ("Machine", "cp"), ("KKMachine", "cp")] {
        site.host.delete(kind, name);
    }
    site.converge();
    site.assert_ready_says("KKCluster", "demo", &["h1 still needs the login"]);
    site.host.delete("KKMachine", "worker");
    site.converge();
    assert!(KINDS.iter().all(|kind| site.host.list(kind).is_empty()));
    assert!((0..2).all(|index| site.machine(index).started_jobs().ends_with(&["clean"])));
    assert!(site.machine(0).jobs.is_empty(), "the claim's folder is gone");
}

#[test]
fn a_pause_stops_provisioning_and_deletion_until_it_ends() {
    let mut site = Site::pair();
    site.run_until(|site| (0..2).all(|index| site.machine(index).started_jobs() == ["prepare"]));
    site.set_spec("Cluster", "demo", json!({"paused": true}));
    site.host.delete("KKMachine", "worker");
    site.converge();
    assert_eq!(site.machine(0).started_jobs(), ["prepare"]);
    assert_eq!(site.condition("KKMachine", "worker", "Paused"), "True");

    site.annotate("KKInstance", "h0", PAUSED, "");
    site.set_spec("Cluster", "demo", json!({"paused": false}));
    site.converge();
    assert_eq!((site.machine(0).started.len(), site.host.get("KKMachine", "worker")), (1, None));
    site.annotate("KKInstance", "h0", PAUSED, Value::Null);
    assert_eq!(site.converged().machine(0).started_jobs(), PROVISIONING);
}

#[test]
fn a_nodes_health_is_followed_with_no_timer() {
    let mut site = Site::pair().converged();
    let mut health_after = |conditions: Value| {
        match conditions {
            Value::Null => site.workload.delete("Node", "h0"),
            _ => site.workload.patch("Node", "h0", json!({"status": {"conditions": conditions}})),
        }
        site.host.settle();
        site.condition("KKInstance", "h0", "NodeHealthy")
    };
    let pressure = json!([{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]);
    assert_eq!(health_after(pressure), "NodeConditionsFailed: DiskPressure is True");
    assert!(health_after(json!([{"type": "Ready", "status": "Unknown"}])).contains("does not report"));
    assert_eq!(health_after(json!([{"type": "Ready", "status": "True"}])), "True");
    assert!(health_after(Value::Null).starts_with("NodeNotFound"));
}

#[test]
fn a_workload_cluster_that_is_away_delays_readiness_and_never_takes_it_back() {
    let mut site = Site::pair();
    site.workload.set_reachable(false);
    site.converge();
    site.assert_ready_says("KKMachine", "cp", &["WaitingForNode"]);
    for is_reachable in [true, false] {
        site.workload.set_reachable(is_reachable);
        site.converge();
        assert_eq!(site.get("KKMachine", "cp")["status"]["ready"], true);
    }
}

#[test]
fn a_kkcluster_wakes_its_kkmachines_and_kkinstances_and_no_others() {
    let mut site = Site::pair();
    site.add_cluster("other", []);
    site.converge();
    let awake = |site: &Site| [site.host.is_awake("KKMachine", "cp"), site.host.is_awake("KKInstance", "h0")];
    site.set_spec("KKCluster", "other", json!({"component": {"zone": "cn"}}));
    assert_eq!(awake(&site), [false, false]);
    site.set_spec("KKCluster", "demo", json!({"component": {"zone": "cn"}}));
    assert_eq!(awake(&site), [true, true]);
}

#[test]
fn a_kkmachine_wakes_the_kkinstance_of_its_instance_id_even_without_an_owner_reference() {
    let mut site = Site::pair().converged();
    site.host.patch("KKInstance", "h1", json!({"metadata": {"ownerReferences": null}}));
    site.converge();
    site.assert_ready_says("KKInstance", "h1", &["True"]);
    for (kk_machine, expected) in [("cp", [true, false]), ("worker", [false, true])] {
        site.annotate("KKMachine", kk_machine, "note", "changed");
        assert_eq!(["h0", "h1"].map(|name| site.host.is_awake("KKInstance", name)), expected);
        site.converge();
    }
}

#[test]
fn an_unknown_state_fails_the_machine() {
    let mut site = Site::pair().converged();
    site.host.patch("KKInstance", "h0", json!({"status": {"instanceState": "melted"}}));
    site.host.reconcile("KKMachine", "cp");
    let status = &site.get("KKMachine", "cp")["status"];
    assert_eq!((&status["failureReason"], &status["ready"]), (&json!("UpdateError"), &json!(false)));
}
