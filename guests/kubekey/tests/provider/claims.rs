//! Who gets which host.

use std::collections::BTreeSet;

use capstan_sdk::{Error, code};

use crate::site::*;

fn bindings(site: &Site) -> Vec<String> {
    site.host.list("KKMachine").iter().map(|it| text(&it["spec"]["instanceID"]).to_owned()).collect()
}

#[test]
fn twenty_machines_racing_for_ten_hosts_through_crashes_claim_each_once_and_strand_none() {
    for seed in 0..4 {
        let (mut site, mut random) = (Site::new(10), fastrand::Rng::with_seed(seed));
        (0..20).for_each(|index| site.add_machine(&format!("m{index}"), false));
        (0..10).for_each(|index| site.machine(index).fault = Some(code::UNREACHABLE));
        for index in (0..10).filter(|_| random.bool()) {
            site.host.lose_reply(&format!("create KKInstance h{index}"));
        }
        for _ in 0..150 {
            site.mishap =
                (random.u8(..4) == 0).then(|| (site.passes.len(), Mishap::Crash(random.usize(..5))));
            site.step(|count| random.usize(..count));
        }
        site.run_for(5);

        let instances = site.host.list("KKInstance");
        let creates =
            site.passes.iter().flat_map(|pass| &pass.writes).filter(|it| it.starts_with("create KKI"));
        assert_eq!((instances.len(), creates.count()), (10, 10), "seed {seed}");
        for instance in &instances {
            let owner = site.get("KKMachine", text(&instance["metadata"]["ownerReferences"][0]["name"]));
            assert_eq!(owner["spec"]["instanceID"], name(instance), "seed {seed}");
        }
        assert_eq!(bindings(&site).iter().filter(|name| name.is_empty()).count(), 10, "seed {seed}");
    }
}

#[test]
fn roles_are_tried_in_order_and_match_literally() {
    let mut site = Site::new(3);
    let host = |index: usize, role| json!({"address": format!("10.0.0.{index}"), "roles": [role]});
    let inventory = [host(0, "worker"), host(1, "master"), host(2, "control-plane")];
    site.set_spec("KKCluster", "demo", json!({"nodes": {"instances": inventory}}));
    for (name, roles) in
        [("a", json!(["control-plane", "worker"])), ("b", json!(["control-plane"])), ("c", json!([]))]
    {
        site.add_machine(name, true);
        site.set_spec("KKMachine", name, json!({"roles": roles}));
    }
    site.converge();
    assert_eq!(bindings(&site), ["kk-instance-10-0-0-2", "", ""]);
    assert_eq!(site.events("FailedCreate"), 2);
}

#[test]
fn a_claim_waits_for_the_infrastructure_and_the_boot_data_and_needs_a_version() {
    let mut site = Site::pair();
    site.set_spec("Machine", "cp", json!({"bootstrap": null}));
    site.set_spec("Machine", "worker", json!({"version": null}));
    site.host.reconcile("KKMachine", "cp");
    site.assert_ready_says("KKMachine", "cp", &["WaitingForClusterInfrastructure"]);
    site.converge();
    site.assert_ready_says("KKMachine", "cp", &["WaitingForBootstrapData"]);
    assert_eq!(site.get("KKMachine", "worker")["status"]["failureReason"], "CreateError");
    assert!(site.host.list("KKInstance").is_empty());
}

#[test]
fn two_clusters_may_share_a_hosts_name_but_not_a_host() {
    let mut site = Site::new(1);
    site.add_cluster("other", [("twin".into(), "10.0.0.0".into()), ("h0".into(), "10.0.2.0".into())]);
    site.add_machine("a", true);
    site.add_machine_to("other", "b", true);
    site.converge();
    assert_eq!(bindings(&site), ["h0", "h0.other"]);
    let spec = &site.get("KKInstance", "h0.other")["spec"];
    assert_eq!((text(&spec["name"]), text(&spec["address"])), ("h0", "10.0.2.0"));
}

