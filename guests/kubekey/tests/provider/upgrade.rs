//! Upgrades in place.

use capstan_sdk::{Error, code};

use crate::crashes::disturb_everywhere;
use crate::site::*;
use crate::takeover::upstreams;

const NEXT: &str = "v1.34.1";
const KUBEADM: &str = "kubeadm-v1.34.1";
pub const RESTART: &str = "restart-v1.34.1";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1beta2";

/// Control planes come first in the inventory. Each Node has a Pod named as it is.
pub fn fleet(control_planes: usize, workers: usize) -> Site {
    let mut site = Site::new(control_planes + workers);
    for index in 0..control_planes + workers {
        site.add_machine(&format!("m{index}"), index < control_planes);
        put_pod(&site, &format!("h{index}"), index, json!({}));
    }
    site.converged()
}

pub fn put_pod(site: &Site, name: &str, host: usize, mut metadata: Value) {
    (metadata["name"], metadata["namespace"]) = (name.into(), "apps".into());
    let spec = json!({"nodeName": format!("h{host}")});
    site.workload.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
}

pub fn ask(site: &mut Site) {
    site.annotate("KKCluster", "demo", annotation::UPGRADE, "1.34.1");
}

pub fn is_asked(site: &Site) -> bool {
    !site.get("KKCluster", "demo")["metadata"]["annotations"][annotation::UPGRADE].is_null()
}

pub fn is_paused(site: &Site) -> bool {
    site.get("Cluster", "demo")["spec"]["paused"] == true
}

pub fn cordoned(site: &Site) -> Vec<String> {
    let nodes = site.workload.list("Node");
    nodes.iter().filter(|node| node["spec"]["unschedulable"] == true).map(|node| name(node).into()).collect()
}

pub fn upgrade_jobs(site: &Site, index: usize) -> Vec<String> {
    site.machine(index).started_jobs().into_iter().filter(|job| job.contains("-v1")).map(Into::into).collect()
}

#[track_caller]
pub fn assert_upgraded(site: &Site) {
    assert!(!is_asked(site) && site.host.list("ConfigMap").is_empty());
    assert!(site.get("Cluster", "demo")["metadata"]["annotations"][annotation::RESUME].is_null());
    assert!(site.host.list("Machine").iter().all(|machine| machine["spec"]["version"] == NEXT));
    for instance in site.host.list("KKInstance") {
        assert_eq!(instance["status"]["nodeInfo"]["kubeletVersion"], NEXT);
        assert_eq!(instance["status"]["instanceState"], "running");
        assert!(instance["metadata"]["annotations"][annotation::UPGRADE].is_null());
        assert_eq!(
            site.condition("KKInstance", name(&instance), "KKInstanceInPlaceUpgradeBinaries"),
            "absent"
        );
    }
}

#[test]
fn one_control_plane_goes_first_and_one_node_is_drained_at_a_time_in_any_order_of_passes() {
    for seed in 0..3 {
        let (mut site, mut random) = (fleet(3, 2), fastrand::Rng::with_seed(seed));
        ask(&mut site);
        let mut order: Vec<(usize, String)> = Vec::new();
        for _ in 0..2000 {
            if !is_asked(&site) {
                break;
            }
            site.step(|count| random.usize(..count));
            assert!(cordoned(&site).len() <= 1);
            for started in
                (0..5).flat_map(|host| upgrade_jobs(&site, host).into_iter().map(move |job| (host, job)))
            {
                if !order.contains(&started) {
                    assert!(is_paused(&site));
                    if started.1 == RESTART {
                        assert_eq!(cordoned(&site), [format!("h{}", started.0)]);
                        assert_eq!(site.workload.get("Pod", &format!("apps/h{}", started.0)), None);
                    }
                    order.push(started);
                }
            }
        }
        site.converge();
        assert_upgraded(&site);
        assert!(!is_paused(&site) && cordoned(&site).is_empty());

        let steps: Vec<_> = order.iter().map(|(host, job)| (*host < 3, job.as_str())).collect();
        let worker = [(false, KUBEADM), (false, RESTART)];
        assert_eq!(steps, [&[(true, KUBEADM); 3][..], &[(true, RESTART); 3], &worker, &worker].concat());
        let applies =
            (0..5).filter(|host| site.machine(*host).script(KUBEADM).contains("upgrade apply v1.34.1"));
        assert_eq!(applies.collect::<Vec<_>>(), [order[0].0]);
        site.assert_quiet();
    }
}

