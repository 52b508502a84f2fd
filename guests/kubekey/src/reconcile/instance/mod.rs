//! One pass over a KKInstance. A host that is running gets no SSH call.

mod cleanup;
mod drain;
mod node;
mod provision;
mod release;
mod scope;
mod upgrade;

use capstan_capi::READY;
use capstan_sdk::{Context, Next, Object, Result};

use self::scope::Owners;
use super::label_with;
use super::report::Reporter;
use crate::api::{INSTANCE_FINALIZER, KKInstance, annotation, state};

pub fn reconcile(cx: &mut Context, instance: &mut KKInstance) -> Result<Next> {
    let owners = Owners::load(cx, instance)?;
    let report = Reporter::new(cx, instance)?;
    let upgrade = instance.annotation(annotation::UPGRADE).map(str::to_owned);
    if upgrade.is_none() {
        instance.status.conditions.remove(upgrade::BINARIES.type_);
    }
    if cx.is_releasing() {
        release::store_login(cx, instance, &owners.auth(instance))?;
    }
    let is_paused = owners.pause(instance);
    report.paused(&mut instance.status.conditions, is_paused);
    if is_paused {
        return Ok(Next::Done);
    }
    if instance.metadata.is_deleting() {
        return cleanup::reconcile(cx, &report, &owners, instance);
    }
    if instance.status.failure_reason.is_some() || instance.status.failure_message.is_some() {
        return Ok(Next::Done);
    }
    if owners.is_surplus(instance) {
        cx.delete(instance.target());
        return Ok(Next::Done);
    }
    let scope = match owners.into_scope(instance) {
        Ok(scope) => scope,
        Err(halt) => {
            report.set(&mut instance.status.conditions, halt.condition(READY));
            return halt.into_next();
        }
    };

    label_with(cx, instance, &scope.kk_cluster);
    if !instance.metadata.has_finalizer(INSTANCE_FINALIZER) {
        cx.add_finalizer(&*instance, INSTANCE_FINALIZER);
        return Ok(Next::Done);
    }
    if let Some(next) = provision::reconcile(cx, &report, &scope, instance) {
        return next;
    }
    if instance.status.instance_state != state::UPGRADING {
        instance.status.instance_state = state::RUNNING.into();
    }
    match (node::observe(cx, &report, &scope, instance)?, upgrade) {
        (Some(node), Some(version)) => {
            return upgrade::reconcile(cx, &report, &scope, instance, &node, &version);
        }
        (Some(node), None) => drain::uncordon(cx, &scope, &node),
        // A Node that is gone has no cordon, and gets its provider ID again only in the state running.
        (None, None) if !node::is_unreadable(instance) => {}
        (None, _) => return Ok(Next::Done),
    }
    // Not before the uncordon: a called-off upgrade leaves the Cluster paused, which stops a running host.
    instance.status.instance_state = state::RUNNING.into();
    Ok(Next::Done)
}
