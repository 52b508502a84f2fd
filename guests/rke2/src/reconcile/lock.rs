//! The init lock, and the way out when it has been damaged.

use capstan_capi::{CLUSTER_NAME_LABEL, GROUP, Halt, InitLock, Machine, Role, Step};
use capstan_sdk::{ConfigMap, Context, Get, List, Object, Resource, code};
use serde_json::Value;

use super::{Error, Scope};
use crate::api::{ControlPlane, Rke2Config};

const SUFFIX: &str = "lock";
const GUARD: &str = "ControlPlaneInitialized";

pub fn clear_if_initialized(cx: &mut Context, scope: &Scope) -> bool {
    InitLock::clear_for_bystander(cx, &scope.cluster.object_name(SUFFIX), &scope.cluster, GUARD)
}

/// The other Machine that holds the lock, if one does. Unlike [`role`], this takes nothing.
pub fn rival(cx: &mut Context, scope: &Scope, machine: &Machine) -> Step<Option<String>> {
    let lock = cx.get::<ConfigMap>(scope.cluster.object_name(SUFFIX))?;
    let Some(name) = lock.as_ref().and_then(holder).filter(|name| name != machine.name()) else {
        return Ok(None);
    };
    Ok(cx.get::<Machine>(Get::named(&name).fields(&[]))?.map(|_| name))
}

pub fn role(cx: &mut Context, scope: &Scope, machine: &Machine) -> Step<Role> {
    let name = scope.cluster.object_name(SUFFIX);
    match InitLock::new(&name, &scope.cluster, machine, GUARD).role(cx) {
        Err(Halt::Failed(error)) if error.code() == code::INVALID => {
            remove_if_corrupt(cx, scope, name)?;
            Err(error.into())
        }
        role => role,
    }
}

/// A lock that names nobody guards nothing, unless a server already has its init data.
fn remove_if_corrupt(cx: &mut Context, scope: &Scope, name: String) -> Result<(), Error> {
    let Some(lock) = cx.get::<ConfigMap>(&name)?.filter(|lock| holder(lock).is_none()) else { return Ok(()) };
    if let Some(first) = server_with_data(cx, scope)? {
        return Err(Error::CorruptLock { name, first });
    }
    // Its preconditions spare a good lock that has taken its place meanwhile.
    cx.delete(&lock);
    Err(Error::LockRemoved { name })
}

fn holder(lock: &ConfigMap) -> Option<String> {
    let information: Value = serde_json::from_slice(lock.bytes("lock-information")?).ok()?;
    information["machineName"].as_str().filter(|name| !name.is_empty()).map(Into::into)
}

fn server_with_data(cx: &mut Context, scope: &Scope) -> Result<Option<String>, Error> {
    let members = || List::all().label(CLUSTER_NAME_LABEL, scope.cluster.name()).live();
    let configs = cx.list::<Rke2Config>(members())?;
    let has_data = |machine: &Machine| {
        let finished = configs.iter().filter(|config| config.status.is_created());
        let mut owners = finished.filter_map(|config| config.metadata.find_owner(GROUP, Machine::KIND));
        machine.spec.data_secret_name().is_some() || owners.any(|owner| owner.name == machine.name())
    };
    let is_server =
        |machine: &Machine| machine.metadata.find_owner(ControlPlane::GROUP, ControlPlane::KIND).is_some();
    let first = cx.list::<Machine>(members())?.into_iter().filter(is_server).find(has_data);
    Ok(first.map(|machine| machine.metadata.name))
}
