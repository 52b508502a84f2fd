//! A host's Node, and its health.

use capstan_sdk::{Condition, ConditionStatus, Context, Event, Get, Object, Resource, Result, code};

use super::scope::Scope;
use crate::api::foreign::Node;
use crate::api::{KKInstance, NodeReference};
use crate::reconcile::report::{Reporter, unmet};

const HEALTHY: &str = "NodeHealthy";
const UNREADABLE: &str = "NodeUnreadable";

/// Each condition that counts, and its bad state.
const SIGNS: [(&str, ConditionStatus); 4] = [
    ("Ready", ConditionStatus::False),
    ("MemoryPressure", ConditionStatus::True),
    ("DiskPressure", ConditionStatus::True),
    ("PIDPressure", ConditionStatus::True),
];

/// The Node of the host's name, once it has the provider ID.
pub fn find(cx: &mut Context, scope: &Scope, instance: &KKInstance) -> Result<Option<Node>> {
    let node = cx.get::<Node>(Get::named(&instance.spec.host.name).in_cluster(&scope.workload))?;
    Ok(node.filter(|node| node.spec.provider_id == scope.provider_id))
}

/// Finds the Node, and reports on it.
pub fn observe(
    cx: &mut Context,
    report: &Reporter,
    scope: &Scope,
    instance: &mut KKInstance,
) -> Result<Option<Node>> {
    let found = find(cx, scope, instance);
    let absent = format!("no Node has the provider ID {}", scope.provider_id);
    let condition = match &found {
        Ok(Some(node)) => health(node),
        Ok(None) if instance.status.node_ref.is_some() => unmet(HEALTHY, "NodeNotFound", "Error", absent),
        Ok(None) => unmet(HEALTHY, "NodeProvisioning", "Warning", absent),
        Err(error) => unknown(UNREADABLE, error.to_string()),
    };
    report.set(&mut instance.status.conditions, condition);

    let node = match found {
        Ok(Some(node)) => node,
        // The pass wakes when the Secret or the cluster is there.
        Err(error) if [code::NOT_FOUND, code::UNAVAILABLE].contains(&error.code()) => return Ok(None),
        other => return other,
    };
    if instance.status.node_ref.is_none() {
        instance.status.node_ref = Some(NodeReference {
            api_version: Node::API_VERSION.into(),
            kind: Node::KIND.into(),
            name: node.name().into(),
            uid: node.metadata.uid.clone(),
        });
        cx.event(&*instance, Event::normal("SuccessfulSetNodeRef", node.name()));
    }
    instance.status.node_info = Some(node.status.node_info.clone());
    Ok(Some(node))
}

/// Whether [`observe`] could not tell if there is a Node.
pub fn is_unreadable(instance: &KKInstance) -> bool {
    instance.status.conditions.get(HEALTHY).is_some_and(|it| it.reason.as_deref() == Some(UNREADABLE))
}

fn health(node: &Node) -> Condition {
    let status = |type_| node.status.conditions.get(type_).map_or(ConditionStatus::Unknown, |it| it.status);
    let bad = SIGNS.iter().filter(|(type_, bad)| status(type_) == *bad);
    let bad: Vec<_> = bad.map(|(type_, bad)| format!("{type_} is {bad:?}")).collect();
    if !bad.is_empty() {
        unmet(HEALTHY, "NodeConditionsFailed", "Warning", bad.join(", "))
    } else if SIGNS.iter().all(|(type_, _)| status(type_) == ConditionStatus::Unknown) {
        unknown("NodeConditionsFailed", "the kubelet does not report".into())
    } else {
        Condition::new(HEALTHY, true).reason(HEALTHY)
    }
}

fn unknown(reason: &str, message: String) -> Condition {
    Condition::new(HEALTHY, ConditionStatus::Unknown).reason(reason).message(message)
}
