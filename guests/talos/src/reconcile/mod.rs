//! One pass over one control plane.

mod changes;
mod deletion;
mod kinds;
mod kubeconfig;
mod marks;
mod parts;
mod scope;
mod snapshot;
mod status;

use std::time::Duration;

use capstan_capi::{Cluster, Contract, Halt, Step, is_paused, load_owner};
use capstan_sdk::{Context, Event, Next, Object, Result};

use self::kinds::Machine;
pub use self::kinds::Node;
use self::scope::Scope;
use self::status::{Progress, Reporter};
use crate::api::{Settings, TalosControlPlane};
use crate::plane::{Action, ControlPlane, Survey, decide};
use crate::talos::Client;

/// A call changes no object, so nothing else would wake the pass that looks at its effect.
const AFTER_A_CALL: Duration = Duration::from_secs(1);

pub fn reconcile(cx: &mut Context, tcp: &mut TalosControlPlane) -> Result<Next> {
    let contract = Contract::installed::<TalosControlPlane>(cx)?;
    let report = Reporter::new(cx, contract, tcp);
    let cluster = load_owner::<Cluster>(cx, &tcp.metadata);
    if let Err(Halt::Failed(error)) = cluster {
        return Err(error);
    }
    let is_paused = is_paused(cluster.as_ref().ok(), &tcp.metadata);
    report.paused(tcp, is_paused);
    if is_paused {
        return Ok(Next::Done);
    }
    let outcome = match tcp.metadata.is_deleting() {
        true => deletion::delete(cx, tcp, &report),
        false => cluster.and_then(|cluster| keep(cx, tcp, cluster, &report)),
    };
    outcome.or_else(|halt| {
        report.halted(cx, tcp, &halt);
        halt.into_next()
    })
}

fn keep(cx: &mut Context, tcp: &mut TalosControlPlane, cluster: Cluster, report: &Reporter) -> Step<Next> {
    if !cx.is_releasing() {
        wait_for_infrastructure(&cluster)?;
    }
    if !tcp.metadata.has_finalizer(marks::FINALIZER) {
        cx.add_finalizer(&*tcp, marks::FINALIZER);
        return Ok(Next::Done);
    }
    let settings: Settings = cx.settings()?;
    let scope = Scope::load(cx, tcp, cluster)?;
    let plane = snapshot::take(cx, tcp, &scope, &settings)?;

    let credentials = scope.credentials(cx)?;
    let survey = Survey::take(&plane, &mut Client { cx, credentials: &credentials });
    let mut action = decide(&plane, &survey);
    if matches!(action, Action::Remove { .. }) && !has_every_machine(cx, &scope, &plane)? {
        action = Action::Wait(Halt::waiting("WaitingForCache", "the list of Machines has just changed"));
    }
    let progress = match action.perform(&mut Client { cx, credentials: &credentials }) {
        Ok(changes) => Progress::of(cx, &action, changes),
        Err(failure) => Progress::failed(&action, &failure),
    };

    // The status is whole before the changes are staged, so that it can go ahead of one that keeps failing.
    report.all(cx, tcp, &scope, &plane, &survey, &progress);
    keep_objects(cx, tcp, &scope);
    for change in &progress.changes {
        changes::stage(cx, tcp, &scope, change)?;
    }
    status::report_on_machines(cx, &scope, &plane, &survey);

    Ok(Next::After(match action {
        Action::Rest => settings.health(),
        Action::Bootstrap(_) | Action::Remove { .. } if !progress.has_failed => AFTER_A_CALL,
        _ => settings.poll(),
    }))
}

fn wait_for_infrastructure(cluster: &Cluster) -> Step<()> {
    let endpoint = &cluster.spec.control_plane_endpoint;
    let lacking = match cluster.status.initialization.infrastructure_provisioned {
        false => "infrastructure",
        true if endpoint.host.is_empty() || endpoint.port == 0 => "endpoint",
        true => return Ok(()),
    };
    Err(Halt::waiting("WaitingForCluster", format!("Cluster {} has no {lacking} yet", cluster.name())))
}

/// Asks the API server, after etcd was asked: a member's Machine is older than the member.
fn has_every_machine(cx: &mut Context, scope: &Scope, plane: &ControlPlane) -> Result<bool> {
    let live: Vec<Machine> = cx.list(scope::machines_of(scope.cluster.name()).live())?;
    let is_known = |it: &Machine| plane.machines.iter().any(|machine| machine.name == it.name());
    Ok(live.len() == plane.machines.len() && live.iter().all(is_known))
}

/// The template's owner and the kubeconfig. Neither may stand in the way of the Machines.
fn keep_objects(cx: &mut Context, tcp: &TalosControlPlane, scope: &Scope) {
    parts::own_template(cx, scope);
    match kubeconfig::keep(cx, tcp, &scope.cluster) {
        Ok(()) | Err(Halt::Waiting { .. }) => {}
        Err(halt) => cx.event(tcp, Event::warning("KubeconfigFailed", halt.to_string())),
    }
}
