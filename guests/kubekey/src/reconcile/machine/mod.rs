//! One pass over a KKMachine.

mod claim;

use capstan_capi::{AddressType, Cluster, Halt, MachineAddress, READY, Step, is_paused};
use capstan_sdk::{Condition, ConditionStatus, Context, Event, Get, Next, Object, Result, code};
use serde_json::json;

use super::report::{Reporter, cause, refused_write, unmet};
use super::{label_with, owners, workload};
use crate::api::foreign::{Machine, Node};
use crate::api::{KKInstance, KKMachine, MACHINE_FINALIZER, annotation, state};

const INSTANCE_READY: &str = "InstanceReady";

pub fn reconcile(cx: &mut Context, kk_machine: &mut KKMachine) -> Result<Next> {
    let machine = owners::machine(cx, &kk_machine.metadata)?;
    let cluster = owners::cluster(cx, machine.as_ref().map(|machine| machine.spec.cluster_name.as_str()))?;
    let report = Reporter::new(cx, kk_machine)?;
    let is_paused =
        is_paused(cluster.as_ref().filter(|it| !holds_up_upgrade(it, kk_machine)), &kk_machine.metadata);
    report.paused(&mut kk_machine.status.conditions, is_paused);
    let has_failed =
        kk_machine.status.failure_reason.is_some() || kk_machine.status.failure_message.is_some();
    let is_deleting = kk_machine.metadata.is_deleting();
    if is_paused || (has_failed && !is_deleting) {
        return Ok(Next::Done);
    }
    report_refusal(cx, &report, kk_machine);

    let outcome = match (machine, cluster) {
        _ if is_deleting => delete(cx, kk_machine),
        (Some(machine), Some(cluster)) => provide(cx, &report, &cluster, &machine, kk_machine),
        (Some(_), None) => Err(Halt::waiting("WaitingForCluster", "the Machine's Cluster does not exist")),
        (None, _) => Err(Halt::waiting("WaitingForOwner", "no Machine owns this object yet")),
    };
    let (condition, next) = match outcome {
        Ok(condition) => (condition, Ok(Next::Done)),
        Err(halt) => (halt.condition(INSTANCE_READY), halt.into_next()),
    };
    report.set(&mut kk_machine.status.conditions, condition);
    report.summarise(&mut kk_machine.status.conditions, INSTANCE_READY);
    next
}

/// An upgrade runs while its Cluster is paused, and waits for each new Node to get its provider ID.
fn holds_up_upgrade(cluster: &Cluster, kk_machine: &KKMachine) -> bool {
    cluster.metadata.annotations.contains_key(annotation::RESUME)
        && kk_machine.instance_name().is_some()
        && !kk_machine.status.ready
        && !kk_machine.metadata.is_deleting()
}

/// Does the next step, and says what `InstanceReady` is then.
fn provide(
    cx: &mut Context,
    report: &Reporter,
    cluster: &Cluster,
    machine: &Machine,
    kk_machine: &mut KKMachine,
) -> Step<Condition> {
    let Some(kk_cluster) = owners::kk_cluster(cx, cluster)? else {
        return Err(Halt::waiting("WaitingForClusterInfrastructure", "the Cluster has no KKCluster"));
    };
    label_with(cx, kk_machine, &kk_cluster);
    if kk_machine.instance_name().is_none() {
        if !cluster.status.initialization.infrastructure_provisioned {
            return Err(Halt::waiting("WaitingForClusterInfrastructure", "the KKCluster is not ready"));
        }
        if machine.data_secret_name().is_none() {
            return Err(Halt::waiting("WaitingForBootstrapData", "the Machine has no boot data yet"));
        }
    }
    if !kk_machine.metadata.has_finalizer(MACHINE_FINALIZER) {
        cx.add_finalizer(&*kk_machine, MACHINE_FINALIZER);
    }
    let Some(name) = kk_machine.instance_name() else {
        return claim::advance(cx, cluster, &kk_cluster, machine, kk_machine);
    };

    let Some(instance) = cx.get::<KKInstance>(name)?.filter(|it| claim::belongs_to(it, kk_machine)) else {
        let message = format!("KKInstance {name} does not exist, or is another KKMachine's");
        kk_machine.status.ready = false;
        return Ok(unknown("InstanceNotFound", message));
    };
    if kk_machine.spec.instance_id != instance.name() {
        cx.patch(&*kk_machine, json!({"spec": {"instanceID": instance.name()}}));
    }
    mirror(cx, report, cluster, &instance, kk_machine)
}

