//! Takes members out of etcd, and lets their Machines go.

use std::time::Duration;

use capstan_capi::Halt;

use crate::plane::{Action, Change, ControlPlane, Deletion, Machine, Member, Presence, Survey};

/// How many of `voters` must agree.
pub fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

/// The next step for a Machine that is being deleted, or why the first of them waits.
pub fn next(plane: &ControlPlane, survey: &Survey, members: &[Member]) -> Option<Action> {
    let deleting = plane.machines.iter().enumerate();
    let mut deleting: Vec<_> =
        deleting.filter_map(|(index, machine)| Some((index, machine.deletion?))).collect();
    // Those that nothing holds are the most urgent, and those that are down the safest.
    deleting.sort_by_key(|&(index, _)| {
        (plane.machines[index].is_hooked, survey.nodes[index].presence == Presence::Healthy)
    });
    let mut first_wait = None;
    for (index, deletion) in deleting {
        let action = match members.iter().find(|member| member.machine == Some(index)) {
            Some(member) => take_out(plane, survey, members, member, index, deletion),
            None => let_go(plane, survey, members, index, deletion),
        };
        match action {
            Action::Wait(_) => first_wait = first_wait.or(Some(action)),
            _ => return Some(action),
        }
    }
    first_wait
}

fn take_out(
    plane: &ControlPlane,
    survey: &Survey,
    members: &[Member],
    member: &Member,
    index: usize,
    deletion: Deletion,
) -> Action {
    let machine = &plane.machines[index];
    let Machine { name, is_hooked, leaving_member, .. } = machine;
    // One missed answer does not make a member dead.
    let is_dead = !member.is_healthy() && (machine.is_marked || plane.has_been_down(machine));
    let is_needed = !is_dead && !member.is_learner;
    let mut floor = 1;
    if *is_hooked && is_needed {
        floor = match &plane.desired {
            Ok(desired) => quorum(desired.replicas),
            // Nothing could take its place.
            Err(halt) => return Action::Wait(halt.clone()),
        };
        // Its kubelet needs etcd to drain.
        if !deletion.is_drained {
            return Action::wait(
                "WaitingForDrain",
                format!("Machine {name} is not drained, or has other hooks"),
            );
        }
        let is_in_the_way = |(other, machine): &(usize, &Machine)| {
            machine.deletion.is_some() && !(machine.is_hooked && survey.nodes[*other].presence.is_member())
        };
        if let Some((_, other)) = plane.machines.iter().enumerate().find(is_in_the_way) {
            return Action::wait("WaitingForDeletion", format!("Machine {name} goes after {}", other.name));
        }
    }
    let others = members.iter().filter(|it| it.is_healthy()).filter_map(|it| it.machine);
    let others: Vec<_> = others.filter(|&other| other != index).map(|other| &plane.machines[other]).collect();
    if *is_hooked && others.len() < floor {
        let message =
            format!("Machine {name} stays until etcd has {floor} healthy members on other Machines");
        return Action::wait("WaitingForReplacement", message);
    }
    // A voter without a Node may have no API server yet.
    let is_last_node = machine.has_node && others.iter().all(|other| !other.has_node);
    if let Some(other) = others.first().filter(|_| *is_hooked && is_needed && is_last_node) {
        let message = format!("Machine {name} stays, since Machine {} has no Node yet", other.name);
        return Action::wait("WaitingForNode", message);
    }
    match remove(members, member) {
        Ok(_) if *is_hooked && *leaving_member != Some(member.id) => {
            Change::NoteMember(name.clone(), member.id).into()
        }
        Ok(action) => action,
        Err(halt) => Action::Wait(halt),
    }
}

/// For a Machine that has no member.
fn let_go(
    plane: &ControlPlane,
    survey: &Survey,
    members: &[Member],
    index: usize,
    deletion: Deletion,
) -> Action {
    let machine = &plane.machines[index];
    let name = &machine.name;
    if !machine.is_hooked {
        return Action::wait("WaitingForDeletion", format!("Machine {name} is being deleted"));
    }
    if survey.is_down(index) != Some(true) {
        let message =
            format!("Machine {name} stays, since it may be a healthy member that matches no Machine");
        return Action::wait("UnknownEtcdMember", message);
    }
    // A member that missed one answer may be this Machine's, and the quorum may hang on it.
    if let Some(orphan) = survey.orphan(plane)
        && !survey.nodes[index].presence.has_no_data()
        && !(plane.has_been_down(machine) && healthy(members) >= quorum(voters(members)))
    {
        let message = format!("Machine {name} stays, since member {} may be its own", orphan.label());
        return Action::wait("UnknownEtcdMember", message);
    }
    // Were it to join between the hook and its end, a cluster of one would have lost its quorum.
    let may_join = |&at: &usize| {
        plane.machines[at].deletion.is_some()
            && matches!(survey.nodes[at].presence, Presence::Blank(_) | Presence::Silent)
    };
    let joiners = (0..plane.machines.len()).filter(may_join).count();
    let waited = deletion.age.min(machine.down_for.unwrap_or(Duration::ZERO));
    if may_join(&index) && healthy(members) < quorum(voters(members) + joiners) && waited < plane.grace {
        return Action::wait("WaitingForJoin", format!("Machine {name} may be about to join etcd"));
    }
    Change::Unhook(name.clone()).into()
}

/// Removes a dead member whose Machine is gone. Until then etcd admits nobody.
pub fn audit(plane: &ControlPlane, survey: &Survey, members: &[Member]) -> Option<Action> {
    let orphan = survey.orphan(plane).filter(|_| !plane.is_releasing)?;
    let is_accounted_for = |presence: Presence| presence.is_member() || presence.has_no_data();
    let is_sure = survey.nodes.iter().all(|node| is_accounted_for(node.presence))
        && members.iter().any(|member| member.machine.is_some())
        && plane.orphan.is_some_and(|timed| timed.id == orphan.id && timed.down_for >= plane.grace);
    is_sure.then(|| remove(members, orphan).ok())?
}

/// The call that removes a member, if the others are a quorum without it.
pub fn remove(members: &[Member], member: &Member) -> Result<Action, Halt> {
    let healthy = healthy(members) - usize::from(member.is_healthy());
    let voters = voters(members) - usize::from(!member.is_learner);
    match members.iter().filter(|other| other.id != member.id).find_map(|other| other.route) {
        Some(peer) if healthy >= quorum(voters) => {
            Ok(Action::Remove { id: member.id, healthy: member.route, peer })
        }
        _ => {
            let message =
                format!("without member {}, {healthy} of {voters} would be healthy", member.label());
            Err(Halt::waiting("QuorumAtRisk", message))
        }
    }
}

fn healthy(members: &[Member]) -> usize {
    members.iter().filter(|member| member.is_healthy()).count()
}

fn voters(members: &[Member]) -> usize {
    members.iter().filter(|member| !member.is_learner).count()
}
