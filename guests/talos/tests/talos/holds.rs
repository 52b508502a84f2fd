//! What keeps a member or its Machine although it looks free to go.

use serde_json::json;

use crate::stage::*;
use crate::world::{Management, Spec};

fn members(stage: &Stage) -> usize {
    stage.fleet().members.len()
}

/// Leaves no clue that the second member is `old-1`'s.
fn disguise(stage: &mut Stage) {
    stage.quirks.hides_peer_address = true;
    stage.fleet().members[1].hostname.insert_str(0, "talos-");
    stage.tick();
}

#[test]
fn a_machine_stays_while_the_quorum_hangs_on_a_silent_member_that_may_be_its_own() {
    let mut stage = Stage::running(Spec::of(3));
    stage.force_delete("old-2");
    stage.fleet().members.pop();
    disguise(&mut stage);
    stage.delete("old-1");
    stage.change(|spec| spec.replicas = 1);
    stage.step();
    assert!(stage.cause("Converged").starts_with("UnknownEtcdMember"));

    // It still votes, but no call reaches it.
    stage.fleet().members[1].peers = vec![[198, 51, 100, 99].into()];
    stage.linger();
    assert!(stage.cause("Converged").ends_with(r#"("talos-old-1") may be its own"#));
    assert!(members(&stage) == 2 && stage.machines[1].is_hooked);
}

#[test]
fn a_machine_that_may_be_a_dead_member_s_goes_after_the_grace() {
    let mut stage = Stage::running(Spec::of(3));
    disguise(&mut stage);
    stage.kill("old-1");
    stage.delete("old-1");
    (0..3).for_each(|_| _ = stage.step());
    assert!(stage.names()[1] == "old-1" && stage.machines[1].is_hooked);
    stage.converge();
}

#[test]
fn the_last_machine_with_a_node_stays_until_its_replacement_has_one() {
    let mut stage = Stage::running(Spec { rolls: false, ..Spec::of(1) });
    stage.delete("old-0");
    stage.until(|stage| stage.fleet().members.get(1).is_some_and(|member| !member.is_learner));
    let new = stage.fleet().members[1].hostname.clone();
    stage.host().patch("Machine", &new, json!({"status": {"nodeRef": null}}));
    stage.linger();
    let expected = format!("WaitingForNode: Machine old-0 stays, since Machine {new} has no Node yet");
    assert_eq!((stage.cause("Converged"), members(&stage)), (expected, 2));

    stage.host().patch("Machine", &new, json!({"status": {"nodeRef": {"name": new}}}));
    stage.converge();
}

#[test]
fn while_no_machine_can_be_made_only_dead_members_go_until_the_control_plane_is_deleted() {
    let mut stage = Stage::running(Spec::of(3));
    stage.host().delete("BoxMachineTemplate", "small");
    stage.step();
    let halt = stage.cause("Converged");
    stage.delete("old-0");
    stage.delete("old-1");
    stage.linger();
    assert_eq!((stage.cause("Converged"), members(&stage)), (halt, 3));

    stage.kill("old-0");
    stage.linger();
    assert_eq!((stage.names(), members(&stage)), (vec!["old-1", "old-2"], 2));

    stage.host().delete(KIND, NAME);
    stage.host().reconcile(KIND, NAME);
    let hooks: Vec<_> = stage.management.machines().iter().map(|machine| machine.is_hooked).collect();
    assert_eq!(hooks, [false; 2]);
}

#[test]
fn a_member_without_a_machine_is_not_removed_on_another_s_timer() {
    let mut stage = Stage::running(Spec::of(3));
    stage.fleet().add("by-hand", false).is_up = true;
    stage.fleet().enrol(3, false);
    stage.force_delete("old-0");
    stage.until(|stage| members(stage) == 3);

    stage.fleet().node("by-hand").is_up = false;
    (0..3).for_each(|_| _ = stage.step());
    assert_eq!(members(&stage), 3);
    stage.until(|stage| members(stage) == 2);
}

#[test]
fn a_member_that_misses_answers_does_not_restart_a_dead_one_s_timer() {
    let mut stage = Stage::running(Spec::of(5));
    stage.fleet().add("by-hand", false).is_up = true;
    stage.fleet().enrol(5, false);
    stage.fleet().members.rotate_right(1);
    stage.force_delete("old-0");
    for step in 0..6 {
        stage.fleet().node("by-hand").is_up = step % 2 == 0;
        stage.step();
    }
    let hostnames: Vec<_> = stage.fleet().members.iter().map(|member| member.hostname.clone()).collect();
    assert_eq!(hostnames, ["by-hand", "old-1", "old-2", "old-3", "old-4"]);
}
