//! The one thing that a pass does.

use capstan_capi::Halt;

use super::{Bootstrap, Failure, Route, Talos};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// All is as the spec asks.
    Rest,
    Wait(Halt),
    Write(Vec<Change>),
    /// Start etcd on the chosen Machine.
    Bootstrap(Route),
    /// Take a member out of etcd. It leaves by itself if it is `healthy`, or else `peer` removes it.
    Remove {
        id: u64,
        healthy: Option<Route>,
        peer: Route,
    },
}

/// One write. A name is a Machine's, and also its TalosConfig's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Record(Bootstrap),
    /// Removes our annotations from the control plane.
    Forget,
    /// Moves on to the next name.
    Count,
    CreateDraft {
        name: String,
        is_init: bool,
    },
    CreateInfrastructure(String),
    CreateMachine {
        name: String,
        domain: Option<String>,
        is_hooked: bool,
    },
    /// Makes a draft an ordinary TalosConfig.
    Seal(String),
    DeleteInfrastructure(String),
    DeleteDraft(String),
    DeleteMachine(String),
    Hook(String),
    /// Notes in the hook which member is about to be removed.
    NoteMember(String, u64),
    Unhook(String),
}

impl Action {
    pub(super) fn wait(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Wait(Halt::waiting(reason, message))
    }

    /// Makes the calls, and returns what to write, in order.
    ///
    /// A removal writes nothing: the Machine is let go only when a later survey shows its member gone.
    pub fn perform(&self, talos: &mut impl Talos) -> Result<Vec<Change>, Failure> {
        match *self {
            Self::Rest | Self::Wait(_) => Ok(Vec::new()),
            Self::Write(ref changes) => Ok(changes.clone()),
            Self::Bootstrap(route) => talos.bootstrap(route).map(|()| vec![Change::Record(Bootstrap::Done)]),
            Self::Remove { id, healthy, peer } => {
                let has_left = healthy.is_some_and(|route| {
                    // Talos may pick a successor that is down. Leaving then costs an election, no more.
                    let _ = talos.forfeit_leadership(route);
                    talos.leave(route).is_ok()
                });
                if !has_left {
                    talos.remove_member(peer, id)?;
                }
                Ok(Vec::new())
            }
        }
    }
}

impl From<Change> for Action {
    fn from(change: Change) -> Self {
        Self::Write(vec![change])
    }
}
