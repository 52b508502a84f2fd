//! Gives a host back. Its KKInstance stays until the host is clean, or a person says to skip that.

use capstan_capi::READY;
use capstan_sdk::{Context, Event, Next, ObjectMeta, Result};

use super::provision::is_lost_to_stranger;
use super::scope::Owners;
use crate::api::{INSTANCE_FINALIZER, KKInstance, annotation, state};
use crate::reconcile::report::{Aspect, Reporter, unmet};
use crate::remote::Session;
use crate::render;
use crate::stop::Stop;

const CLEANED: Aspect = Aspect {
    busy: "Cleaning",
    ..Aspect::new("InstanceDeletingBootstrapped", "ClearEnvironmentFailed", "Warning")
};

pub fn reconcile(
    cx: &mut Context,
    report: &Reporter,
    owners: &Owners,
    instance: &mut KKInstance,
) -> Result<Next> {
    if !instance.metadata.has_finalizer(INSTANCE_FINALIZER) {
        return Ok(Next::Done);
    }
    let auth = owners.auth(instance);
    let skips = |metadata: &ObjectMeta| metadata.annotations.contains_key(annotation::SKIP_CLEANUP);

    if skips(&instance.metadata) || owners.kk_machine.as_ref().is_some_and(|it| skips(&it.metadata)) {
        let message = format!("the host {} was left as it is", instance.spec.host.address);
        cx.event(&*instance, Event::warning("CleanupSkipped", message));
    } else if instance.status.instance_state == state::CLEANED {
        // Only now, since the job's record was the proof. Left behind, it does no harm.
        _ = Session::open(cx, instance, &auth).and_then(|session| session.forget(cx));
    } else if !instance.is_untouched() {
        let session = Session::open(cx, instance, &auth);
        if session.as_ref().is_ok_and(|session| is_lost_to_stranger(instance, &session.survey)) {
            let address = &instance.spec.host.address;
            let message = format!("the host {address} was left as it is: something else has made it a node");
            cx.event(&*instance, Event::warning("CleanupSkipped", message));
            cx.remove_finalizer(&*instance, INSTANCE_FINALIZER);
            return Ok(Next::Done);
        }
        let outcome =
            session.and_then(|session| session.run(cx, "clean", |_| Ok(render::host::clean(&instance.spec))));
        let status = &mut instance.status;
        let Err(stop) = outcome else {
            status.instance_state = state::CLEANED.into();
            report.met(&mut status.conditions, CLEANED.type_);
            report.set(&mut status.conditions, unmet(READY, "Deleted", "Info", "the host is clean"));
            return Ok(Next::Done);
        };
        status.instance_state = state::CLEANING.into();
        let next = report.stopped(&mut status.conditions, CLEANED, with_way_out(stop));
        report.summarise(&mut status.conditions, CLEANED.type_);
        return next;
    }
    cx.remove_finalizer(&*instance, INSTANCE_FINALIZER);
    Ok(Next::Done)
}

fn with_way_out(mut stop: Stop) -> Stop {
    if let Stop::Failed(message) | Stop::Blocked { message, .. } = &mut stop {
        *message =
            format!("{message}. To give up on the host, add the annotation {}", annotation::SKIP_CLEANUP);
    }
    stop
}
