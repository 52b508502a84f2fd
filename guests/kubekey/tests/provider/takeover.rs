//! From upstream's controller to the plugin, and back.

use crate::site::*;
use crate::stand_in::node;

const LABEL: &str = "kkcluster.infrastructure.cluster.x-k8s.io/cluster-name";
const PHASES: [&str; 5] = [
    "InstanceBootstrapped",
    "InstanceRepositoryReady",
    "InstanceBinariesReady",
    "InstanceCRIReady",
    "InstanceProvisioned",
];

fn all_true<'a>(types: impl IntoIterator<Item = &'a str>) -> Value {
    let met = |type_| json!({"type": type_, "status": "True", "lastTransitionTime": "2024-01-01T00:00:00Z"});
    types.into_iter().map(met).collect()
}

/// The objects of [`Site::pair`] as upstream leaves them, under CRDs of the v1beta1 contract alone.
pub fn upstreams() -> Site {
    let mut site = Site::pair();
    for mut crd in capstan_kubekey::plugin().manifest()["crds"].as_array().unwrap().clone() {
        crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta1": "v1beta1"});
        site.host.install_crd(crd);
    }
    let finalized = |kind: &str| json!({"finalizers": [format!("{kind}.infrastructure.cluster.x-k8s.io")], "labels": {LABEL: "demo"}});
    let kk_cluster = json!({
        "metadata": finalized("kkcluster"),
        "spec": {"controlPlaneEndpoint": {"host": "10.0.1.1", "port": 6443}},
        "status": {"ready": true, "conditions": all_true(["Ready", "ExternalLoadBalancerReady"])},
    });
    site.host.patch("KKCluster", "demo", kk_cluster);

    for (index, name) in ["cp", "worker"].into_iter().enumerate() {
        let (host, address) = (format!("h{index}"), format!("10.0.0.{index}"));
        let provider_id = format!("kk:///demo/{host}");
        site.machine(index).facts.extend(["containerd", "kubeadm-node", "success"]);
        site.workload.put(node(&host));
        site.workload.patch("Node", &host, json!({"spec": {"providerID": provider_id}}));
        site.set_spec("Machine", name, json!({"providerID": provider_id}));
        let kk_machine = json!({
            "metadata": finalized("kkmachine"),
            "spec": {"providerID": provider_id, "instanceID": host},
            "status": {
                "ready": true,
                "instanceState": "running",
                "addresses": [{"type": "InternalIP", "address": address}],
                "conditions": all_true(["Ready", "InstanceReady"]),
            },
        });
        site.host.patch("KKMachine", name, kk_machine);

        let auth = json!({"user": "root", "port": 22, "password": PASSWORD});
        let spec = json!({"name": host, "address": address, "internalAddress": address, "auth": auth});
        site.host.put(object(API, "KKInstance", &host, Some((API, "KKMachine", name)), spec));
        let status = json!({
            "instanceState": "running",
            "nodeRef": {"apiVersion": "v1", "kind": "Node", "name": host, "uid": "1"},
            "nodeInfo": {"kubeletVersion": VERSION},
            "conditions": all_true(["Ready", "NodeHealthy"].into_iter().chain(PHASES)),
        });
        site.host.patch("KKInstance", &host, json!({"metadata": finalized("kkinstance"), "status": status}));
    }
    site.host.patch(
        "KKInstance",
        "h0",
        json!({"metadata": {"labels": {"cluster.x-k8s.io/control-plane": ""}}}),
    );
    site
}

#[test]
fn converged_objects_get_no_write_and_their_hosts_no_call() {
    upstreams().assert_quiet();
}

#[test]
fn upstreams_hosts_are_not_provisioned_again_after_a_move_and_are_cleaned_when_deleted() {
    let mut site = upstreams();
    site.drop_status();
    site.converge();
    site.assert_ready_says("KKMachine", "cp", &["True"]);
    assert!(site.passes.iter().all(|pass| pass.calls.is_empty()));
    assert!(site.get("KKMachine", "cp")["status"]["initialization"].is_null());

    site.host.delete("KKMachine", "cp");
    assert_eq!(site.converged().machine(0).started_jobs(), ["clean"]);
}

#[test]
fn work_that_upstream_did_not_save_is_judged_by_what_the_host_shows() {
    for (facts, jobs, says) in [
        (&[][..], &PROVISIONING[..], "True"),
        (&["kubeadm-node", "success"], &[], "True"),
        (&["kubeadm-node"], &[], "HostInUse"),
    ] {
        let mut site = upstreams();
        site.drop_status();
        site.set_spec("Machine", "cp", json!({"providerID": null}));
        site.workload.delete("Node", "h0");
        site.machine(0).facts = facts.iter().copied().collect();
        site.run_for(100);
        assert_eq!(site.machine(0).started_jobs(), jobs);
        site.assert_ready_says("KKInstance", "h0", &[says]);
    }
}

#[test]
fn a_host_that_the_plugin_started_and_upstream_finished_is_no_strangers_even_after_a_move() {
    let mut site = upstreams();
    site.annotate("KKInstance", "h0", annotation::PROGRESS, "started");
    site.converge();
    site.drop_status();
    site.host.delete("KKInstance", "h0");
    assert_eq!(site.converged().machine(0).started_jobs(), ["clean"]);
}

#[test]
fn a_phase_that_upstream_saved_is_not_run_again() {
    let mut site = upstreams();
    site.drop_status();
    site.set_spec("Machine", "cp", json!({"providerID": null}));
    site.machine(0).facts.clear();
    site.host.patch(
        "KKInstance",
        "h0",
        json!({"status": {"conditions": all_true(PHASES[..3].iter().copied())}}),
    );
    assert_eq!(site.converged().machine(0).started_jobs(), ["runtime", "cloud-config"]);
}

#[test]
fn a_release_finishes_what_is_under_way_starts_nothing_and_leaves_upstream_a_login() {
    let mut site = Site::new(2);
    site.add_machine("cp", true);
    site.run_until(|site| site.machine(0).started_jobs() == ["prepare"]);
    site.host.set_releasing(true);
    site.add_machine("worker", false);
    site.converge();
    site.annotate("KKCluster", "demo", annotation::UPGRADE, "v1.34.0");
    site.converge();
    assert_eq!(site.machine(0).started_jobs(), PROVISIONING);
    site.assert_ready_says("KKMachine", "cp", &["True"]);
    site.assert_ready_says("KKMachine", "worker", &["Releasing"]);
    site.assert_quiet();

    let instance = site.get("KKInstance", "h0");
    let secret: capstan_sdk::Secret = site.host.get_as(text(&instance["spec"]["auth"]["secret"])).unwrap();
    assert_eq!(secret.text("password"), Ok(Some(PASSWORD)));
    assert!(!instance.to_string().contains(PASSWORD));
    for kind in KINDS {
        let upstreams = json!([format!("{}.infrastructure.cluster.x-k8s.io", kind.to_lowercase())]);
        assert!(site.host.list(kind).iter().all(|object| object["metadata"]["finalizers"] == upstreams));
    }
    assert!(site.host.list("Machine").iter().all(|it| it["metadata"]["annotations"].is_null()));

    site.host.delete("KKMachine", "cp");
    assert_eq!(site.converged().host.get("KKMachine", "cp"), None);
}
