//! The pass over an LXCMachine.

mod blueprint;
mod bootstrap;
mod delete;
mod node;
mod published;
mod scope;

use std::net::IpAddr;

use capstan_capi::{AddressType, MachineAddress, is_paused};
use capstan_sdk::{Context, Next, Object, Result};
use serde_json::json;

use self::scope::{Related, Scope};
use super::kinds::is_control_plane_initialized;
use super::report::{During, OBSERVING, Outcome, Reporter, Stage, Stopped};
use crate::api::LxcMachine;
use crate::settings::Settings;
use crate::stop::{Step, Stop};

const FINALIZER: &str = "lxcmachine.infrastructure.cluster.x-k8s.io";

const INSTANCE: Stage = Stage {
    condition: "InstanceProvisioned",
    working: ("CreatingInstance", "Warning"),
    failed: "InstanceProvisioningFailed",
    aborted: "InstanceProvisioningAborted",
};
const LOST: Stage = Stage { failed: "InstanceStopped", aborted: "InstanceDeleted", ..INSTANCE };
const DELETING: Stage = Stage::deleting(INSTANCE.condition);
/// This condition and the Node's are there only while they are false.
const BALANCER: Stage =
    Stage::plain("LoadBalancerConfigured", "WaitingForLoadBalancer", "LoadBalancerUnreadable");

pub fn reconcile(cx: &mut Context, object: &mut LxcMachine) -> Result<Next> {
    let settings: Settings = cx.settings()?;
    let is_provisioned = !object.spec.provider_id.is_empty();
    let mut counted = vec![INSTANCE.condition];
    counted.extend(settings.cloud_init_check.then_some(bootstrap::STAGE.condition));
    counted.retain(|_| !is_provisioned && !object.metadata.is_deleting());
    let report = Reporter::new(cx, object, counted)?;

    let related = Related::load(cx, object)?;
    let is_paused = is_paused(related.cluster.as_ref(), &object.metadata);
    report.paused(&mut object.status.progress, is_paused);
    if is_paused {
        return Ok(Next::Done);
    }

    let outcome = if object.metadata.is_deleting() {
        delete::delete(cx, object, &related).during(&DELETING)
    } else {
        let scope = Scope::new(cx, object, related, settings);
        scope.during(if is_provisioned { &OBSERVING } else { &INSTANCE }).and_then(|scope| {
            match is_provisioned {
                true => observe(cx, &scope, object, &report),
                false => provision(cx, &scope, object, &report),
            }
        })
    };
    report.conclude(&mut object.status.progress, outcome)
}

fn provision(cx: &mut Context, scope: &Scope, object: &mut LxcMachine, report: &Reporter) -> Outcome<Next> {
    if scope.record_intent(cx, object).during(&INSTANCE)? {
        return Ok(Next::Done);
    }
    let data_secret = await_turn(cx, scope).during(&INSTANCE)?;
    let addresses =
        scope.claim().launch(cx, |cx, purpose| blueprint::make(cx, scope, object, data_secret, purpose));
    if matches!(addresses, Err(Stop::Working(_))) {
        // It may be a new instance, in place of one that was lost halfway.
        object.status.progress.conditions.remove(bootstrap::STAGE.condition);
        object.status.load_balancer_configured = false;
    }
    set_addresses(object, &addresses.during(&INSTANCE)?);
    report.passed(&mut object.status.progress, &INSTANCE);

    // kubeadm needs the endpoint, so this comes before the wait for it.
    join_balancer(cx, scope, object).during(&BALANCER)?;
    bootstrap::follow(cx, scope, object, report)?;
    node::patch(cx, scope, object, report)?;

    // The conditions go first: with a provider ID, these steps are never looked at again.
    save_status(cx, object);
    cx.patch(&*object, json!({"spec": {"providerID": provider_id(object)}}));
    report.ready(&mut object.status.progress);
    Ok(Next::After(scope.settings.poll()))
}

/// A provisioned instance is never made again, nor started: its Machine must be replaced.
fn observe(cx: &mut Context, scope: &Scope, object: &mut LxcMachine, report: &Reporter) -> Outcome<Next> {
    let (name, next) = (object.name().to_owned(), Next::After(scope.settings.poll()));
    let state = scope.claim().find(cx).during(&OBSERVING)?.map(|(_, state)| state);
    if !object.metadata.has_finalizer(FINALIZER) {
        cx.add_finalizer(&*object, FINALIZER);
    }
    let Some(state) = state.as_ref().filter(|state| state.is_running()) else {
        let loss = match state {
            Some(state) => Stop::Setback(format!("instance {name} has the status {}", state.status)),
            None => Stop::Refused(format!("instance {name} no longer exists")),
        };
        object.status.progress.ready = false;
        report.stopped(&mut object.status.progress, &Stopped(&LOST, loss));
        return Ok(next);
    };
    set_addresses(object, &state.addresses());
    report.passed(&mut object.status.progress, &INSTANCE);
    report.ready(&mut object.status.progress);
    // The flag is lost in a move.
    join_balancer(cx, scope, object).during(&OBSERVING)?;
    // Newer Go providers set the provider ID first.
    if scope.lxc_cluster.spec.cloud_provider_node_patch == Some(true) {
        node::patch(cx, scope, object, report)?;
    }
    Ok(next)
}

/// Gives the name of the Secret with the bootstrap data.
fn await_turn<'a>(cx: &mut Context, scope: &'a Scope) -> Step<&'a str> {
    let waiting = |reason, message: &str| Err(Stop::Waiting(reason, message.into()));
    if !scope.cluster.status.initialization.infrastructure_provisioned {
        return waiting("WaitingForClusterInfrastructure", "the Cluster's infrastructure is not ready");
    }
    match scope.machine.spec.common.data_secret_name() {
        Some(name) => Ok(name),
        None if !scope.machine.is_control_plane() && !is_control_plane_initialized(cx, &scope.cluster)? => {
            waiting("WaitingForControlPlaneAvailable", "the control plane is not initialized")
        }
        None => waiting("WaitingForBootstrapData", "the Machine has no bootstrap data"),
    }
}

fn join_balancer(cx: &mut Context, scope: &Scope, object: &mut LxcMachine) -> Step<()> {
    if scope.machine.is_control_plane() && !object.status.load_balancer_configured {
        scope::await_balancer(cx, &scope.lxc_cluster, &scope.claim(), true)?;
        object.status.load_balancer_configured = true;
    }
    object.status.progress.conditions.remove(BALANCER.condition);
    Ok(())
}

/// An instance that is restarting has none for a moment, which is no news.
fn set_addresses(object: &mut LxcMachine, addresses: &[IpAddr]) {
    if addresses.is_empty() {
        return;
    }
    let name = MachineAddress { type_: AddressType::Hostname, address: object.name().into() };
    let both = |ip: &IpAddr| {
        [AddressType::InternalIP, AddressType::ExternalIP]
            .map(|type_| MachineAddress { type_, address: ip.to_string() })
    };
    object.status.addresses = [name].into_iter().chain(addresses.iter().flat_map(both)).collect();
}

/// Stages the status now, and not only as the plan's last write.
fn save_status(cx: &mut Context, object: &LxcMachine) {
    cx.patch_status(object, json!(object.status));
}

fn provider_id(object: &LxcMachine) -> String {
    format!("lxc:///{}", object.name())
}
