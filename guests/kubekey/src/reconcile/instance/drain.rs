//! Empties a Node before its kubelet restarts. A cordon that a person set stays.

use capstan_sdk::{Context, Event, List, Object};
use serde_json::json;

use super::scope::Scope;
use crate::api::foreign::{Node, Pod, SKIP_DRAIN};
use crate::api::{KKInstance, annotation};
use crate::reconcile::report::{Reporter, unmet, warn};
use crate::stop::{Stop, Work};

pub const DRAINED: &str = "DrainingSucceeded";
const FAILED: &str = "FailedDrainNode";
/// After this long, the Pods that remain are worth an Event.
const PATIENCE_SECONDS: u64 = 20;
const EVICTIONS_IN_A_PASS: usize = 32;

pub fn drain(
    cx: &mut Context,
    report: &Reporter,
    scope: &Scope,
    instance: &mut KKInstance,
    node: &Node,
) -> Work {
    if scope.machine.metadata.annotations.contains_key(SKIP_DRAIN) {
        return Ok(());
    }
    let draining = |message: &str| unmet(DRAINED, "Draining", "Info", message);
    let conditions = &mut instance.status.conditions;
    if !node.metadata.annotations.contains_key(annotation::UNCORDON) {
        if !node.spec.unschedulable && conditions.get(DRAINED).is_some() {
            // The cordon was undone, so the earlier drain and its time no longer count.
            conditions.remove(DRAINED);
            return Err(Stop::Recorded);
        }
        // A drain that is under way with no note is upstream's, which always cordons.
        let is_upstreams = conditions.get(DRAINED).is_some() && !conditions.is_true(DRAINED);
        let note = json!({annotation::UNCORDON: (!node.spec.unschedulable || is_upstreams).to_string()});
        let patch = json!({"metadata": {"annotations": note}, "spec": {"unschedulable": true}});
        cx.patch(node, patch).in_cluster(&scope.workload);
        report.set(conditions, draining("cordoning the Node"));
        return Err(Stop::Busy("draining the Node".into()));
    }
    if conditions.is_true(DRAINED) {
        return Ok(());
    }

    let on_node = List::all().in_all_namespaces().field_equals("/spec/nodeName", node.name());
    let pods = cx.list::<Pod>(on_node.live().in_cluster(&scope.workload));
    let mut pods = pods.map_err(|error| warn(cx, instance, FAILED, error.into()))?;
    // A Pod that came after the cordon tolerates it, and so would each of its replacements.
    let cordoned = instance.status.conditions.get(DRAINED).and_then(|it| it.last_transition_time);
    let is_newer = |pod: &Pod| cordoned.is_some() && pod.metadata.creation_timestamp > cordoned;
    pods.retain(|pod| !pod.is_bound_to_node() && !is_newer(pod));
    let Some(first) = pods.first() else {
        report.met(&mut instance.status.conditions, DRAINED);
        cx.event(&*instance, Event::normal("SuccessfulDrainNode", format!("drained Node {}", node.name())));
        return Err(Stop::Recorded);
    };

    let message =
        format!("waiting for {} Pods, such as {}/{}", pods.len(), first.metadata.namespace, first.name());
    let waited = report.seconds_unmet(&instance.status.conditions, DRAINED);
    if waited >= PATIENCE_SECONDS {
        cx.event(&*instance, Event::warning(FAILED, &message));
    }
    let limit = u64::try_from(scope.machine.spec.deletion.node_drain_timeout_seconds).unwrap_or_default();
    if limit > 0 && waited >= limit {
        report.met(&mut instance.status.conditions, DRAINED);
        return Err(Stop::Recorded);
    }
    // Each pass starts elsewhere, so Pods that a disruption budget protects hold up no others.
    pods.retain(|pod| !pod.metadata.is_deleting());
    let round = (waited / report.settings.interval().as_secs()) as usize;
    let skipped = round.wrapping_mul(EVICTIONS_IN_A_PASS).checked_rem(pods.len()).unwrap_or_default();
    pods.rotate_left(skipped);
    for pod in pods.iter().take(EVICTIONS_IN_A_PASS) {
        cx.evict(pod.target().at_any_version()).in_cluster(&scope.workload).optional();
    }
    report.set(&mut instance.status.conditions, draining(&message));
    Err(Stop::Busy(format!("draining the Node: {message}")))
}

/// Undoes what [`drain`] did to the Node, if anything.
pub fn uncordon(cx: &mut Context, scope: &Scope, node: &Node) {
    let Some(noted) = node.metadata.annotations.get(annotation::UNCORDON) else { return };
    let mut patch = json!({"metadata": {"annotations": {annotation::UNCORDON: null}}});
    if noted == "true" {
        patch["spec"] = json!({"unschedulable": null});
    }
    cx.patch(node, patch).in_cluster(&scope.workload);
}
