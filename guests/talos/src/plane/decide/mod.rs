//! Picks the next step. It is a pure function, and each safety rule has one place:
//!
//! | Rule | Where |
//! |---|---|
//! | etcd is started once, on a Machine that was chosen in an earlier pass | `start` |
//! | A Machine is destroyed only after its member is gone, and a member goes only if quorum stays | `departure` |
//! | A member without a Machine is removed only if it is dead, and cannot be any Machine's | `departure` |
//! | A Machine is added, or a healthy one deleted, only while every member is healthy | `scale` |
//! | A Machine's parts are found again after any interruption | `creation` |

mod creation;
mod departure;
mod scale;
mod start;

pub use self::start::has_started;
use super::{Action, Bootstrap, Change, ControlPlane, Survey};

pub fn decide(plane: &ControlPlane, survey: &Survey) -> Action {
    let has_started = has_started(plane, survey);
    if let Some(action) = creation::tidy(plane).or_else(|| keep_records(plane, has_started)) {
        return action;
    }
    let action = if has_started { run(plane, survey) } else { start::next(plane, survey) };
    if plane.is_releasing && !has_work_in_flight(plane, &action) {
        return hand_back(plane);
    }
    match action {
        Action::Rest => creation::discard_drafts(plane).unwrap_or(Action::Rest),
        action => action,
    }
}

/// Writes down that etcd has started, and gives each Machine its hook or, when releasing, takes it.
fn keep_records(plane: &ControlPlane, has_started: bool) -> Option<Action> {
    if has_started && plane.bootstrap != Bootstrap::Done && !plane.is_releasing {
        return Some(Change::Record(Bootstrap::Done).into());
    }
    // With no record and no sign of etcd there is no telling when a Machine could be let go.
    let wants_hooks = !plane.is_releasing && plane.bootstrap != Bootstrap::Unknown;
    let change = if wants_hooks { Change::Hook } else { Change::Unhook };
    let wrong = plane
        .machines
        .iter()
        .filter(|machine| machine.deletion.is_none() && machine.is_hooked != wants_hooks);
    let changes: Vec<_> = wrong.map(|machine| change(machine.name.clone())).collect();
    (!changes.is_empty()).then_some(Action::Write(changes))
}

fn run(plane: &ControlPlane, survey: &Survey) -> Action {
    let members = match &survey.members {
        Ok(members) => members,
        Err(cause) => return run_blind(plane, survey, cause),
    };
    let held = match departure::next(plane, survey, members) {
        Some(Action::Wait(held)) => Some(held),
        Some(action) => return action,
        None => None,
    };
    // What holds one Machine may be mended by removing or adding another.
    match (
        departure::audit(plane, survey, members).unwrap_or_else(|| scale::next(plane, survey, members)),
        held,
    ) {
        (Action::Rest | Action::Wait(_), Some(held)) => Action::Wait(held),
        (action, _) => action,
    }
}

/// Without the list of members, a Machine that has data may be the only way back to a quorum.
fn run_blind(plane: &ControlPlane, survey: &Survey, cause: &str) -> Action {
    if plane.machines.is_empty() {
        // It waits for a snapshot to be recovered on it, or joins members that have no Machine.
        return plane.desired.clone().map_or_else(Action::Wait, |_| creation::create(plane, false));
    }
    let mut machines = plane.machines.iter().zip(&survey.nodes);
    let is_empty = survey.nodes.iter().all(|node| node.presence.has_no_data());
    if let Some((machine, _)) =
        machines.find(|(machine, _)| is_empty && machine.is_hooked && machine.deletion.is_some())
    {
        return Change::Unhook(machine.name.clone()).into();
    }
    let complaint = (0..plane.machines.len()).find_map(|index| survey.complaint(plane, index));
    Action::wait(
        "EtcdUnavailable",
        complaint.map_or_else(|| cause.into(), |first| format!("{cause}; {first}")),
    )
}

/// Whether the controller that takes over could not finish what has begun.
fn has_work_in_flight(plane: &ControlPlane, action: &Action) -> bool {
    let is_starting = matches!(&plane.bootstrap, Bootstrap::Chosen(name)
        if !plane.is_reported_started && plane.machines.iter().any(|machine| machine.name == *name && !machine.is_init));
    let is_saving_quorum = matches!(action, Action::Remove { .. });
    is_starting || is_saving_quorum || plane.machines.iter().any(|machine| machine.is_hooked)
}

fn hand_back(plane: &ControlPlane) -> Action {
    if let Some(action) = creation::discard_drafts(plane) {
        return action;
    }
    match plane.bootstrap {
        // The status is the only record that the other controller reads.
        Bootstrap::Done if !plane.is_reported_started => {
            Action::wait("Releasing", "the status is being restored")
        }
        Bootstrap::Unknown if !plane.has_counted => Action::Rest,
        _ => Change::Forget.into(),
    }
}
