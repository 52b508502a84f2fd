//! Which instances a balancer should send to.

use std::collections::BTreeSet;

use capstan_capi::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL};
use capstan_sdk::{Context, Get, LabelRequirement, Level, List, code};

use crate::api::LxcMachine;
use crate::daemon::{COMPLAINT, Daemon};
use crate::launch::Claim;
use crate::reconcile::kinds::Machine;
use crate::render::haproxy::Members;
use crate::render::{Role, Tags};
use crate::stop::{Step, Stop};

/// The cluster's control plane instances, but for those that are about to be deleted.
///
/// Listing a busy daemon's instances is slow, so only the Machines' and the present members' are asked
/// for. A member stays while its instance does, so a restore that brings the Machines last drops none.
pub fn choose(cx: &mut Context, daemon: &Daemon, tags: &Tags, present: &Members) -> Step<Members> {
    let query = List::all()
        .label(CLUSTER_NAME_LABEL, &tags.cluster)
        .require(LabelRequirement::exists(CONTROL_PLANE_LABEL));
    let references =
        cx.list::<Machine>(query)?.into_iter().filter_map(|machine| machine.spec.infrastructure_ref);
    let named = references.filter(|reference| reference.is::<LxcMachine>()).map(|reference| reference.name);
    let candidates: BTreeSet<_> =
        named.chain(present.keys().cloned()).filter(|name| is_host_name(name)).collect();

    let mut chosen = Members::new();
    for name in candidates {
        // The addresses are read so that their change wakes this pass.
        let query = Get::named(&name).fields(&["/metadata/deletionTimestamp", "/status/addresses"]);
        if cx.get::<LxcMachine>(query)?.is_some_and(|machine| machine.metadata.is_deleting()) {
            continue;
        }
        let claim = Claim { daemon, name, tags: tags.with(Role::ControlPlane) };
        let found = match claim.find(cx) {
            // Its member of a clustered daemon may be down, which is when the others matter most.
            Err(Stop::Failed(error)) if [COMPLAINT, code::TIMEOUT].contains(&error.code()) => {
                cx.log(
                    Level::Warn,
                    "cannot ask about a control plane instance",
                    &[("error", error.message())],
                );
                chosen.extend(present.get(&claim.name).map(|address| (claim.name, *address)));
                continue;
            }
            outcome => outcome?,
        };
        let found = found.filter(|(instance, _)| Role::ControlPlane.is_in(&instance.config));
        let Some(addresses) = found.map(|(_, state)| state.addresses()) else { continue };
        // Health checks cover a member that is restarting, so that is no cause for a reload.
        let kept = present.get(&claim.name).filter(|old| addresses.is_empty() || addresses.contains(old));
        chosen.extend(kept.or(addresses.first()).map(|address| (claim.name, *address)));
    }
    Ok(chosen)
}

/// Whether both an instance and an LXCMachine can have this name.
fn is_host_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(is_allowed) && name.trim_matches('-') == name
}
