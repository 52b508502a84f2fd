//! The names that the provider leaves on objects, or looks for.

use crate::plane::{Bootstrap, Member};

pub const FINALIZER: &str = "talos.controlplane.cluster.x-k8s.io";

/// Annotations of the control plane.
pub const BOOTSTRAP: &str = "talos.capstan.dev/bootstrap";
pub const SERIAL: &str = "talos.capstan.dev/machines-made";

/// A label and an annotation of a TalosConfig whose Machine does not exist yet.
pub const DRAFT: &str = "talos.capstan.dev/draft";

/// Annotations of a Machine.
pub const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/talos-etcd";
pub const ANY_HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io";
pub const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";

/// Conditions whose age is a timer: one of a Machine, and one of the control plane.
pub const MEMBER_HEALTHY: &str = "EtcdMemberHealthy";
pub const MEMBERS_ACCOUNTED_FOR: &str = "EtcdMembersAccountedFor";

const CHOSEN: &str = "machine/";

/// What cannot be understood must not lead to a bootstrap.
pub fn read_bootstrap(annotation: Option<&str>) -> Bootstrap {
    match annotation {
        None => Bootstrap::Unknown,
        Some("pending") => Bootstrap::Pending,
        Some(text) => {
            text.strip_prefix(CHOSEN).map_or(Bootstrap::Done, |name| Bootstrap::Chosen(name.into()))
        }
    }
}

pub fn write_bootstrap(record: &Bootstrap) -> Option<String> {
    match record {
        Bootstrap::Unknown => None,
        Bootstrap::Pending => Some("pending".into()),
        Bootstrap::Chosen(name) => Some([CHOSEN, name].concat()),
        Bootstrap::Done => Some("done".into()),
    }
}

/// The message of [`MEMBERS_ACCOUNTED_FOR`], which tells whose timer it is.
pub fn write_orphan(member: &Member) -> String {
    format!("member {} is down", member.label())
}

pub fn read_orphan(message: &str) -> Option<u64> {
    u64::from_str_radix(message.split(' ').nth(1)?, 16).ok()
}
