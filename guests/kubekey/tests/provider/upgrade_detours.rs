//! Upgrades that are changed, called off or overtaken on their way.

use crate::site::*;
use crate::upgrade::{
    RESTART, ask, assert_upgraded, cordoned, fleet, is_asked, is_paused, put_lock, put_pod, upgrade_jobs,
};

/// An upgrade of one control plane and some workers, stuck at the restart of one of these hosts.
fn stuck(workers: usize, failing: &[usize]) -> Site {
    let mut site = fleet(1, workers);
    failing.iter().for_each(|host| site.machine(*host).failing = Some((RESTART, "1", "")));
    ask(&mut site);
    site.run_until(|site| site.events("FailedInPlaceRestartingKubelet") > 0);
    assert_eq!(cordoned(&site).len(), 1);
    site
}

fn call_off(site: &mut Site) {
    site.annotate("KKCluster", "demo", annotation::UPGRADE, Value::Null);
    site.converge();
}

fn state(site: &Site) -> Value {
    site.get("KKInstance", "h0")["status"]["instanceState"].clone()
}

#[test]
fn a_pod_that_tolerates_the_cordon_and_is_replaced_does_not_hold_up_the_drain() {
    let (mut site, mut replacements) = (fleet(1, 0), 0);
    ask(&mut site);
    site.run_until(|site| {
        if site.workload.list("Pod").is_empty() {
            replacements += 1;
            put_pod(site, "tolerant", 0, json!({}));
        }
        !is_asked(site)
    });
    assert!(replacements > 0);
    assert_upgraded(&site.converged());
}

#[test]
fn a_drained_worker_makes_way_for_the_control_plane_when_the_version_changes() {
    let mut site = stuck(1, &[1]);
    site.annotate("KKCluster", "demo", annotation::UPGRADE, "v1.34.2");
    let restarts = |site: &Site, host| upgrade_jobs(site, host).contains(&"restart-v1.34.2".into());
    site.run_until(|site| restarts(site, 0));
    assert_eq!(cordoned(&site), ["h0"]);

    put_pod(&site, "meanwhile", 1, json!({}));
    site.run_until(|site| restarts(site, 1));
    assert_eq!(cordoned(&site), ["h1"]);
    assert!(site.workload.list("Pod").is_empty());
    site.converge();
    assert!(!is_asked(&site) && !is_paused(&site) && cordoned(&site).is_empty());
}

#[test]
fn a_drained_host_that_has_lost_the_lock_is_uncordoned() {
    let mut site = stuck(2, &[1, 2]);
    let (loser, holder) = if cordoned(&site) == ["h1"] { ("h1", "h2") } else { ("h2", "h1") };
    put_lock(&mut site, json!({"kkInstanceName": holder}));
    site.run_for(100);
    assert_eq!(cordoned(&site), [holder]);
    assert_eq!(site.condition("KKInstance", loser, "DrainingSucceeded"), "absent");
}

#[test]
fn a_failed_restart_that_is_called_off_and_asked_for_again_is_drained_again() {
    let mut site = stuck(0, &[0]);
    call_off(&mut site);
    put_pod(&site, "meanwhile", 0, json!({}));
    site.machine(0).failing = None;
    let jobs = upgrade_jobs(&site, 0).len();
    ask(&mut site);
    site.run_until(|site| upgrade_jobs(site, 0).len() > jobs);
    assert_eq!(cordoned(&site), ["h0"]);
    assert!(site.workload.list("Pod").is_empty());
    assert_upgraded(&site.converged());
}

#[test]
fn a_drain_starts_anew_if_its_cordon_was_undone() {
    let mut site = stuck(0, &[0]);
    let undone = json!({"metadata": {"annotations": null}, "spec": {"unschedulable": null}});
    site.workload.patch("Node", "h0", undone);
    put_pod(&site, "meanwhile", 0, json!({}));
    site.run_for(60);
    assert_eq!(cordoned(&site), ["h0"]);
    assert!(site.workload.list("Pod").is_empty());
}

#[test]
fn calling_off_while_the_workload_cluster_is_away_uncordons_once_it_is_back() {
    let mut site = stuck(0, &[0]);
    site.workload.set_reachable(false);
    call_off(&mut site);
    assert_eq!(state(&site), "InPlaceUpgrading");
    site.workload.set_reachable(true);
    site.converge();
    assert!(is_paused(&site) && cordoned(&site).is_empty());
    assert_eq!(state(&site), "running");
}

#[test]
fn calling_off_does_not_wait_for_a_node_that_is_gone() {
    let mut site = stuck(0, &[0]);
    site.workload.delete("Node", "h0");
    call_off(&mut site);
    assert_eq!(state(&site), "running");
}

#[test]
fn a_host_that_is_started_on_just_as_the_cluster_is_paused_is_finished_and_upgraded() {
    let mut site = Site::new(2);
    site.add_machine("cp", true);
    site.converge();
    site.add_machine("late", false);
    site.run_until(|site| site.get("KKMachine", "late")["spec"]["instanceID"] == "h1");
    ask(&mut site);
    site.host.reconcile("KKCluster", "demo");
    assert!(is_paused(&site));
    // As a pass does that has not seen the pause yet.
    site.annotate("KKInstance", "h1", annotation::PROGRESS, "started");
    site.converge();
    assert_upgraded(&site);
    assert!(!is_paused(&site));
}