#[test]
fn it_works_with_no_workers_and_leaves_a_users_pause_and_cordon_alone() {
    let mut site = fleet(1, 0);
    site.set_spec("Cluster", "demo", json!({"paused": true}));
    site.workload.patch("Node", "h0", json!({"spec": {"unschedulable": true}}));
    ask(&mut site);
    site.converge();
    assert_upgraded(&site);
    assert!(is_paused(&site));
    assert_eq!(cordoned(&site), ["h0"]);
}

#[test]
fn a_crash_or_failed_write_at_any_point_of_an_upgrade_changes_nothing() {
    disturb_everywhere(upstreams, |site| {
        ask(site);
        site.converge();
        assert_upgraded(site);
        assert!(!is_paused(site) && cordoned(site).is_empty());
    });
}

#[test]
fn a_cluster_that_cannot_be_resumed_is_reported_until_it_can() {
    let mut site = fleet(1, 0);
    ask(&mut site);
    site.run_until(is_paused);
    for _ in 0..4 {
        site.host.fail_write("patch Cluster demo", Error::new(code::UNAVAILABLE, "the server is away"));
    }
    let said = |site: &Site| site.condition("KKCluster", "demo", "CallKKInstanceInPlaceUpgrade");
    site.run_until(|site| said(site).contains("the server is away"));
    site.run_until(|site| said(site) == "True");
    assert!(!is_paused(&site));
    site.converge();
    assert_upgraded(&site);
    assert_eq!(said(&site), "True");
}

#[test]
fn the_machines_owners_get_the_version_before_the_cluster_goes_on() {
    let mut site = fleet(1, 1);
    site.host.install_crd(json!({
        "metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1beta2"}},
        "spec": {
            "group": "controlplane.cluster.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "KubeadmControlPlane", "plural": "kubeadmcontrolplanes"},
            "versions": [{"name": "v1beta2", "served": true, "storage": true}],
        },
    }));
    let template = json!({"template": {"spec": {"version": VERSION}}});
    site.host.put(object(CONTROL_PLANE, "KubeadmControlPlane", "cp", None, json!({"version": VERSION})));
    site.host.put(object(CORE, "MachineDeployment", "md", None, template.clone()));
    for set in ["current", "empty"] {
        site.host.put(object(
            CORE,
            "MachineSet",
            set,
            Some((CORE, "MachineDeployment", "md")),
            template.clone(),
        ));
    }
    for (machine, api_version, kind, name) in
        [("m0", CONTROL_PLANE, "KubeadmControlPlane", "cp"), ("m1", CORE, "MachineSet", "current")]
    {
        let owner = json!([{"apiVersion": api_version, "kind": kind, "name": name}]);
        site.host.patch("Machine", machine, json!({"metadata": {"ownerReferences": owner}}));
    }
    ask(&mut site);
    site.run_until(is_paused);
    site.run_until(|site| !is_paused(site));
    assert_eq!(site.get("KubeadmControlPlane", "cp")["spec"]["version"], NEXT);
    let version = |kind, name| site.get(kind, name)["spec"]["template"]["spec"]["version"].clone();
    let versions = [
        version("MachineDeployment", "md"),
        version("MachineSet", "current"),
        version("MachineSet", "empty"),
    ];
    assert_eq!(versions, [NEXT, NEXT, VERSION]);
}

#[test]
fn a_version_that_kubernetes_does_not_allow_pauses_nothing() {
    for (version, cause) in [
        ("next", "not a version"),
        ("v1.33.3", "older"),
        ("v1.35.0", "more than one minor"),
        ("v2.0.0", "more than"),
    ] {
        let mut site = upstreams();
        site.annotate("KKCluster", "demo", annotation::UPGRADE, version);
        site.converge();
        let said = site.condition("KKCluster", "demo", "CallKKInstanceInPlaceUpgrade");
        assert!(said.starts_with("InvalidUpgrade") && said.contains(cause), "{said}");
        assert!(!is_paused(&site));
    }
}

