//! What a cloud provider would do for the machine's Node.

use capstan_capi::AddressType;
use capstan_sdk::{Context, Get, List, Object, Resource, Workload, code};
use serde_json::{Value, json};

use super::scope::Scope;
use super::{provider_id, save_status};
use crate::api::LxcMachine;
use crate::reconcile::kinds::{Node, is_control_plane_initialized};
use crate::reconcile::report::{During, Outcome, Reporter, Stage, Stopped};
use crate::stop::{Step, Stop, invalid};

const STAGE: Stage = Stage::plain("NodePatched", "PatchingNode", "NodePatchFailed");
const TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";

pub fn patch(cx: &mut Context, scope: &Scope, object: &mut LxcMachine, report: &Reporter) -> Outcome<()> {
    let spec = &scope.lxc_cluster.spec;
    let is_wanted = spec.cloud_provider_node_patch.unwrap_or(scope.settings.node_patch)
        && !spec.skip_cloud_provider_node_patch;
    if is_wanted && !object.status.cloud_provider_node_patch_configured {
        let workload = Workload::from_secret(scope.cluster.object_name("kubeconfig"));
        let node = find(cx, scope, &workload, object).during(&STAGE)?;
        if node.spec.provider_id.is_empty() || node.spec.taints.iter().any(is_uninitialized) {
            let stopped = Stopped(
                &STAGE,
                match cx.failed_write().filter(|write| write.kind == Node::KIND) {
                    Some(write) if write.error.code() != code::CONFLICT => Stop::Setback(write.to_string()),
                    _ => Stop::Waiting(STAGE.working.0, format!("Node {} is being patched", node.name())),
                },
            );
            // A write that fails would keep the status from saying so.
            report.stopped(&mut object.status.progress, &stopped);
            save_status(cx, object);
            initialize(cx, &workload, &node, object);
            return Err(stopped);
        }
        object.status.cloud_provider_node_patch_configured = spec.cloud_provider_node_patch == Some(true);
    }
    object.status.progress.conditions.remove(STAGE.condition);
    Ok(())
}

/// Every wait here is ended by a read.
fn find(cx: &mut Context, scope: &Scope, workload: &Workload, object: &LxcMachine) -> Step<Node> {
    // Without a control plane provider, the Cluster counts as initialized only after this patch.
    if scope.cluster.spec.control_plane_ref.is_some() && !is_control_plane_initialized(cx, &scope.cluster)? {
        return Err(Stop::Waiting(
            "WaitingForControlPlaneAvailable",
            "the control plane is not initialized".into(),
        ));
    }
    let (name, id) = (object.name(), provider_id(object));
    let node = cx.get::<Node>(Get::named(name).in_cluster(workload)).map_err(|error| match error.code() {
        code::NOT_FOUND | code::UNAVAILABLE => {
            Stop::Waiting("WaitingForWorkloadCluster", error.message().into())
        }
        _ => error.into(),
    })?;
    match node {
        Some(node) if node.spec.provider_id.is_empty() || node.spec.provider_id == id => Ok(node),
        Some(node) => {
            invalid(format!("Node {name} has the provider ID {:?}, and not {id}", node.spec.provider_id))
        }
        // A kubelet that was given the provider ID may have registered under another name.
        None => (cx.list(List::all().field_equals("/spec/providerID", id).in_cluster(workload))?.pop())
            .ok_or_else(|| Stop::Waiting("WaitingForNode", format!("Node {name} does not exist yet"))),
    }
}

/// The taint goes last, since it is what says that the addresses are still to do.
fn initialize(cx: &mut Context, workload: &Workload, node: &Node, object: &LxcMachine) {
    let mut spec = json!({"providerID": provider_id(object)});
    if node.spec.taints.iter().any(is_uninitialized) {
        let internal =
            object.status.addresses.iter().filter(|address| address.type_ == AddressType::InternalIP);
        let missing =
            internal.map(|address| json!(address)).filter(|address| !node.status.addresses.contains(address));
        let addresses: Value = node.status.addresses.iter().cloned().chain(missing).collect();
        cx.patch_status(node, json!({"addresses": addresses})).in_cluster(workload);
        spec["taints"] = node.spec.taints.iter().filter(|taint| !is_uninitialized(taint)).cloned().collect();
    }
    cx.patch(node, json!({"spec": spec})).in_cluster(workload);
}

fn is_uninitialized(taint: &Value) -> bool {
    taint["key"] == TAINT && taint["effect"] == "NoSchedule"
}