fn mirror(
    cx: &mut Context,
    report: &Reporter,
    cluster: &Cluster,
    instance: &KKInstance,
    kk_machine: &mut KKMachine,
) -> Step<Condition> {
    let instance_state = instance.status.instance_state.as_str();
    kk_machine.status.instance_state = instance_state.into();
    let reason = match instance_state {
        state::RUNNING => {
            set_provider_id(cx, cluster, instance, &kk_machine.spec.provider_id)?;
            let address = instance.spec.host.internal_address.clone();
            kk_machine.status.addresses = vec![MachineAddress { type_: AddressType::InternalIP, address }];
            kk_machine.status.ready = true;
            kk_machine.status.initialization = report.initialization();
            return Ok(Condition::new(INSTANCE_READY, true).reason(INSTANCE_READY));
        }
        "" | state::PENDING | state::BOOTSTRAPPING => "InstanceNotReady",
        state::CLEANING | state::CLEANED => "InstanceCleaned",
        state::UPGRADING => "InstanceInPlaceUpgrading",
        other => {
            let message = format!("KKInstance {} is in the unknown state {other:?}", instance.name());
            cx.event(&*kk_machine, Event::warning("InstanceUnhandledState", &message));
            fail(kk_machine, "UpdateError", &message);
            return Ok(unknown("InstanceUnhandledState", message));
        }
    };
    kk_machine.status.ready = false;
    Ok(unmet(INSTANCE_READY, reason, "Warning", about(instance)))
}

fn set_provider_id(
    cx: &mut Context,
    cluster: &Cluster,
    instance: &KKInstance,
    provider_id: &str,
) -> Step<()> {
    let (name, workload) = (&instance.spec.host.name, workload(cluster));
    let waiting = |message| Halt::waiting("WaitingForNode", message);
    let node = match cx.get::<Node>(Get::named(name).fields(&["/spec/providerID"]).in_cluster(&workload)) {
        Ok(node) => node.ok_or_else(|| waiting(format!("Node {name} does not exist")))?,
        // The pass wakes when the Secret or the cluster is there.
        Err(error) if [code::NOT_FOUND, code::UNAVAILABLE].contains(&error.code()) => {
            return Err(waiting(format!("cannot read Node {name}: {error}")));
        }
        Err(error) => return Err(error.context(format!("cannot read Node {name}")).into()),
    };
    if node.spec.provider_id.is_empty() {
        let patch = json!({"spec": {"providerID": provider_id}});
        cx.patch(node.target().at_any_version(), patch).in_cluster(&workload);
    } else if node.spec.provider_id != provider_id {
        let message =
            format!("Node {name} has the provider ID {:?}, which cannot change", node.spec.provider_id);
        return Err(Halt::invalid("ProviderIDConflict", message));
    }
    Ok(())
}

fn delete(cx: &mut Context, kk_machine: &mut KKMachine) -> Step<Condition> {
    let instances = claim::all_of(cx, kk_machine)?;
    for instance in instances.iter().filter(|instance| !instance.metadata.is_deleting()) {
        cx.delete(instance.target().at_any_version());
        let message = format!("deleted KKInstance {}", instance.name());
        cx.event(&*kk_machine, Event::normal("SuccessfulCleaned", message));
    }
    if let Some(first) = instances.first() {
        let whole = cx.get::<KKInstance>(first.name())?;
        return Ok(unmet(INSTANCE_READY, "Deleting", "Info", about(whole.as_ref().unwrap_or(first))));
    }
    if kk_machine.metadata.has_finalizer(MACHINE_FINALIZER) {
        cx.remove_finalizer(&*kk_machine, MACHINE_FINALIZER);
    }
    Ok(unmet(INSTANCE_READY, "Deleted", "Info", "it has no KKInstance"))
}

fn report_refusal(cx: &mut Context, report: &Reporter, kk_machine: &KKMachine) {
    let Some(write) = refused_write(cx) else { return };
    let (reason, severity, event) = match (write.operation.as_str(), write.kind.as_str()) {
        ("create", _) => ("InstanceBootstrapFailed", "Error", Some("FailedCreate")),
        ("delete", _) => ("DeletingFailed", "Warning", Some("FailedDelete")),
        (_, "Node") => ("WaitingForNode", "Warning", None),
        _ => return,
    };
    let failure = unmet(INSTANCE_READY, reason, severity, write.to_string());
    report.refusal(cx, kk_machine, &kk_machine.status.conditions, failure);
    if let Some(event) = event {
        cx.event(kk_machine, Event::warning(event, write.to_string()));
    }
}

fn about(instance: &KKInstance) -> String {
    let state = crate::api::or(&instance.status.instance_state, state::PENDING);
    format!("KKInstance {}: {}", instance.name(), cause(&instance.status.conditions, READY).unwrap_or(state))
}

fn unknown(reason: &str, message: String) -> Condition {
    Condition::new(INSTANCE_READY, ConditionStatus::Unknown).reason(reason).message(message)
}

fn fail(kk_machine: &mut KKMachine, reason: &str, message: &str) {
    kk_machine.status.ready = false;
    kk_machine.status.failure_reason = Some(reason.into());
    kk_machine.status.failure_message = Some(message.into());
}