#[test]
fn a_drain_spares_daemons_and_static_pods_and_waits_for_a_budget_until_its_timeout() {
    let mut site = fleet(1, 1);
    let daemon = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}]);
    put_pod(&site, "daemon", 0, json!({"ownerReferences": daemon}));
    put_pod(&site, "static", 0, json!({"annotations": {"kubernetes.io/config.mirror": "x"}}));
    for _ in 0..100 {
        site.host
            .fail_write("evict Pod apps/h0 in demo-kubeconfig", Error::new(code::THROTTLED, "its budget"));
    }
    site.set_spec("Machine", "m0", json!({"deletion": {"nodeDrainTimeoutSeconds": 120}}));
    site.annotate("Machine", "m1", "machine.cluster.x-k8s.io/exclude-node-draining", "");
    ask(&mut site);
    site.run_for(100);
    let said = site.condition("KKCluster", "demo", "AllKKInstancesUpgradeCompleted");
    assert!(said.ends_with("h0: draining the Node: waiting for 1 Pods, such as apps/h0"), "{said}");
    assert_eq!(upgrade_jobs(&site, 0), [KUBEADM]);
    site.converge();
    assert_upgraded(&site);
    assert_eq!((site.workload.list("Pod").len(), site.events("FailedDrainNode")), (4, 1));
}

#[test]
fn a_failure_stops_the_others_and_calling_the_upgrade_off_leaves_the_cluster_paused() {
    let mut site = fleet(2, 1);
    (0..2).for_each(|host| site.machine(host).failing = Some((RESTART, "1", "")));
    ask(&mut site);
    site.run_for(200);
    let restarted = (0..3).filter(|host| upgrade_jobs(&site, *host).contains(&RESTART.into()));
    assert_eq!((restarted.count(), cordoned(&site).len()), (1, 1));
    assert!(site.events("FailedInPlaceRestartingKubelet") > 0);

    site.annotate("KKCluster", "demo", annotation::UPGRADE, Value::Null);
    site.converge();
    assert!(is_paused(&site) && cordoned(&site).is_empty() && site.host.list("ConfigMap").is_empty());
    assert_eq!(site.events("InPlaceUpgradeCalledOff"), 1);
}

#[test]
fn k3s_restarts_its_servers_and_then_its_agents_and_runs_no_kubeadm() {
    let mut site = fleet(1, 1);
    site.set_spec("KKCluster", "demo", json!({"distribution": "k3s"}));
    ask(&mut site);
    site.run_until(|site| upgrade_jobs(site, 1) == [RESTART]);
    assert_eq!(site.get("KKInstance", "h0")["status"]["nodeInfo"]["kubeletVersion"], NEXT);
    site.converge();
    assert_upgraded(&site);
    assert_eq!(upgrade_jobs(&site, 0), [RESTART]);
    assert!(site.machine(0).script(RESTART).contains("systemctl restart k3s\n"));
    assert!(site.machine(1).script(RESTART).contains("systemctl restart k3s-agent\n"));
}

pub fn put_lock(site: &mut Site, information: Value) {
    let data = json!({"lock-information": information.to_string()});
    site.host.put(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "demo-lock"}, "data": data}),
    );
}

#[test]
fn the_bootstrap_providers_old_lock_is_no_obstacle() {
    let mut site = upstreams();
    put_lock(&mut site, json!({"machineName": "cp"}));
    ask(&mut site);
    assert_upgraded(&site.converged());
}

#[test]
fn an_upgrade_that_upstream_began_is_finished_even_in_a_release_with_its_pause_and_cordon_undone() {
    let mut site = upstreams();
    ask(&mut site);
    site.set_spec("Cluster", "demo", json!({"paused": true}));
    site.set_spec("Machine", "cp", json!({"version": NEXT}));
    put_lock(&mut site, json!({"kkInstanceName": "h0"}));
    for host in ["h0", "h1"] {
        site.annotate("KKInstance", host, annotation::UPGRADE, NEXT);
        let mut conditions = site.get("KKInstance", host)["status"]["conditions"].clone();
        conditions.as_array_mut().unwrap().push(json!({"type": "DrainingSucceeded", "status": "False"}));
        let status = json!({"instanceState": "InPlaceUpgrading", "conditions": conditions});
        site.host.patch("KKInstance", host, json!({"status": status}));
        site.workload.patch("Node", host, json!({"spec": {"unschedulable": true}}));
    }
    site.host.set_releasing(true);
    site.converge();
    assert_upgraded(&site);
    assert!(!is_paused(&site) && cordoned(&site).is_empty());
    assert_eq!((upgrade_jobs(&site, 0).len(), upgrade_jobs(&site, 1).len()), (1, 2));
}
