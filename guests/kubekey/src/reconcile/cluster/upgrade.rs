//! A KKCluster's part in an upgrade: pause the Cluster, call the KKInstances, and wait for them.

use std::collections::BTreeSet;

use capstan_capi::{Cluster, Halt, Reference};
use capstan_sdk::{Context, Event, Get, Next, Object, OwnerReference, Resource, Result, group_of};
use serde_json::{Value, json};

use super::instances_of;
use crate::api::foreign::{CONTROL_PLANE_GROUP, CORE};
use crate::api::{KKCluster, KKInstance, UPGRADED, annotation};
use crate::reconcile::report::{Aspect, Reporter, cause, refused_write, unmet};
use crate::reconcile::{annotate, is_upgraded, owners, takes_part_in_upgrade, upgrade_lock};
use crate::stop::{Stop, Work};
use crate::version::{Version, with_v};

const CALLED: Aspect = Aspect::new("CallKKInstanceInPlaceUpgrade", "KKInstanceObjectNotUpdated", "Warning");
const COMPLETED: &str = "AllKKInstancesUpgradeCompleted";
const UPGRADE_POINTER: &str =
    "/metadata/annotations/kkcluster.infrastructure.cluster.x-k8s.io~1in-place-upgrade-version";

pub fn reconcile(
    cx: &mut Context,
    report: &Reporter,
    cluster: &Cluster,
    kk_cluster: &mut KKCluster,
) -> Result<Next> {
    let Some(version) = kk_cluster.metadata.annotations.get(annotation::UPGRADE).map(|text| with_v(text))
    else {
        return wind_up(cx, cluster, kk_cluster).map(|()| Next::Done);
    };
    if let Some(write) = refused_write(cx).filter(|write| write.kind != KKCluster::KIND) {
        report.refusal(cx, kk_cluster, &kk_cluster.status.conditions, CALLED.failure(write.to_string()));
        cx.event(&*kk_cluster, Event::warning("FailedUpdateKKInstance", write.to_string()));
    }
    match advance(cx, report, cluster, kk_cluster, &version) {
        Ok(()) => Ok(Next::Done),
        Err(stop) => report.stopped(&mut kk_cluster.status.conditions, CALLED, stop),
    }
}

fn advance(
    cx: &mut Context,
    report: &Reporter,
    cluster: &Cluster,
    kk_cluster: &mut KKCluster,
    version: &str,
) -> Work {
    let mut instances = cx.list::<KKInstance>(instances_of(kk_cluster))?;
    instances.retain(takes_part_in_upgrade);
    instances.sort_by_key(|instance| !instance.is_control_plane());

    let noted = cluster.metadata.annotations.get(annotation::RESUME);
    let is_called = instances.iter().any(|instance| instance.annotation(annotation::UPGRADE).is_some());
    if cx.is_releasing() && noted.is_none() && !is_called {
        return Ok(());
    }
    let target = check(version, &instances)?;
    // An upgrade that is under way with no note is upstream's, which always pauses.
    let resumes = !cluster.spec.paused || noted.map_or(is_called, |noted| noted == "true");

    let conditions = &mut kk_cluster.status.conditions;
    let Some(unfinished) = instances.iter().find(|instance| !is_upgraded(instance, target)) else {
        set_owners_version(cx, &instances, version)?;
        if resumes && cluster.spec.paused {
            cx.patch(cluster, json!({"spec": {"paused": false}}));
        }
        report.met(conditions, CALLED.type_);
        report.met(conditions, COMPLETED);
        // The conditions are stored first: without the annotation, no pass would set them.
        let status = json!({"conditions": conditions});
        cx.patch_status(&*kk_cluster, status);
        annotate(cx, kk_cluster.target(), annotation::UPGRADE, Value::Null);
        return Ok(());
    };

    if noted.is_none() && !is_called {
        // kubeadm's bootstrap provider leaves a lock of the same name behind.
        cx.clear_lock(&upgrade_lock(cluster, unfinished));
    }
    if noted.is_none() || !cluster.spec.paused {
        let note = json!({"annotations": {annotation::RESUME: resumes.to_string()}});
        cx.patch(cluster, json!({"metadata": note, "spec": {"paused": true}}));
    }
    for instance in instances.iter().filter(|it| it.annotation(annotation::UPGRADE) != Some(version)) {
        annotate(cx, instance.target().at_any_version(), annotation::UPGRADE, version);
    }
    report.met(conditions, CALLED.type_);

    let left = instances.iter().filter(|instance| !is_upgraded(instance, target)).count();
    let mut message = format!("{left} of {} KKInstances are not at {version} yet", instances.len());
    let has_trouble = |instance: &&KKInstance| {
        let reason = instance.status.conditions.get(UPGRADED).and_then(|it| it.reason.as_deref());
        reason.is_some_and(|reason| !reason.starts_with("Waiting")) && !is_upgraded(instance, target)
    };
    if let Some(instance) = instances.iter().find(has_trouble)
        && let Some(cause) = cause(&instance.status.conditions, UPGRADED)
    {
        message = format!("{message}; {}: {cause}", instance.name());
    }
    report.set(conditions, unmet(COMPLETED, "WaitingForKKInstancesUpgrade", "Info", message));
    let waiting = format!("waiting for all KKInstances to reach {version}");
    cx.event(&*kk_cluster, Event::warning("KKInstanceInPlaceUpgradeUnFinished", waiting));
    Ok(())
}

