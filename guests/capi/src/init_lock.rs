//! The lock that lets exactly one Machine of a cluster go first.

use capstan_sdk::{Context, Error, Get, Lock, Object, code};

use crate::{CLUSTER_NAME_LABEL, Cluster, Machine, Step};

/// What a Machine may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// It holds the lock, and initializes the cluster.
    First,
    /// The cluster is initialized, and it joins.
    Joiner,
    /// The Machine of this name holds the lock. The pass wakes when the lock, that Machine or the
    /// Cluster changes.
    WaitingFor(String),
}

/// A cluster's init lock, in the format of the Go providers.
///
/// The holder never releases it, since its init data may be stored even if a write seemed to fail.
/// It goes when the Cluster is initialized or the holder is deleted. So check everything that can
/// fail on a user's input before asking for a [`role`](Self::role).
#[derive(Debug)]
pub struct InitLock<'a> {
    lock: Lock,
    cluster: &'a Cluster,
    guard: &'a str,
    is_cleared: bool,
}

impl<'a> InitLock<'a> {
    /// The ConfigMap `name`, as `machine` would hold it. `guard` is the Cluster's condition that
    /// turns true when the first Machine is up.
    pub fn new(name: &str, cluster: &'a Cluster, machine: &Machine, guard: &'a str) -> Self {
        let lock =
            Lock::new(name, "machineName", machine).label(CLUSTER_NAME_LABEL, cluster.name()).owner(cluster);
        Self { lock, cluster, guard, is_cleared: false }
    }

    /// [`clear_if_initialized`](Self::clear_if_initialized), for an owner that can never hold the
    /// lock, such as a MachinePool.
    pub fn clear_for_bystander(cx: &mut Context, name: &str, cluster: &Cluster, guard: &str) -> bool {
        // Clearing ignores the holder, but the contract wants a valid name.
        let mut nobody = Machine::default();
        nobody.metadata.name = cluster.name().into();
        InitLock::new(name, cluster, &nobody, guard).clear_if_initialized(cx)
    }

    /// Whether the Cluster is initialized. If so, the lock's removal is staged.
    pub fn clear_if_initialized(&mut self, cx: &mut Context) -> bool {
        let is_initialized = self.cluster.status.conditions.is_true(self.guard);
        if is_initialized {
            self.clear(cx);
        }
        is_initialized
    }

    /// Takes the lock if the Cluster is not initialized and nobody else holds it.
    pub fn role(mut self, cx: &mut Context) -> Step<Role> {
        if self.clear_if_initialized(cx) {
            return Ok(Role::Joiner);
        }
        let answer = cx.acquire(&self.lock).map_err(|error| error.context("cannot take the init lock"))?;
        if !answer.acquired {
            return Ok(Role::WaitingFor(answer.holder));
        }

        // The lock may have been free only because a joiner, with a newer view than ours, cleared it.
        let live = cx.get::<Cluster>(Get::named(self.cluster.name()).live())?;
        let live = live.filter(|live| live.metadata.uid == self.cluster.metadata.uid).ok_or_else(|| {
            Error::new(code::CONFLICT, format!("Cluster {} was deleted during the pass", self.cluster.name()))
        })?;
        if live.status.conditions.is_true(self.guard) {
            self.clear(cx);
            return Ok(Role::Joiner);
        }
        Ok(Role::First)
    }

    fn clear(&mut self, cx: &mut Context) {
        if !std::mem::replace(&mut self.is_cleared, true) {
            // A lock that stays behind does no harm, so it must not hold up a join.
            cx.clear_lock(&self.lock).optional();
        }
    }
}
