//! From one object to those above it. Any of them may be gone, which must not block a deletion.

use capstan_capi::Cluster;
use capstan_sdk::{Context, Get, List, Object, ObjectMeta, Resource, Result};

use crate::api::foreign::Machine;
use crate::api::{KKCluster, KKInstance, KKMachine};

/// Only what is read here, so that no other change to a Cluster wakes its machines.
const CLUSTER_FIELDS: &[&str] = &[
    "/metadata/annotations/kkcluster.infrastructure.cluster.x-k8s.io~1resume-after-upgrade",
    "/spec/clusterNetwork/apiServerPort",
    "/spec/infrastructureRef",
    "/spec/paused",
    "/status/initialization/infrastructureProvisioned",
];

pub fn cluster(cx: &mut Context, name: Option<&str>) -> Result<Option<Cluster>> {
    let name = name.filter(|name| !name.is_empty());
    name.map_or(Ok(None), |name| cx.get(Get::named(name).fields(CLUSTER_FIELDS)))
}

pub fn kk_cluster(cx: &mut Context, cluster: &Cluster) -> Result<Option<KKCluster>> {
    let reference = cluster.spec.infrastructure_ref.as_ref().filter(|it| it.is::<KKCluster>());
    reference.map_or(Ok(None), |reference| cx.get(&reference.name))
}

pub fn machine(cx: &mut Context, kk_machine: &ObjectMeta) -> Result<Option<Machine>> {
    kk_machine.find_owner(capstan_capi::GROUP, Machine::KIND).map_or(Ok(None), |owner| cx.get(&owner.name))
}

/// A restore from a backup can drop the owner reference.
pub fn kk_machine(cx: &mut Context, instance: &KKInstance) -> Result<Option<KKMachine>> {
    match instance.claimant() {
        Some(owner) => cx.get(&owner.name),
        None => bound_to(cx, instance.name()),
    }
}

/// The KKMachine whose `instanceID` is this.
pub fn bound_to(cx: &mut Context, instance: &str) -> Result<Option<KKMachine>> {
    Ok(cx.list(List::all().field_equals("/spec/instanceID", instance))?.pop())
}

pub fn machine_of(cx: &mut Context, instance: &KKInstance) -> Result<Option<Machine>> {
    kk_machine(cx, instance)?.map_or(Ok(None), |kk_machine| machine(cx, &kk_machine.metadata))
}
