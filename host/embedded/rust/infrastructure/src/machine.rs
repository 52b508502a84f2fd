//! One pass over a machine.

use capstan_capi::{Cluster, ConditionWriter, Halt, Machine, READY, Step, is_paused, load_owner};
use capstan_sdk::{Condition, Context, Next, Object, Result};
use serde_json::json;

use crate::api::InfraMachine;
use crate::{CONTRACT, cloud};

const FINALIZER: &str = "{{name}}.infrastructure.cluster.x-k8s.io/instance";

pub fn reconcile(cx: &mut Context, infra: &mut InfraMachine) -> Result<Next> {
    let cluster = match Cluster::load_by_label(cx, infra) {
        // It may be paused, for all we know.
        Err(Halt::Failed(error)) => return Err(error),
        other => other,
    };
    let conditions = ConditionWriter::new(cx, CONTRACT, &infra.metadata);
    let paused = is_paused(cluster.as_ref().ok(), &infra.metadata);
    conditions.set_paused(&mut infra.status.conditions, paused);
    if paused {
        return Ok(Next::Done);
    }
    // Before anything that needs the owners, which may be gone.
    if infra.metadata.is_deleting() {
        return delete(cx, infra);
    }

    let outcome = cluster.and_then(|cluster| provision(cx, infra, &cluster));
    let ready = match &outcome {
        Ok(()) => Condition::new(READY, true).reason("Ready"),
        Err(halt) => halt.condition(READY),
    };
    conditions.set(&mut infra.status.conditions, ready);
    outcome.map_or_else(Halt::into_next, |()| Ok(Next::Done))
}

fn provision(cx: &mut Context, infra: &mut InfraMachine, cluster: &Cluster) -> Step<()> {
    let machine: Machine = load_owner(cx, &infra.metadata)?;
    // Stored before there is an instance, so that none can be left behind.
    if !infra.metadata.has_finalizer(FINALIZER) {
        cx.add_finalizer(infra.target(), FINALIZER);
        return Err(Halt::waiting("Provisioning", "adding the finalizer"));
    }
    // The cloud is the truth, not the status, which a move or a restore drops.
    let Some(instance) = cloud::find(cx, infra)? else {
        create(cx, infra, &machine, cluster)?;
        return Err(Halt::waiting("Provisioning", "the instance is starting"));
    };
    cx.patch(infra.target(), json!({"spec": {"providerID": instance.provider_id}}));
    infra.status.addresses = instance.addresses;
    infra.status.initialization.provisioned = true;
    Ok(())
}

fn create(cx: &mut Context, infra: &InfraMachine, machine: &Machine, cluster: &Cluster) -> Step<()> {
    if infra.spec.provider_id.is_some() {
        return Err(Halt::invalid("InstanceGone", "the instance no longer exists; delete the Machine"));
    }
    if !cluster.status.initialization.infrastructure_provisioned {
        return Err(Halt::waiting("WaitingForInfrastructure", "the Cluster's infrastructure is not ready"));
    }
    let Some(data_secret) = machine.spec.data_secret_name() else {
        return Err(Halt::waiting("WaitingForBootstrapData", "the Machine has no boot data yet"));
    };
    Ok(cloud::create(cx, infra, data_secret)?)
}

fn delete(cx: &mut Context, infra: &InfraMachine) -> Result<Next> {
    // Without the finalizer the instance is not this object's: `clusterctl move` removes it first.
    if !infra.metadata.has_finalizer(FINALIZER) {
        return Ok(Next::Done);
    }
    if cloud::find(cx, infra)?.is_some() {
        cloud::destroy(cx, infra)?;
    } else {
        cx.remove_finalizer(infra, FINALIZER);
    }
    Ok(Next::Done)
}