fn check(version: &str, instances: &[KKInstance]) -> Work<Version> {
    let invalid = |message| Stop::from(Halt::invalid("InvalidUpgrade", message));
    let target =
        Version::parse(version).ok_or_else(|| invalid(format!("{version:?} is not a version x.y.z")))?;
    if !instances.iter().any(KKInstance::is_control_plane) {
        return Err(Stop::waiting("WaitingForControlPlane", "no KKInstance is a control plane yet"));
    }
    for instance in instances {
        let name = instance.name();
        let no_node = || Stop::waiting("WaitingForNode", format!("KKInstance {name} has no Node yet"));
        let kubelet = instance.kubelet_version().ok_or_else(no_node)?;
        target.check_upgrade_from(kubelet).map_err(|cause| invalid(format!("KKInstance {name}: {cause}")))?;
    }
    Ok(target)
}

/// Otherwise they would replace the Machines once the Cluster goes on.
fn set_owners_version(cx: &mut Context, instances: &[KKInstance], version: &str) -> Work {
    let mut pending: Vec<OwnerReference> = Vec::new();
    for instance in instances {
        let machine = owners::machine_of(cx, instance)?;
        pending.extend(machine.into_iter().flat_map(|machine| machine.metadata.owner_references));
    }
    let mut seen = BTreeSet::new();
    while let Some(OwnerReference { api_version, kind, name, .. }) = pending.pop() {
        if !seen.insert((kind.clone(), name.clone())) {
            continue;
        }
        let fields = &["/metadata/ownerReferences"];
        let (owner, spec) = match (group_of(&api_version), kind.as_str()) {
            (capstan_capi::GROUP, "MachineSet" | "MachineDeployment") => (
                cx.get_dynamic(CORE, &kind, Get::named(name).fields(fields))?,
                json!({"template": {"spec": {"version": version}}}),
            ),
            (CONTROL_PLANE_GROUP, _) => {
                let reference = Reference { api_group: CONTROL_PLANE_GROUP.into(), kind, name };
                (reference.get(cx, Some(fields))?, json!({"version": version}))
            }
            _ => continue,
        };
        if let Some(owner) = owner {
            cx.patch(owner.target().at_any_version(), json!({"spec": spec}));
            pending.extend(owner.metadata.owner_references);
        }
    }
    Ok(())
}

/// Removes what an upgrade leaves behind, whether it is over or was called off.
fn wind_up(cx: &mut Context, cluster: &Cluster, kk_cluster: &mut KKCluster) -> Result<()> {
    let instances = cx.list::<KKInstance>(instances_of(kk_cluster).fields(&[UPGRADE_POINTER]))?;
    let called: Vec<_> = instances.iter().filter(|it| it.annotation(annotation::UPGRADE).is_some()).collect();
    for instance in &called {
        annotate(cx, instance.target().at_any_version(), annotation::UPGRADE, Value::Null);
    }
    if let Some(noted) = cluster.metadata.annotations.get(annotation::RESUME) {
        if let Some(anyone) = instances.first() {
            cx.clear_lock(&upgrade_lock(cluster, anyone));
        }
        annotate(cx, cluster.target(), annotation::RESUME, Value::Null);
        if noted == "true" && cluster.spec.paused {
            let message = "the Cluster stays paused, because its Machines may now differ from their owners";
            cx.event(&*kk_cluster, Event::warning("InPlaceUpgradeCalledOff", message));
        }
    }
    let conditions = &mut kk_cluster.status.conditions;
    for type_ in [CALLED.type_, COMPLETED] {
        if !conditions.is_true(type_) {
            conditions.remove(type_);
        }
    }
    Ok(())
}
