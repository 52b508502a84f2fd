//! The control plane as plain data, and what to do about it.
//!
//! A pass takes a [`ControlPlane`] from objects and a [`Survey`] from the nodes. [`decide`] picks one
//! [`Action`], and performing it yields the [`Change`]s to write. Nothing is kept between passes but
//! those changes, so a pass may stop after any call or write.

mod action;
mod decide;
mod identify;
pub mod matching;
mod nodes;
mod survey;

use std::net::IpAddr;
use std::time::Duration;

use capstan_capi::Step;

pub use self::action::{Action, Change};
pub use self::decide::{decide, has_started};
pub use self::nodes::{EtcdService, Failure, Listed, Route, Services, Talos};
pub use self::survey::{Member, Node, Presence, Survey};

/// All that the objects say.
#[derive(Clone, Debug)]
pub struct ControlPlane {
    /// What is asked for, or why no Machine may be made or chosen for removal.
    pub desired: Step<Desired>,
    /// Oldest first.
    pub machines: Vec<Machine>,
    /// The failure domains that take control plane Machines.
    pub domains: Vec<String>,
    /// The Cluster's endpoint, which may be a virtual IP.
    pub endpoint: Option<IpAddr>,
    pub bootstrap: Bootstrap,
    /// `status.bootstrapped`.
    pub is_reported_started: bool,
    /// Something other than a Machine says that Kubernetes has run.
    pub has_answered: bool,
    pub drafts: Vec<Draft>,
    /// The next Machine's name. It changes only with [`Change::Count`], so a retry finds its parts.
    pub next_name: String,
    pub is_next_name_taken: bool,
    /// Whether [`Change::Count`] has left its annotation.
    pub has_counted: bool,
    pub orphan: Option<Orphan>,
    /// How long a member must be down before it counts as dead.
    pub grace: Duration,
    pub remediates: bool,
    pub is_releasing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Desired {
    pub replicas: usize,
    /// How many Machines there may be beyond `replicas`.
    pub surge: usize,
    /// False under `OnDelete`.
    pub rolls: bool,
    /// The first Machine starts etcd by itself.
    pub has_init: bool,
}

/// The record of etcd's start. It is an annotation, because a move or a restore loses the status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bootstrap {
    /// No record: the Machines, if any, are another controller's work.
    Unknown,
    /// No Machine has been told to start etcd.
    Pending,
    /// This Machine may have been told, so no other ever is.
    Chosen(String),
    Done,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub name: String,
    pub domain: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// Every name that its node may go by.
    pub hostnames: Vec<String>,
    pub has_node: bool,
    /// What about it differs from the spec.
    pub drift: Option<&'static str>,
    /// It starts etcd by itself.
    pub is_init: bool,
    pub has_delete_annotation: bool,
    /// A MachineHealthCheck asks for its replacement.
    pub is_marked: bool,
    /// The core will not destroy it until the hook is gone.
    pub is_hooked: bool,
    /// The member that was last found on it when it was due to leave.
    pub leaving_member: Option<u64>,
    pub deletion: Option<Deletion>,
    /// How long etcd has been seen to work without it.
    pub down_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct Deletion {
    pub age: Duration,
    /// The core waits for nothing but our hook.
    pub is_drained: bool,
}

/// A member that earlier passes found down and without a Machine. Only one is timed.
#[derive(Clone, Copy, Debug)]
pub struct Orphan {
    pub id: u64,
    pub down_for: Duration,
}

/// A Machine's TalosConfig, from its creation until the Machine exists. It is made first and names the
/// infrastructure, so that no part is ever lost track of.
#[derive(Clone, Debug)]
pub struct Draft {
    pub name: String,
    pub is_init: bool,
    pub fit: Fit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Current,
    /// It was made for an earlier spec.
    Stale,
    /// The API server stored something else, so its Machine would be outdated from birth.
    Altered,
}

impl ControlPlane {
    /// The Machines that a rolling update replaces.
    pub fn machines_needing_rollout(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| self.needs_rollout(machine))
    }

    /// Those of `machines` that a user wants removed first.
    pub fn machines_with_delete_annotation<'a>(
        machines: impl Iterator<Item = &'a Machine>,
    ) -> impl Iterator<Item = &'a Machine> {
        machines.filter(|machine| machine.has_delete_annotation)
    }

    fn needs_rollout(&self, machine: &Machine) -> bool {
        machine.drift.is_some()
            && machine.deletion.is_none()
            && matches!(self.desired, Ok(Desired { rolls: true, .. }))
    }

    fn needs_remediation(&self, machine: &Machine) -> bool {
        self.remediates && machine.is_marked && machine.deletion.is_none()
    }

    fn needs_replacing(&self, machine: &Machine) -> bool {
        self.needs_rollout(machine) || self.needs_remediation(machine)
    }

    fn has_been_down(&self, machine: &Machine) -> bool {
        machine.down_for.is_some_and(|time| time >= self.grace)
    }

    /// Whether a Machine is due to be removed, health aside.
    fn has_surplus(&self) -> bool {
        let Ok(desired) = &self.desired else { return false };
        let count = self.machines.len();
        let is_rolling = self.machines_needing_rollout().next().is_some();
        let is_remediating = self.machines.iter().any(|machine| self.needs_remediation(machine));
        count > desired.replicas
            || (is_rolling && count >= desired.replicas + desired.surge)
            || (is_remediating && count >= desired.replicas.max(2))
    }
}
