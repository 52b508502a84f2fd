//! Members leave before their Machines go, and only if quorum stays.

use serde_json::json;

use crate::fleet::{Disk, VIRTUAL_IP};
use crate::stage::*;
use crate::wire;
use crate::world::{Management, Quirks, Spec};

fn members(stage: &Stage) -> usize {
    stage.fleet().members.len()
}

#[test]
fn a_member_leaves_after_the_drain_and_the_other_hooks_and_before_the_machine_goes() {
    let mut stage = Stage::running(Spec::of(3));
    let other = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup";
    stage.delete("old-1");
    stage.pass(None);
    assert!(stage.cause("Converged").starts_with("WaitingForDrain"));
    stage.host().patch("Machine", "old-1", json!({"metadata": {"annotations": {other: ""}}}));
    stage.linger();
    assert_eq!(members(&stage), 3);

    stage.host().patch("Machine", "old-1", json!({"metadata": {"annotations": {other: null}}}));
    stage.step();
    stage.step();
    assert_eq!(
        [stage.calls("EtcdForfeitLeadership"), stage.calls("EtcdLeaveCluster")],
        [["198.51.100.2"]; 2]
    );
    assert!(members(&stage) == 2 && stage.machines[1].is_hooked);
    stage.converge();
}

#[test]
fn a_leave_that_fails_keeps_the_machine() {
    let mut stage = Stage::running(Spec::of(3));
    let fleet = stage.management.fleet.clone();
    stage.host().on_http(move |request| {
        match request.url.contains("Leave") || request.url.contains("Remove") {
            true => Err(capstan_sdk::Error::new("timeout", "slow")),
            false => wire::serve(&mut *fleet.borrow_mut(), request),
        }
    });
    stage.change(|spec| spec.replicas = 1);
    stage.linger();
    assert!(stage.cause("Converged").starts_with("EtcdRemovalFailed"));
    assert_eq!((stage.names().len(), stage.writes("delete").len()), (3, 1));
}

#[test]
fn deleting_every_machine_replaces_them_one_by_one() {
    let mut stage = Stage::running(Spec::of(3));
    ["old-0", "old-1", "old-2"].into_iter().for_each(|name| stage.delete(name));
    stage.until(|stage| {
        assert!(members(stage) >= 2);
        stage.is_converged()
    });
}

#[test]
fn a_healthy_member_stays_while_the_others_would_have_no_quorum() {
    let mut stage = Stage::running(Spec::of(3));
    stage.kill("old-2");
    stage.delete("old-0");
    stage.linger();
    assert_eq!((members(&stage), stage.names().len()), (3, 3));
    stage.delete("old-2");
    stage.converge();
}

#[test]
fn without_quorum_no_machine_goes() {
    let mut stage = Stage::running(Spec { remediates: true, ..Spec::of(3) });
    stage.kill("old-1");
    stage.kill("old-2");
    stage.delete("old-2");
    stage.change(|spec| (spec.replicas, spec.revision) = (1, 1));
    stage.linger();
    assert!(stage.cause("Converged").starts_with("EtcdUnavailable"));
    assert_eq!((stage.names().len(), stage.writes("delete").len()), (3, 0));
}

#[test]
fn a_member_that_upstream_had_leave_does_not_block_its_machine_s_removal() {
    let mut stage = Stage::running(Spec::of(3));
    stage.change(|spec| spec.replicas = 1);
    stage.fleet().members.remove(1);
    stage.fleet().node("old-1").disk = Disk::Wiped;
    stage.converge();
    assert_eq!(stage.writes("delete"), ["delete Machine old-1", "delete Machine old-0"]);
}

#[test]
fn a_dead_member_goes_first_in_a_scale_down_or_a_rollout_but_a_reboot_is_waited_for() {
    for change in [|spec: &mut Spec| spec.replicas = 1, |spec: &mut Spec| spec.revision = 1] {
        let mut stage = Stage::running(Spec::of(3));
        stage.kill("old-2");
        stage.change(change);
        (0..3).for_each(|_| _ = stage.step());
        assert!(stage.writes("delete").is_empty());
        stage.converge();
        assert_eq!(stage.writes("delete")[0], "delete Machine old-2");
    }
}

#[test]
fn a_marked_machine_is_replaced_only_with_remediation_on() {
    let mut stage = Stage::running(Spec::of(3));
    stage.kill("old-1");
    stage.linger();
    assert!(stage.writes("delete").is_empty());
    stage.change(|spec| spec.remediates = true);
    stage.converge();
    assert_eq!(stage.writes("delete"), ["delete Machine old-1"]);
}

#[test]
fn marked_machines_with_healthy_members_are_replaced_one_by_one_but_never_the_only_one() {
    let mark = |stage: &mut Stage| {
        let conditions =
            ["HealthCheckSucceeded", "OwnerRemediated"].map(|it| json!({"type": it, "status": "False"}));
        for machine in stage.host().list("Machine") {
            stage.host().patch("Machine", &name(&machine), json!({"status": {"conditions": conditions}}));
        }
    };
    let mut stage = Stage::running(Spec { remediates: true, ..Spec::of(3) });
    mark(&mut stage);
    stage.until(|stage| {
        assert!(members(stage) >= 2);
        stage.is_converged() && stage.writes("delete").len() == 3
    });

    let mut stage = Stage::running(Spec { remediates: true, ..Spec::of(1) });
    mark(&mut stage);
    stage.linger();
    assert!(stage.cause("Converged").starts_with("CannotRemediate"));
}

