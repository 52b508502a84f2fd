//! One pass over a cluster. It makes nothing yet. When it does, add a finalizer first, as for machines.

use capstan_capi::{
    Cluster, ConditionWriter, Halt, MANAGED_BY_ANNOTATION, READY, Step, is_paused, load_owner,
};
use capstan_sdk::{Condition, Context, Next, Result};

use crate::CONTRACT;
use crate::api::InfraCluster;

pub fn reconcile(cx: &mut Context, infra: &mut InfraCluster) -> Result<Next> {
    if infra.metadata.is_deleting() || infra.metadata.annotations.contains_key(MANAGED_BY_ANNOTATION) {
        return Ok(Next::Done);
    }
    let cluster = load_owner::<Cluster>(cx, &infra.metadata);
    let conditions = ConditionWriter::new(cx, CONTRACT, &infra.metadata);
    let paused = is_paused(cluster.as_ref().ok(), &infra.metadata);
    conditions.set_paused(&mut infra.status.conditions, paused);
    if paused {
        return Ok(Next::Done);
    }

    let outcome = cluster.and_then(|_| provision(infra));
    let ready = match &outcome {
        Ok(()) => Condition::new(READY, true).reason("Ready"),
        Err(halt) => halt.condition(READY),
    };
    conditions.set(&mut infra.status.conditions, ready);
    outcome.map_or_else(Halt::into_next, |()| Ok(Next::Done))
}

fn provision(infra: &mut InfraCluster) -> Step<()> {
    let endpoint = &infra.spec.control_plane_endpoint;
    if endpoint.host.is_empty() || endpoint.port == 0 {
        return Err(Halt::invalid("NoEndpoint", "set the host and port of spec.controlPlaneEndpoint"));
    }
    infra.status.initialization.provisioned = true;
    Ok(())
}
