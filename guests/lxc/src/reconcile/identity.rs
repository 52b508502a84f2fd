//! The Secret that opens the daemon, and keeping it for as long as there is something to clean up.
//!
//! Deleting a namespace, or all of a cluster's manifests, deletes the Secret along with the rest. So
//! each LXCCluster holds it with a finalizer.

use capstan_sdk::{Context, Get, Object, Result, Secret};
use serde_json::json;

use crate::api::LxcCluster;
use crate::daemon::Daemon;
use crate::render::short_hash;
use crate::stop::{Step, Stop};

/// On an LXCCluster, the Secret that it holds. On an LXCMachine, the one that it was launched with.
pub const ANNOTATION: &str = "lxc.capstan.dev/identity";

const MAX_FINALIZER_NAME: usize = 63;

pub fn secret_name(cluster: &LxcCluster) -> Step<&str> {
    let name = cluster.spec.secret_ref.as_ref().map(|secret| secret.name.as_str());
    let absent = || Stop::Invalid(format!("LXCCluster {} has no spec.secretRef", cluster.name()));
    name.filter(|name| !name.is_empty()).ok_or_else(absent)
}

pub fn connect(cx: &mut Context, secret: &str) -> Step<Daemon> {
    match cx.get::<Secret>(Get::named(secret).fields(Daemon::SECRET_FIELDS))? {
        Some(identity) => Daemon::new(&identity),
        None => Err(Stop::Waiting("WaitingForIdentity", format!("Secret {secret} does not exist"))),
    }
}

/// Connects in order to delete. Without the Secret, giving up would leave instances running unseen.
pub fn connect_to_clean_up(cx: &mut Context, secret: &str) -> Step<Daemon> {
    connect(cx, secret).map_err(|stop| match stop {
        Stop::Waiting(reason, message) => Stop::Waiting(
            reason,
            message + "; restore it, or clean up the daemon and remove the finalizer by hand",
        ),
        other => other,
    })
}

/// Holds the Secret that the spec names, and no other. True if that took a write.
pub fn hold(cx: &mut Context, cluster: &LxcCluster) -> Step<bool> {
    let (name, finalizer) = (secret_name(cluster)?, finalizer(cluster));
    let is_new = held(cluster) != Some(name);
    if is_new {
        let_go(cx, cluster)?;
        cx.patch(cluster, json!({"metadata": {"annotations": {ANNOTATION: name}}}));
    }
    let is_free =
        |secret: &Secret| !secret.metadata.has_finalizer(&finalizer) && !secret.metadata.is_deleting();
    let Some(secret) = metadata(cx, name)?.filter(is_free) else { return Ok(is_new) };
    cx.add_finalizer(secret.target().at_any_version(), &finalizer);
    Ok(true)
}

pub fn let_go(cx: &mut Context, cluster: &LxcCluster) -> Result<()> {
    let (Some(name), finalizer) = (held(cluster), finalizer(cluster)) else { return Ok(()) };
    if let Some(secret) = metadata(cx, name)?.filter(|secret| secret.metadata.has_finalizer(&finalizer)) {
        cx.remove_finalizer(secret.target().at_any_version(), &finalizer);
    }
    Ok(())
}

fn held(cluster: &LxcCluster) -> Option<&str> {
    cluster.metadata.annotations.get(ANNOTATION).map(String::as_str)
}

fn metadata(cx: &mut Context, name: &str) -> Result<Option<Secret>> {
    cx.get(Get::named(name).fields(&["/metadata/finalizers", "/metadata/deletionTimestamp"]))
}

fn finalizer(cluster: &LxcCluster) -> String {
    let name = cluster.name();
    let name = if name.len() > MAX_FINALIZER_NAME { short_hash(name, 32) } else { name.into() };
    format!("lxc.capstan.dev/{name}")
}
