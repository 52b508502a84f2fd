//! Claims a host, in two passes: the first creates its KKInstance, and the second binds to that.
//!
//! No lock is needed. Two KKMachines that pick one host nearly always pick one name, and the API
//! server refuses the second. If their names differ, at least one sees the other in its second pass
//! and lets go. Nothing touches a host before it is bound.

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Halt, Step};
use capstan_sdk::{Condition, Context, DynamicObject, Event, List, Object, ObjectMeta, Resource, Result};
use serde_json::json;

use super::{INSTANCE_READY, fail};
use crate::api::foreign::Machine;
use crate::api::{
    Host, INSTANCE_FINALIZER, InstanceSpec, KK_CLUSTER_LABEL, KKCluster, KKInstance, KKMachine, Progress,
    annotation,
};
use crate::reconcile::owners;
use crate::reconcile::report::unmet;

/// Who has which host. A change to anything else wakes no waiting KKMachine.
const CLAIM_FIELDS: &[&str] = &[
    "/metadata/deletionTimestamp",
    "/metadata/labels/kkcluster.infrastructure.cluster.x-k8s.io~1cluster-name",
    "/metadata/ownerReferences",
    "/spec/address",
    "/spec/auth/port",
    "/spec/internalAddress",
    "/spec/name",
];

pub fn advance(
    cx: &mut Context,
    cluster: &Cluster,
    kk_cluster: &KKCluster,
    machine: &Machine,
    kk_machine: &mut KKMachine,
) -> Step<Condition> {
    let started = |instance: &str| {
        unmet(INSTANCE_READY, "InstanceBootstrapStarted", "Info", format!("claiming KKInstance {instance}"))
    };
    let instances = cx.list::<KKInstance>(List::all().fields(CLAIM_FIELDS))?;
    if let Some(own) = instances.iter().find(|it| was_made_by(it, kk_machine) && !it.metadata.is_deleting()) {
        if instances.iter().any(|other| other.name() != own.name() && uses(other, &own.spec.host, kk_cluster))
        {
            cx.delete(own.target().at_any_version());
        } else {
            let provider_id = format!("kk:///{}/{}", cluster.name(), own.name());
            cx.patch(&*kk_machine, json!({"spec": {"providerID": provider_id, "instanceID": own.name()}}));
        }
        return Ok(started(own.name()));
    }
    if cx.is_releasing() {
        return Err(Halt::waiting("Releasing", "the claim is left to the controller that takes over"));
    }

    let chosen = if machine.spec.version.is_empty() {
        let message = "the Machine has no spec.version";
        fail(kk_machine, "CreateError", message);
        Err(message.into())
    } else if let Err(cause) = kk_cluster.spec.validate() {
        Err(format!("KKCluster {} is invalid: {cause}", kk_cluster.name()))
    } else {
        let none_free = || format!("no free host has one of the roles {:?}", kk_machine.spec.roles);
        choose(cx, kk_cluster, kk_machine, &instances)?.ok_or_else(none_free)
    };
    match chosen {
        Ok((name, host)) => {
            cx.create(&new_instance(&name, host, kk_cluster, machine, kk_machine));
            Ok(started(&name))
        }
        Err(message) => {
            cx.event(&*kk_machine, Event::warning("FailedCreate", &message));
            Ok(unmet(INSTANCE_READY, "InstanceBootstrapFailed", "Error", message))
        }
    }
}

/// The KKInstances that must be gone before the KKMachine is.
pub fn all_of(cx: &mut Context, kk_machine: &KKMachine) -> Result<Vec<KKInstance>> {
    let mut instances = cx.list::<KKInstance>(List::all().fields(CLAIM_FIELDS))?;
    let is_bound =
        |it: &KKInstance| kk_machine.instance_name() == Some(it.name()) && belongs_to(it, kk_machine);
    instances.retain(|instance| was_made_by(instance, kk_machine) || is_bound(instance));
    Ok(instances)
}

/// For the KKInstance that a provider ID names. UIDs do not survive a restore.
pub fn belongs_to(instance: &KKInstance, kk_machine: &KKMachine) -> bool {
    instance.claimant().is_none_or(|owner| owner.name == kk_machine.name())
}

fn was_made_by(instance: &KKInstance, kk_machine: &KKMachine) -> bool {
    instance.claimant().is_some_and(|owner| owner.uid == kk_machine.metadata.uid)
}

fn uses(instance: &KKInstance, host: &Host, kk_cluster: &KKCluster) -> bool {
    let taken = &instance.spec.host;
    let is_of_cluster =
        instance.metadata.labels.get(KK_CLUSTER_LABEL).is_some_and(|it| it == kk_cluster.name());
    taken.is_at(host)
        || is_of_cluster && (taken.internal_address == host.internal_address || taken.name == host.name)
}

/// The first free host of the first role that has one, and the name for its KKInstance.
fn choose(
    cx: &mut Context,
    kk_cluster: &KKCluster,
    kk_machine: &KKMachine,
    instances: &[KKInstance],
) -> Result<Option<(String, Host)>> {
    for role in &kk_machine.spec.roles {
        for host in kk_cluster.spec.nodes.hosts().filter(|host| host.roles.contains(role)) {
            if instances.iter().any(|instance| uses(instance, &host, kk_cluster)) {
                continue;
            }
            // Another cluster in the namespace may have a host of the same name.
            let names = [host.name.clone(), format!("{}.{}", host.name, kk_cluster.name())];
            let name = names.into_iter().find(|name| instances.iter().all(|it| it.name() != name));
            // A KKMachine keeps its host even if its KKInstance was deleted by hand.
            if let Some(name) = name
                && owners::bound_to(cx, &name)?.is_none()
            {
                return Ok(Some((name, host)));
            }
        }
    }
    Ok(None)
}

fn new_instance(
    name: &str,
    host: Host,
    kk_cluster: &KKCluster,
    machine: &Machine,
    kk_machine: &KKMachine,
) -> DynamicObject {
    let mut metadata =
        ObjectMeta::named(name).owner(kk_machine.controller_reference()).owner(kk_cluster.owner_reference());
    metadata.finalizers.push(INSTANCE_FINALIZER.into());
    metadata.labels = machine.metadata.labels.clone();
    metadata.annotations = kk_machine.metadata.annotations.clone();
    metadata.annotations.retain(|key, _| ![annotation::CLAIM, annotation::UPGRADE].contains(&key.as_str()));
    let metadata = metadata
        .label(CLUSTER_NAME_LABEL, &machine.spec.cluster_name)
        .label(KK_CLUSTER_LABEL, kk_cluster.name())
        .annotation(annotation::PROGRESS, Progress::Claimed.as_str());
    let spec = InstanceSpec {
        host: Host { auth: host.auth.without_values(), ..host },
        container_manager: kk_machine.spec.container_manager.with_defaults(),
        repository: kk_machine.spec.repository.clone(),
    };
    DynamicObject::new(KKInstance::API_VERSION, KKInstance::KIND, metadata).with("spec", json!(spec))
}