#[test]
fn the_delete_annotation_chooses_a_machine_but_starts_no_removal() {
    let mut stage = Stage::running(Spec::of(5));
    let annotations = json!({"cluster.x-k8s.io/delete-machine": ""});
    stage.host().patch("Machine", "old-3", json!({"metadata": {"annotations": annotations}}));
    assert!(stage.step());
    stage.change(|spec| spec.replicas = 3);
    stage.converge();
    assert_eq!(stage.writes("delete"), ["delete Machine old-3", "delete Machine old-0"]);
}

#[test]
fn no_machine_is_deleted_while_another_is_booting() {
    let mut stage = Stage::running(Spec::of(3));
    stage.change(|spec| spec.replicas = 1);
    stage.fleet().node("old-2").is_booting = true;
    stage.pass(None);
    assert_eq!(stage.cause("Converged"), "WaitingForTalosBoot: Machine old-2 is still booting");
}

#[test]
fn a_virtual_ip_neither_hangs_a_scale_down_nor_hides_a_dead_member() {
    let mut stage = Stage::running(Spec::of(5));
    stage.quirks.lists_virtual_ip = true;
    stage.tick();
    stage.kill("old-0");
    stage.linger();
    assert!(stage.cause("EtcdClusterHealthyCondition").contains("old-0 does not answer"));
    stage.change(|spec| spec.replicas = 1);
    stage.converge();
    assert!(!stage.calls("EtcdLeaveCluster").contains(&&*VIRTUAL_IP.to_string()));
}

#[test]
fn a_member_whose_machine_is_gone_is_removed_once_it_has_been_down_for_a_while() {
    let mut stage = Stage::running(Spec::of(3));
    stage.force_delete("old-0");
    (0..3).for_each(|_| _ = stage.step());
    assert_eq!((members(&stage), stage.names().len()), (3, 2));
    stage.converge();
    assert_eq!(stage.calls("EtcdRemoveMemberByID").len(), 1);
}

#[test]
fn members_that_match_no_machine_are_never_removed_and_hold_every_machine() {
    let mut stage = Stage::running(Spec { remediates: true, ..Spec::of(3) });
    stage.quirks = Quirks { hides_peer_address: true, ..Quirks::default() };
    stage.fleet().members.iter_mut().for_each(|member| member.hostname.insert_str(0, "talos-"));
    stage.tick();
    stage.kill("old-2");
    stage.delete("old-0");
    stage.change(|spec| (spec.replicas, spec.revision) = (1, 1));
    stage.linger();
    assert_eq!((members(&stage), stage.names().len(), stage.writes("delete").len()), (3, 3, 0));
    assert!(stage.cause("EtcdClusterHealthyCondition").contains("matches no Machine"));
}

#[test]
fn a_healthy_member_without_a_machine_stays_and_does_not_hold_a_dead_machine() {
    let mut stage = Stage::running(Spec { remediates: true, ..Spec::of(3) });
    let mut fleet = stage.fleet();
    fleet.add("by-hand", false).is_up = true;
    fleet.enrol(3, false);
    drop(fleet);
    stage.kill("old-0");
    stage.until(|stage| !stage.names().contains(&"old-0") && members(stage) == 4);
    stage.linger();
    assert!(stage.cause("EtcdClusterHealthyCondition").ends_with(r#"("by-hand") matches no Machine"#));
}

#[test]
fn a_machine_that_may_yet_join_a_cluster_of_one_is_not_let_go_at_once() {
    let mut stage = Stage::running(Spec::of(1));
    stage.change(|spec| spec.replicas = 3);
    stage.until(|stage| stage.names().len() == 2);
    let joiner = stage.names()[0].to_owned();
    stage.delete(&joiner);
    stage.pass(None);
    assert!(stage.machines[0].is_hooked);
    stage.converge();
}

#[test]
fn deleting_the_control_plane_needs_no_cluster_makes_no_call_and_leaves_nothing() {
    let mut stage = Stage::running(Spec::of(3));
    stage.change(|spec| spec.replicas = 5);
    stage.step();
    stage.host().delete("Cluster", "demo");
    stage.host().delete(KIND, NAME);
    let pass = stage.host().reconcile(KIND, NAME);
    assert!(pass.calls.is_empty() && stage.cause("Resized").starts_with("Deleting"));
    for machine in stage.management.machines() {
        assert!(machine.is_deleting && !machine.is_hooked);
        stage.management.finish(&machine.name);
    }
    stage.host().settle();
    assert!([KIND, "TalosConfig", "BoxMachine"].iter().all(|kind| stage.host().list(kind).is_empty()));
}

#[test]
fn a_second_control_plane_of_the_same_cluster_touches_no_machine() {
    let mut stage = Stage::running(Spec::of(3));
    let mut stray = control_plane();
    stray["metadata"]["name"] = "stray".into();
    let host = stage.host();
    host.put(stray);
    let mut passes = host.settle();
    assert_eq!(condition(&host.get(KIND, "stray").unwrap(), "Converged")["reason"], "AnotherControlPlane");
    host.delete(KIND, "stray");
    passes.extend(host.settle());
    assert!(host.get(KIND, "stray").is_none());
    assert!(passes.iter().flat_map(|pass| &pass.writes).all(|write| write.ends_with("stray")));
}
