//! Deleting an LXCMachine: out of the balancer first, then off the daemon.

use capstan_capi::CLUSTER_NAME_LABEL;
use capstan_sdk::{Context, List, Next, Object};

use super::FINALIZER;
use super::scope::{Related, await_balancer};
use crate::api::{LxcCluster, LxcMachine};
use crate::launch::Claim;
use crate::reconcile::identity;
use crate::render::{Role, Tags};
use crate::stop::{Step, Stop, invalid};

/// A balancer that is broken must not keep a machine for ever. Its health checks notice the loss.
const BALANCER_PATIENCE_SECONDS: i64 = 120;

pub fn delete(cx: &mut Context, object: &LxcMachine, related: &Related) -> Step<Next> {
    if !object.metadata.has_finalizer(FINALIZER) {
        return Ok(Next::Done);
    }
    let Some(cluster) = related.cluster_name.clone() else {
        return invalid(format!("nothing says whose instance this is; add the label {CLUSTER_NAME_LABEL}"));
    };
    let secret = secret_name(cx, object, related, &cluster)?;
    let daemon = identity::connect_to_clean_up(cx, &secret)?;
    let tags = Tags { cluster, namespace: object.metadata.namespace.clone(), role: None };
    let claim = Claim { daemon: &daemon, name: object.name().into(), tags };
    leave_balancer(cx, object, related, &claim)?;
    claim.remove(cx)?;
    cx.remove_finalizer(object, FINALIZER);
    Ok(Next::Done)
}

fn secret_name(cx: &mut Context, object: &LxcMachine, related: &Related, cluster: &str) -> Step<String> {
    if let Some(lxc_cluster) = &related.lxc_cluster {
        return identity::secret_name(lxc_cluster).map(Into::into);
    }
    let labelled = cx.list::<LxcCluster>(List::all().label(CLUSTER_NAME_LABEL, cluster))?;
    match (labelled.first(), object.metadata.annotations.get(identity::ANNOTATION)) {
        (Some(lxc_cluster), _) => identity::secret_name(lxc_cluster).map(Into::into),
        (None, Some(noted)) => Ok(noted.clone()),
        (None, None) => invalid(format!(
            "the LXCCluster is gone; name its Secret in the annotation {}",
            identity::ANNOTATION
        )),
    }
}

fn leave_balancer(cx: &mut Context, object: &LxcMachine, related: &Related, claim: &Claim) -> Step<()> {
    let (Some(cluster), Some(lxc_cluster)) = (&related.cluster, &related.lxc_cluster) else { return Ok(()) };
    let waited = object.metadata.deletion_timestamp.map_or(0, |time| cx.now().as_second() - time.as_second());
    if cluster.metadata.is_deleting()
        || lxc_cluster.metadata.is_deleting()
        || waited >= BALANCER_PATIENCE_SECONDS
    {
        return Ok(());
    }
    let instance = claim.daemon.instance(cx, &claim.name)?;
    if !instance.is_some_and(|instance| {
        claim.tags.mark(&instance.config) && Role::ControlPlane.is_in(&instance.config)
    }) {
        return Ok(());
    }
    await_balancer(cx, lxc_cluster, claim, false).map_err(|stop| Stop::Working(stop.message().into()))
}
