//! The end of a control plane. It needs no Cluster, and makes no call: etcd goes as a whole.

use capstan_capi::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, Cluster, GROUP, Step};
use capstan_sdk::{Context, List, Next, Object, Resource};
use serde_json::json;

use super::changes::annotate;
use super::kinds::Machine;
use super::scope::{machines_of, other_controller};
use super::status::Reporter;
use super::{marks, parts};
use crate::api::TalosControlPlane;

pub fn delete(cx: &mut Context, tcp: &mut TalosControlPlane, report: &Reporter) -> Step<Next> {
    let machines = machines(cx, tcp)?;
    for machine in &machines {
        let target = machine.target().at_any_version();
        if machine.metadata.annotations.contains_key(marks::HOOK) {
            annotate(cx, target.clone(), json!({marks::HOOK: null}));
        }
        if !machine.metadata.is_deleting() {
            cx.delete(target);
        }
    }
    for draft in parts::drafts(cx, tcp)? {
        if machines.iter().all(|machine| machine.name() != draft.name()) {
            parts::delete_infrastructure(cx, tcp, &draft)?;
            cx.delete(&draft);
        }
    }
    if machines.is_empty() {
        cx.remove_finalizer(&*tcp, marks::FINALIZER);
    } else {
        report.deleting(tcp, machines.len());
    }
    Ok(Next::Done)
}

/// A stray second control plane must not take the first one's Machines with it.
fn machines(cx: &mut Context, tcp: &TalosControlPlane) -> Step<Vec<Machine>> {
    let owner = tcp.metadata.find_owner(GROUP, Cluster::KIND).map(|owner| &owner.name);
    let cluster = owner.or(tcp.metadata.labels.get(CLUSTER_NAME_LABEL));
    let query = cluster.map_or_else(|| List::all().label(CONTROL_PLANE_LABEL, ""), |name| machines_of(name));
    let mut machines: Vec<Machine> = cx.list(query)?;
    let is_controlled =
        |it: &Machine| it.metadata.owner_references.iter().any(|owner| owner.controller == Some(true));
    machines.retain(|it| other_controller(it, tcp).is_none() && (owner.is_some() || is_controlled(it)));
    Ok(machines)
}
