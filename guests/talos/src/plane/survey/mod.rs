//! What the nodes say about etcd.

mod probe;

use super::{ControlPlane, Route, Talos};

#[derive(Clone, Debug)]
pub struct Survey {
    /// The members, if all that answer agree on them, or else why they are not known.
    pub members: Result<Vec<Member>, String>,
    /// One for each Machine, in the same order.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: u64,
    pub hostname: String,
    pub is_learner: bool,
    /// The index of its Machine. A member without one is a *stranger*.
    pub machine: Option<usize>,
    /// The way to it, if it is a healthy voter. It leads to this very member, never to a virtual IP.
    pub route: Option<Route>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub presence: Presence,
    /// Its failing services, or why they are not known.
    pub sick: Result<Vec<String>, String>,
    /// It was asked, and is not in its boot sequence. It is asked only before a removal.
    pub has_booted: bool,
}

/// What a Machine has to do with etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// A healthy voter.
    Healthy,
    /// A member that is down, or still a learner.
    Ailing,
    /// It has no data, and joins when it can.
    Blank(Route),
    /// It has left or been removed, so any data that it has is of no use.
    Left,
    /// It has data, but no member is known to be its.
    Unlisted,
    /// It does not answer, and no member is known to be its.
    Silent,
}

impl Presence {
    pub fn has_no_data(self) -> bool {
        matches!(self, Self::Blank(_) | Self::Left)
    }

    pub fn is_member(self) -> bool {
        matches!(self, Self::Healthy | Self::Ailing)
    }
}

impl Member {
    pub fn is_healthy(&self) -> bool {
        self.route.is_some()
    }

    /// It is down, and has no Machine.
    pub fn is_orphan(&self) -> bool {
        self.machine.is_none() && !self.is_healthy()
    }

    /// As `talosctl etcd members` shows it.
    pub fn label(&self) -> String {
        format!("{:016x} ({:?})", self.id, self.hostname)
    }
}

impl Survey {
    /// Asks the nodes. It changes nothing.
    pub fn take(plane: &ControlPlane, talos: &mut impl Talos) -> Self {
        probe::survey(plane, talos)
    }

    /// Whether etcd is sure to be doing without this Machine. None if that cannot be told.
    pub fn is_down(&self, machine: usize) -> Option<bool> {
        let members = self.members.as_ref().ok()?;
        match self.nodes[machine].presence {
            Presence::Healthy => Some(false),
            Presence::Ailing | Presence::Blank(_) | Presence::Left => Some(true),
            // A healthy stranger may be this Machine under a name and address that it does not list.
            Presence::Unlisted | Presence::Silent => {
                members.iter().all(|member| member.machine.is_some() || !member.is_healthy()).then_some(true)
            }
        }
    }

    /// A member that is down and has no Machine: the one that is being timed, or else the first.
    pub fn orphan(&self, plane: &ControlPlane) -> Option<&Member> {
        let orphans = self.members.iter().flatten().filter(|member| member.is_orphan());
        orphans.min_by_key(|member| plane.orphan.is_none_or(|timed| timed.id != member.id))
    }

    /// Why a Machine is not a healthy voter, if it is not.
    pub fn complaint(&self, plane: &ControlPlane, machine: usize) -> Option<String> {
        let node = &self.nodes[machine];
        let what = match (node.presence, &node.sick) {
            (Presence::Healthy, _) => return None,
            (Presence::Ailing | Presence::Silent, Err(cause)) => &format!("does not answer: {cause}"),
            (Presence::Ailing, _) => "is a learner or an unhealthy member of etcd",
            (Presence::Blank(_), _) => "has not joined etcd",
            (Presence::Left, _) => "has left etcd",
            (Presence::Unlisted, _) => "has etcd data, but no member is known to have its name or address",
            (Presence::Silent, _) => "has not said whether it has etcd data",
        };
        Some(format!("Machine {} {what}", plane.machines[machine].name))
    }
}
