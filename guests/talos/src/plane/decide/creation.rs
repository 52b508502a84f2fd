//! Makes a Machine: its TalosConfig as a draft in one pass, and the rest in the next.

use capstan_capi::Halt;

use crate::plane::{Action, Change, ControlPlane, Draft, Fit, Machine};

/// Finishes a creation that stopped after the Machine was made.
pub fn tidy(plane: &ControlPlane) -> Option<Action> {
    let is_born = |draft: &&Draft| plane.machines.iter().any(|machine| machine.name == draft.name);
    let born = plane.drafts.iter().find(is_born)?;
    let count = (born.name == plane.next_name).then_some(Change::Count);
    Some(Action::Write(count.into_iter().chain([Change::Seal(born.name.clone())]).collect()))
}

pub fn discard_drafts(plane: &ControlPlane) -> Option<Action> {
    plane.drafts.first().map(discard)
}

pub fn create(plane: &ControlPlane, is_init: bool) -> Action {
    let name = &plane.next_name;
    let is_useless =
        |draft: &&Draft| draft.name != *name || draft.is_init != is_init || draft.fit == Fit::Stale;
    if let Some(useless) = plane.drafts.iter().find(is_useless) {
        return discard(useless);
    }
    match plane.drafts.first() {
        None if plane.is_next_name_taken => Change::Count.into(),
        None => Change::CreateDraft { name: name.clone(), is_init }.into(),
        Some(Draft { fit: Fit::Altered, .. }) => {
            let message = format!(
                "TalosConfig {name} was not stored as controlPlaneConfig has it; if the bootstrap provider lacks \
                 a field, upgrade it and delete that TalosConfig"
            );
            Action::Wait(Halt::invalid("BootstrapTemplateCloningFailed", message))
        }
        Some(_) => Action::Write(vec![
            Change::CreateInfrastructure(name.clone()),
            Change::CreateMachine {
                name: name.clone(),
                domain: domain(plane),
                is_hooked: !plane.is_releasing,
            },
            Change::Count,
            Change::Seal(name.clone()),
        ]),
    }
}

/// The draft goes last, since it is what names the infrastructure.
fn discard(draft: &Draft) -> Action {
    Action::Write(vec![
        Change::DeleteInfrastructure(draft.name.clone()),
        Change::DeleteDraft(draft.name.clone()),
    ])
}

/// The one with the fewest Machines that will stay, and then with the fewest of all.
fn domain(plane: &ControlPlane) -> Option<String> {
    let stays = |machine: &&Machine| machine.deletion.is_none() && !plane.needs_replacing(machine);
    let load = |domain: &&String| {
        let here = || plane.machines.iter().filter(|machine| machine.domain.as_ref() == Some(domain));
        (here().filter(stays).count(), here().count())
    };
    plane.domains.iter().min_by_key(load).cloned()
}
