//! etcd is started once.

use serde_json::json;

use crate::fleet::Disk;
use crate::stage::*;
use crate::world::Spec;

fn record(stage: &Stage) -> String {
    stage.tcp()["metadata"]["annotations"][BOOTSTRAP].as_str().unwrap_or_default().into()
}

#[test]
fn one_machine_is_chosen_and_bootstrapped_before_the_next_is_made() {
    let mut stage = Stage::empty(Spec::of(3));
    stage.until(|stage| record(stage).starts_with("machine/"));
    assert_eq!((stage.names().len(), stage.calls("Bootstrap").len()), (1, 0));
    stage.converge();
    assert_eq!(stage.calls("Bootstrap"), ["198.51.100.1"]);
    assert_eq!((record(&stage), &stage.tcp()["status"]["bootstrapped"]), ("done".into(), &json!(true)));
}

#[test]
fn a_silent_node_may_hold_the_data_so_a_blank_one_beside_it_is_not_bootstrapped() {
    let mut stage = Stage::empty(Spec::of(3));
    stage.inherit();
    stage.fleet().node("old-0").disk = Disk::Blank;
    stage.kill("old-1");
    stage.kill("old-2");
    stage.host().workload(KUBECONFIG).delete("Node", "old-0");
    stage.lose_status();
    stage.linger();
    assert!(stage.cause("Converged").contains("old-1 does not answer"), "{}", stage.cause("Converged"));
    assert!(stage.calls("Bootstrap").is_empty() && stage.writes("delete").is_empty());
}

#[test]
fn dropping_all_status_bootstraps_and_creates_nothing_even_if_every_disk_is_blank() {
    let mut stage = Stage::running(Spec::of(3));
    stage.lose_status();
    stage.converge();
    assert_eq!(stage.tcp()["status"]["bootstrapped"], true);

    stage.fleet().nodes.iter_mut().for_each(|node| node.disk = Disk::Blank);
    stage.lose_status();
    stage.linger();
    assert!(stage.cause("Converged").starts_with("EtcdUnavailable"));
    assert!(
        stage.calls("Bootstrap").is_empty()
            && stage.writes("create").is_empty()
            && stage.writes("delete").is_empty()
    );
}

#[test]
fn a_change_of_spec_replaces_a_first_machine_that_never_booted() {
    let mut stage = Stage::empty(Spec::of(1));
    stage.until(|stage| stage.names().len() == 1);
    let first = stage.names()[0].to_owned();
    stage.kill(&first);
    stage.linger();
    assert_eq!(stage.names(), [&first]);

    stage.change(|spec| spec.revision += 1);
    stage.converge();
    assert_ne!(stage.names(), [&first]);
    assert_eq!(stage.fleet().bootstraps, 1);
}

#[test]
fn if_the_chosen_machine_vanishes_a_person_decides() {
    let mut stage = Stage::empty(Spec::of(1));
    stage.until(|stage| record(stage).starts_with("machine/"));
    let chosen = stage.names()[0].to_owned();
    stage.force_delete(&chosen);
    stage.linger();
    assert!(stage.cause("Converged").starts_with("BootstrapUncertain") && stage.names().is_empty());

    stage.host().patch(KIND, NAME, json!({"metadata": {"annotations": {BOOTSTRAP: null}}}));
    stage.converge();
}

#[test]
fn machines_that_upstream_made_but_did_not_bootstrap_are_bootstrapped_once() {
    let mut stage = Stage::empty(Spec::of(3));
    stage.inherit();
    let mut fleet = stage.fleet();
    fleet.nodes.iter_mut().for_each(|node| node.disk = Disk::Blank);
    (fleet.members, fleet.bootstraps) = (Vec::new(), 0);
    drop(fleet);
    stage.lose_status();
    stage.converge();
    assert_eq!(
        (stage.calls("Bootstrap"), stage.names()),
        (vec!["198.51.100.1"], vec!["old-0", "old-1", "old-2"])
    );
}

#[test]
fn in_init_mode_the_first_machine_starts_etcd_and_is_not_outdated() {
    let mut stage = Stage::empty(Spec { has_init: true, ..Spec::of(3) });
    stage.converge();
    assert_eq!(stage.machines.iter().filter(|machine| machine.is_init).count(), 1);
    assert!(stage.calls("Bootstrap").is_empty() && stage.writes("delete").is_empty());

    stage.change(|spec| spec.revision += 1);
    stage.converge();
    assert!(stage.machines.iter().all(|machine| !machine.is_init));
}

#[test]
fn init_mode_takes_addresses_from_nodes_and_credentials_from_a_talosconfig() {
    let mut stage = Stage::running(Spec { has_init: true, ..Spec::of(1) });
    let host = stage.host();
    host.delete("Secret", "demo-talosconfig");
    host.patch("TalosConfig", "old-0", json!({"status": {"talosConfig": talosconfig_text()}}));
    host.patch("Machine", "old-0", json!({"status": {"addresses": null}}));
    let addresses = json!([{"type": "InternalIP", "address": "198.51.100.1"}]);
    host.workload(KUBECONFIG).patch("Node", "old-0", json!({"status": {"addresses": addresses}}));
    stage.converge();
    assert_eq!(condition(&stage.tcp(), "EtcdClusterHealthyCondition")["status"], "True");
}