/// A KKInstance whose create was decided on a view that is out of date by now.
fn late_claim(site: &mut Site, name: &str, owner: &str, address: &str) {
    let mut instance =
        object(API, "KKInstance", name, Some((API, "KKMachine", owner)), json!({"address": address}));
    instance["metadata"]["annotations"] = json!({annotation::PROGRESS: "claimed"});
    site.host.put(instance);
}

#[test]
fn a_second_claim_of_one_host_or_by_one_machine_is_given_up_before_it_touches_anything() {
    let mut site = Site::new(3);
    site.add_machine("cp", true);
    site.converge();
    site.add_machine("worker", false);
    late_claim(&mut site, "h0.demo", "worker", "10.0.0.0");
    late_claim(&mut site, "h2", "cp", "10.0.0.2");
    site.converge();
    let names: BTreeSet<_> = site.host.list("KKInstance").iter().map(|it| name(it).to_owned()).collect();
    assert_eq!(Vec::from_iter(names), ["h0", "h1"]);
    assert_eq!(bindings(&site), ["h0", "h1"]);
    assert_eq!([0, 2].map(|index| site.machine(index).started.len()), [PROVISIONING.len(), 0]);
}

#[test]
fn a_claim_that_outlives_its_machine_is_given_up_unless_it_comes_from_a_backup() {
    // In the second case, a new KKMachine has the name of the one that is gone.
    for (claimant, is_restored) in [("gone", false), ("next", false), ("gone", true)] {
        let mut site = Site::new(1).converged();
        let uid = site.get("KKCluster", "demo")["metadata"]["uid"].clone();
        let uid = if is_restored { json!("before-the-backup") } else { uid };
        let mut instance = object(API, "KKInstance", "h0", None, json!({"address": "10.0.0.0"}));
        instance["metadata"] = json!({
            "name": "h0",
            "labels": {capstan_kubekey::api::KK_CLUSTER_LABEL: "demo"},
            "annotations": {annotation::PROGRESS: "claimed"},
            "finalizers": [capstan_kubekey::api::INSTANCE_FINALIZER],
            "ownerReferences": [
                {"apiVersion": API, "kind": "KKMachine", "name": claimant, "uid": "of-the-deleted"},
                {"apiVersion": API, "kind": "KKCluster", "name": "demo", "uid": uid},
            ],
        });
        site.host.put(instance);
        site.add_machine("next", true);
        site.converge();
        site.assert_ready_says("KKMachine", "next", &[if is_restored { "no free host" } else { "True" }]);
    }
}

#[test]
fn a_machine_that_is_deleted_before_it_is_bound_strands_no_host() {
    let mut site = Site::pair();
    site.run_until(|site| site.host.get("KKInstance", "h0").is_some());
    assert_eq!(bindings(&site), ["", ""]);
    site.host.delete("KKMachine", "cp");
    site.host.delete("KKMachine", "worker");
    assert!(site.converged().host.list("KKInstance").is_empty());
}

#[test]
fn a_host_whose_kkinstance_was_deleted_by_hand_goes_to_nobody_else() {
    let mut site = Site::pair().converged();
    site.host.delete("KKInstance", "h1");
    site.add_machine("next", false);
    site.converge();
    site.assert_ready_says("KKMachine", "worker", &["InstanceNotFound"]);
    site.assert_ready_says("KKMachine", "next", &["no free host"]);
    site.host.delete("KKMachine", "worker");
    site.converged().assert_ready_says("KKMachine", "next", &["True"]);
}

#[test]
fn a_refused_create_is_reported_while_it_is_retried() {
    let mut site = Site::pair();
    site.host.delete("KKMachine", "worker");
    for _ in 0..2 {
        site.host.fail_write("create KKInstance h0", Error::new(code::FORBIDDEN, "over quota"));
    }
    site.run_until(|site| site.condition("KKMachine", "cp", "InstanceReady").contains("over quota"));
    assert_eq!(site.events("FailedCreate"), 1);
    site.converged().assert_ready_says("KKMachine", "cp", &["True"]);
}
