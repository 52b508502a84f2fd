//! The three controllers. A wait on another object has no timer: the pass has read that object, so
//! a change to it wakes the pass.

pub mod cluster;
pub mod instance;
pub mod machine;
mod owners;
mod report;

use capstan_capi::Cluster;
use capstan_sdk::{Context, Lock, Object, Target, Workload};
use serde_json::{Value, json};

use crate::api::{KK_CLUSTER_LABEL, KKCluster, KKInstance, UPGRADED, state};
use crate::version::Version;

fn workload(cluster: &Cluster) -> Workload {
    Workload::from_secret(cluster.object_name("kubeconfig"))
}

/// Sets an annotation, or removes it if the value is null.
fn annotate(cx: &mut Context, target: Target, key: &str, value: impl Into<Value>) {
    cx.patch(target, json!({"metadata": {"annotations": {key: value.into()}}}));
}

fn label_with(cx: &mut Context, object: &impl Object, kk_cluster: &KKCluster) {
    if object.meta().labels.get(KK_CLUSTER_LABEL).is_none_or(|name| name != kk_cluster.name()) {
        cx.patch(object, json!({"metadata": {"labels": {KK_CLUSTER_LABEL: kk_cluster.name()}}}));
    }
}

/// Whoever holds it is the one node that an upgrade works on.
fn upgrade_lock(cluster: &Cluster, holder: &KKInstance) -> Lock {
    let lock = Lock::new(cluster.object_name("lock"), "kkInstanceName", holder);
    lock.label(capstan_capi::CLUSTER_NAME_LABEL, cluster.name()).owner(cluster)
}

/// Whether an upgrade must wait for it.
fn takes_part_in_upgrade(instance: &KKInstance) -> bool {
    !instance.metadata.is_deleting() && !instance.is_untouched()
}

fn is_upgraded(instance: &KKInstance, target: Version) -> bool {
    instance.status.instance_state == state::RUNNING
        && instance.status.conditions.is_true(UPGRADED)
        && instance.kubelet_version().is_some_and(|version| target.is(version))
}
