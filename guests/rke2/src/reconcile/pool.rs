//! Keeps a MachinePool's boot data usable.
//!
//! A Machine boots once, but a pool's data starts new machines for as long as the pool lives. So
//! its Secret records the version and the server that it was made for.

use capstan_capi::Owner;
use capstan_sdk::{Context, Get, Object, Secret, Target};
use serde_json::json;

use super::{Error, Scope};

const VERSION: &str = "rke2.capstan.dev/version";
const SERVER: &str = "rke2.capstan.dev/server";

/// Stage this after the data, so that a plan that stops between the two is done again.
pub fn record(cx: &mut Context, scope: &Scope, version: &str, server: &str) {
    if let Owner::Pool(_) = scope.owner {
        let patch = json!({"metadata": {"annotations": {VERSION: version, SERVER: server}}});
        cx.patch(Target::named::<Secret>(scope.config.name()), patch);
    }
}

/// Whether the pool wants another version, or other servers have replaced the one in its data.
///
/// Data without a record is another controller's work. Taking it over changes nothing.
pub fn is_outdated(cx: &mut Context, scope: &Scope) -> Result<bool, Error> {
    let Owner::Pool(_) = scope.owner else { return Ok(false) };
    let secret = cx.get::<Secret>(Get::named(scope.config.name()).fields(&["/metadata/annotations"]))?;
    let record = secret.map(|secret| secret.metadata.annotations).unwrap_or_default();
    let Some(version) = record.get(VERSION) else { return Ok(false) };
    if version != scope.version()? {
        return Ok(true);
    }
    let servers = match scope.control_plane(cx) {
        Ok(control_plane) => control_plane.into_owned().status.servers,
        Err(Error::NoControlPlaneRef | Error::ControlPlaneNotFound { .. }) => return Ok(false),
        Err(error) => return Err(error),
    };
    Ok(!servers.is_empty() && record.get(SERVER).is_none_or(|server| !servers.contains(server)))
}
