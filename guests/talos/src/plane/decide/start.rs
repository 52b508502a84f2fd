//! From no Machine to a running etcd, once.

use capstan_capi::Halt;

use super::creation;
use crate::plane::{Action, Bootstrap, Change, ControlPlane, Machine, Presence, Survey};

const WAITING: &str = "WaitingForTalosBoot";

/// Whether etcd is known to have been started, by anyone, at any time.
pub fn has_started(plane: &ControlPlane, survey: &Survey) -> bool {
    let has_data = |presence: Presence| presence.is_member() || presence == Presence::Unlisted;
    plane.bootstrap == Bootstrap::Done
        || plane.is_reported_started
        || survey.nodes.iter().any(|node| has_data(node.presence))
        || (plane.bootstrap == Bootstrap::Unknown && shows_life(plane))
}

fn shows_life(plane: &ControlPlane) -> bool {
    plane.has_answered || plane.machines.iter().any(|machine| machine.has_node)
}

pub fn next(plane: &ControlPlane, survey: &Survey) -> Action {
    if let Bootstrap::Chosen(name) = &plane.bootstrap {
        return start_on(plane, survey, name);
    }
    let is_pending = plane.bootstrap == Bootstrap::Pending;
    let choose = |machine: &Machine| Change::Record(Bootstrap::Chosen(machine.name.clone())).into();
    // It needs no telling, so it may have started etcd from the moment that it exists.
    if let Some(init) = plane.machines.iter().find(|it| it.is_init && (is_pending || it.deletion.is_none())) {
        return choose(init);
    }
    let silent = survey.nodes.iter().position(|node| !node.presence.has_no_data());
    let wait_for = |index| Action::wait(WAITING, survey.complaint(plane, index).unwrap_or_default());
    if let Some(index) = silent.filter(|_| shows_life(plane)) {
        // Someone may have started etcd by hand.
        return wait_for(index);
    }
    if let Some(leaving) =
        plane.machines.iter().find(|machine| machine.deletion.is_some() && machine.is_hooked)
    {
        return Change::Unhook(leaving.name.clone()).into();
    }
    if !is_pending {
        // A node that does not answer may hold the cluster's data.
        return silent.map_or_else(|| Change::Record(Bootstrap::Pending).into(), wait_for);
    }

    if let Some(leaving) = plane.machines.iter().find(|machine| machine.deletion.is_some()) {
        return Action::wait("WaitingForDeletion", format!("Machine {} is being deleted", leaving.name));
    }
    let desired = match &plane.desired {
        Ok(desired) => desired,
        Err(halt) => return Action::Wait(halt.clone()),
    };
    // There is no etcd to protect yet, and the change may be what lets a Machine boot at all.
    if let Some(unwanted) = plane.machines.iter().find(|machine| plane.needs_replacing(machine)) {
        return Change::DeleteMachine(unwanted.name.clone()).into();
    }
    // Upstream's choice, in case its call is under way.
    let first =
        plane.machines.iter().min_by_key(|machine| machine.addresses.first().map(ToString::to_string));
    match (first, silent) {
        (None, _) => creation::create(plane, desired.has_init),
        (Some(_), Some(index)) => wait_for(index),
        (Some(first), None) => choose(first),
    }
}

/// The choice is final, even if the Machine is being deleted: a lost call cannot be told from a lost reply.
fn start_on(plane: &ControlPlane, survey: &Survey, name: &str) -> Action {
    let Some(index) = plane.machines.iter().position(|machine| machine.name == name) else {
        let message = format!(
            "Machine {name} may have started etcd, and is gone; to start a new cluster, remove the annotation \
             talos.capstan.dev/bootstrap"
        );
        return Action::Wait(Halt::invalid("BootstrapUncertain", message));
    };
    match survey.nodes[index].presence {
        Presence::Blank(route) if !plane.machines[index].is_init => Action::Bootstrap(route),
        _ => Action::wait(WAITING, survey.complaint(plane, index).unwrap_or_default()),
    }
}
