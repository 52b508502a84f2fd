//! Adds and deletes Machines, one at a time.

use std::cmp::Reverse;

use super::{creation, departure};
use crate::plane::{Action, Change, ControlPlane, Desired, Machine, Member, Node, Presence, Survey};

pub fn next(plane: &ControlPlane, survey: &Survey, members: &[Member]) -> Action {
    let desired = match &plane.desired {
        Ok(desired) => desired,
        Err(halt) => return Action::Wait(halt.clone()),
    };
    if let Some(dead) = dead_and_unwanted(plane, survey, members, desired) {
        return Change::DeleteMachine(dead.name.clone()).into();
    }
    if let Some(complaint) = complaint(plane, survey, members) {
        return Action::wait("WaitingForEtcd", complaint);
    }
    let is_deleting = plane.machines.iter().any(|machine| machine.deletion.is_some());
    if !is_deleting && !plane.is_releasing && plane.has_surplus() {
        return delete_healthy(plane, survey);
    }
    if has_room(plane, survey, desired) {
        return creation::create(plane, false);
    }
    match plane.machines.iter().find(|machine| plane.needs_remediation(machine)) {
        Some(only) => {
            let message = format!("Machine {} is marked as unhealthy, but is etcd's only member", only.name);
            Action::wait("CannotRemediate", message)
        }
        None => Action::Rest,
    }
}

/// A Machine that is due to go anyway and that etcd does without. It would block every other step.
fn dead_and_unwanted<'a>(
    plane: &'a ControlPlane,
    survey: &Survey,
    members: &[Member],
    desired: &Desired,
) -> Option<&'a Machine> {
    if plane.is_releasing {
        return None;
    }
    let staying = || plane.machines.iter().filter(|machine| machine.deletion.is_none());
    let surplus = staying().count().saturating_sub(desired.replicas);
    let is_rolling = plane.machines_needing_rollout().next().is_some();
    // The surge is for a new Machine, and users have the first say over the rest.
    let claimed = usize::from(is_rolling) * desired.surge
        + ControlPlane::machines_with_delete_annotation(staying()).count();

    let is_due = |(index, machine): &(usize, &Machine)| {
        if machine.deletion.is_some() || survey.is_down(*index) != Some(true) {
            return false;
        }
        let is_dead = survey.nodes[*index].presence == Presence::Left || plane.has_been_down(machine);
        let is_unwanted = plane.needs_rollout(machine)
            || surplus > claimed
            || (machine.has_delete_annotation && (surplus > 0 || is_rolling));
        let member = members.iter().find(|member| member.machine == Some(*index));
        (plane.needs_remediation(machine) || (is_dead && is_unwanted))
            && member.is_none_or(|member| departure::remove(members, member).is_ok())
    };
    plane.machines.iter().enumerate().find(is_due).map(|(_, machine)| machine)
}

/// Why etcd is not ready for another change.
fn complaint(plane: &ControlPlane, survey: &Survey, members: &[Member]) -> Option<String> {
    let matters =
        |&index: &usize| plane.machines[index].deletion.is_none() || survey.nodes[index].presence.is_member();
    let orphan = || members.iter().find(|member| member.is_orphan());
    ((0..plane.machines.len()).filter(matters).find_map(|index| survey.complaint(plane, index))).or_else(
        || orphan().map(|orphan| format!("member {} is down, and matches no Machine", orphan.label())),
    )
}

fn has_room(plane: &ControlPlane, survey: &Survey, desired: &Desired) -> bool {
    let count = plane.machines.len();
    let is_held = |(machine, node): (&Machine, &Node)| {
        machine.is_hooked && machine.deletion.is_some() && node.presence.is_member()
    };
    let is_any_held = plane.machines.iter().zip(&survey.nodes).any(is_held);
    if plane.is_releasing && !is_any_held {
        return false;
    }
    let is_rolling = !plane.is_releasing
        && plane.machines_needing_rollout().next().is_some()
        && plane.machines.iter().all(|machine| machine.deletion.is_none());
    // The last member cannot leave until another has joined.
    let needs_surge = is_rolling || (is_any_held && count == 1);
    count < desired.replicas + if needs_surge { desired.surge } else { 0 }
}

fn delete_healthy(plane: &ControlPlane, survey: &Survey) -> Action {
    let in_domain = |domain: &Option<String>| plane.machines.iter().filter(|it| it.domain == *domain).count();
    let is_misplaced = |machine: &Machine| {
        !plane.domains.is_empty() && machine.domain.as_ref().is_none_or(|it| !plane.domains.contains(it))
    };
    // Among equals this is the first, which is the oldest.
    let chosen = plane.machines.iter().min_by_key(|machine| {
        Reverse((
            plane.needs_remediation(machine),
            machine.has_delete_annotation,
            plane.needs_rollout(machine),
            !machine.has_node,
            is_misplaced(machine),
            in_domain(&machine.domain),
        ))
    });
    let Some(chosen) = chosen else { return Action::Rest };

    // Those that are to be replaced too may be broken, and must not block their own repair.
    let keepers = plane.machines.iter().zip(&survey.nodes);
    for (machine, node) in keepers.filter(|(it, _)| it.name != chosen.name && !plane.needs_replacing(it)) {
        if !machine.has_node {
            return Action::wait("WaitingForNode", format!("Machine {} has no Node yet", machine.name));
        }
        if !node.has_booted {
            return Action::wait("WaitingForTalosBoot", format!("Machine {} is still booting", machine.name));
        }
    }
    Change::DeleteMachine(chosen.name.clone()).into()
}
