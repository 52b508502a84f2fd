//! What can be asked of Talos nodes.

use std::fmt;
use std::net::IpAddr;

/// The calls that the provider makes.
pub trait Talos {
    fn services(&mut self, route: Route) -> Result<Services, Failure>;
    /// The members, as the node's own etcd sees them. It fails unless that has a leader.
    fn members(&mut self, route: Route) -> Result<Vec<Listed>, Failure>;
    /// Whether the node's disk holds etcd data.
    fn has_data(&mut self, route: Route) -> Result<bool, Failure>;
    fn is_booting(&mut self, route: Route) -> Result<bool, Failure>;
    /// Starts a new etcd cluster. On a node that has data it succeeds and does nothing.
    fn bootstrap(&mut self, route: Route) -> Result<(), Failure>;
    fn forfeit_leadership(&mut self, route: Route) -> Result<(), Failure>;
    /// Has the node remove its own member and wipe its data.
    fn leave(&mut self, route: Route) -> Result<(), Failure>;
    /// Succeeds also if there is no such member.
    fn remove_member(&mut self, route: Route, id: u64) -> Result<(), Failure>;
}

/// The way to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub dial: IpAddr,
    /// Whoever answers at `dial` passes the call on to this address.
    pub relay_to: Option<IpAddr>,
}

impl Route {
    pub fn direct(dial: IpAddr) -> Self {
        Self { dial, relay_to: None }
    }

    /// The address of the node that answers.
    pub fn target(self) -> IpAddr {
        self.relay_to.unwrap_or(self.dial)
    }
}

/// Why a call failed. The text goes into conditions, so it must not vary from call to call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: String,
    /// Nothing answered, which may have taken the whole deadline.
    pub is_silence: bool,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

#[derive(Clone, Debug)]
pub struct Services {
    pub etcd: EtcdService,
    /// The services whose health check fails.
    pub sick: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EtcdService {
    /// The node is early in its boot, and its disk may not be mounted.
    Absent,
    /// Waiting to join, starting, or failing.
    Unhealthy,
    Healthy,
    /// It has left, and will not join again before a reboot.
    Finished,
}

/// A member as etcd lists it.
#[derive(Clone, Debug)]
pub struct Listed {
    pub id: u64,
    /// Empty until it has started.
    pub hostname: String,
    pub peers: Vec<IpAddr>,
    pub is_learner: bool,
}
