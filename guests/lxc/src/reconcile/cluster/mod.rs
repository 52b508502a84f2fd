//! The pass over an LXCCluster.

mod members;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, GROUP, MANAGED_BY_ANNOTATION, is_paused};
use capstan_sdk::{Condition, Context, List, Next, Object, Resource, Result};
use serde_json::json;

use super::kinds::{self, Machine};
use super::report::{During, OBSERVING, Outcome, Reporter, Stage};
use super::{identity, profile};
use crate::api::{LxcCluster, LxcMachine};
use crate::balancer::Balancer;
use crate::daemon::Daemon;
use crate::render::Tags;
use crate::settings::Settings;
use crate::stop::{Step, Stop};

const FINALIZER: &str = "lxccluster.infrastructure.cluster.x-k8s.io";
/// Says that nothing is left on the daemon, so that the last writes can be repeated without the Secret.
const EMPTIED: &str = "lxc.capstan.dev/emptied";

const BALANCER: Stage = Stage {
    condition: "LoadBalancerAvailable",
    working: ("LoadBalancerProvisioning", "Info"),
    failed: "LoadBalancerProvisioningFailed",
    aborted: "LoadBalancerProvisioningAbortedReason",
};
const PROFILE: Stage = Stage {
    aborted: "KubeadmProfileCreationAborted",
    ..Stage::plain("KubeadmProfileAvailable", "CreatingKubeadmProfile", "KubeadmProfileCreationFailed")
};
const DELETING: Stage = Stage::deleting(BALANCER.condition);

pub fn reconcile(cx: &mut Context, object: &mut LxcCluster) -> Result<Next> {
    let settings: Settings = cx.settings()?;
    let owner = object.metadata.find_owner(GROUP, Cluster::KIND).map(|owner| owner.name.clone());
    let cluster = owner.as_ref().map(|name| kinds::cluster(cx, name)).transpose()?.flatten();
    let is_paused = is_paused(cluster.as_ref(), &object.metadata);
    let is_foreign = object.metadata.annotations.contains_key(MANAGED_BY_ANNOTATION);
    // A move pauses the cluster and then removes it without a pass, which would leave the Secret held.
    if is_paused || is_foreign || cx.is_releasing() {
        identity::let_go(cx, object)?;
    }
    if is_foreign {
        return Ok(Next::Done);
    }

    let mut counted = vec![BALANCER.condition];
    counted.extend(has_profile(object, &settings).then_some(PROFILE.condition));
    counted.retain(|_| !is_provisioned(object) && !object.metadata.is_deleting());
    let report = Reporter::new(cx, object, counted)?;
    report.paused(&mut object.status, is_paused);
    if is_paused {
        return Ok(Next::Done);
    }

    let name = owner.or_else(|| kinds::cluster_label(&object.metadata).map(Into::into));
    let tags =
        Tags { cluster: name.unwrap_or_default(), namespace: object.metadata.namespace.clone(), role: None };
    let outcome = if object.metadata.is_deleting() {
        delete(cx, object, &tags).during(&DELETING)
    } else if cluster.is_some() {
        provision(cx, object, &tags, &settings, &report)
    } else {
        Err(Stop::Waiting("WaitingForOwner", "no Cluster owns this object yet".into())).during(&BALANCER)
    };
    report.conclude(&mut object.status, outcome)
}

fn provision(
    cx: &mut Context,
    object: &mut LxcCluster,
    tags: &Tags,
    settings: &Settings,
    report: &Reporter,
) -> Outcome<Next> {
    let daemon = connect(cx, object).during(if is_provisioned(object) { &OBSERVING } else { &BALANCER })?;
    // Nothing is made until both finalizers are in place.
    let is_new = !object.metadata.has_finalizer(FINALIZER);
    if is_new {
        cx.add_finalizer(&*object, FINALIZER);
    }
    let took_hold = !cx.is_releasing() && identity::hold(cx, object).during(&BALANCER)?;
    if is_new || took_hold {
        return Ok(Next::Done);
    }

    if has_profile(object, settings) {
        profile::ensure(cx, &daemon, object, tags, settings).during(&PROFILE)?;
        report.passed(&mut object.status, &PROFILE);
    } else if settings.cluster_profile {
        report.set(
            &mut object.status,
            Condition::new(PROFILE.condition, false).reason("KubeadmProfileDisabled"),
        );
    }

    let balancer = Balancer::of(object, &daemon, tags).during(&BALANCER)?;
    let host = balancer
        .ensure(cx, settings, &|cx, present| members::choose(cx, &daemon, tags, present))
        .during(&BALANCER)?;
    if object
        .spec
        .control_plane_endpoint
        .as_ref()
        .is_none_or(|endpoint| endpoint.host.is_empty() || endpoint.port == 0)
    {
        cx.patch(&*object, json!({"spec": {"controlPlaneEndpoint": {"host": host, "port": balancer.port}}}));
    }
    report.passed(&mut object.status, &BALANCER);
    report.ready(&mut object.status);
    Ok(Next::After(settings.poll()))
}

fn delete(cx: &mut Context, object: &LxcCluster, tags: &Tags) -> Step<Next> {
    if !object.metadata.has_finalizer(FINALIZER) {
        identity::let_go(cx, object)?;
        return Ok(Next::Done);
    }
    if object.metadata.annotations.get(EMPTIED) != Some(&object.metadata.uid) {
        let daemon = identity::connect_to_clean_up(cx, identity::secret_name(object)?)?;
        Balancer::remove(cx, object, &daemon, tags)?;
        await_machines(cx, tags)?;
        profile::remove(cx, &daemon, object, tags)?;
        cx.patch(object, json!({"metadata": {"annotations": {EMPTIED: object.metadata.uid}}}));
    }
    identity::let_go(cx, object)?;
    cx.remove_finalizer(object, FINALIZER);
    Ok(Next::Done)
}

/// The machines need this object and its Secret in order to go.
fn await_machines(cx: &mut Context, tags: &Tags) -> Step<()> {
    let query = || List::all().label(CLUSTER_NAME_LABEL, &tags.cluster).fields(&["/metadata/name"]);
    let machine = cx.list::<Machine>(query())?.first().map(|machine| format!("Machine {}", machine.name()));
    let own = cx.list::<LxcMachine>(query())?.first().map(|machine| format!("LXCMachine {}", machine.name()));
    machine.or(own).map_or(Ok(()), |left| Err(Stop::Waiting("Deleting", format!("{left} still exists"))))
}

fn connect(cx: &mut Context, object: &LxcCluster) -> Step<Daemon> {
    let daemon = identity::connect(cx, identity::secret_name(object)?)?;
    daemon.server(cx)?;
    Ok(daemon)
}

fn has_profile(object: &LxcCluster, settings: &Settings) -> bool {
    settings.uses_profile() && !object.spec.skip_default_kubeadm_profile
}

fn is_provisioned(object: &LxcCluster) -> bool {
    object.status.ready || object.status.initialization.as_ref().is_some_and(|steps| steps.provisioned)
}
