//! Limits that several holders draw on. What a holder has is given back when it is dropped.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::{Code, Failure, Quota};

const REPLY_BYTES: usize = 16 << 20;

pub(super) struct Budget {
    limit: AtomicUsize,
    used: AtomicUsize,
    code: Code,
    /// What to say when it is exceeded.
    complaint: &'static str,
}

impl Budget {
    fn new(limit: usize, code: Code, complaint: &'static str) -> Arc<Self> {
        Arc::new(Self { limit: limit.into(), used: 0.into(), code, complaint })
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { budget: self.clone(), held: 0 }
    }

    pub fn take(self: &Arc<Self>, amount: usize) -> Result<Share, Failure> {
        let mut share = self.share();
        share.add(amount).map(|()| share)
    }

    /// `spare` is in use, but about to be given back.
    pub fn check(&self, spare: usize) -> Result<(), Failure> {
        if self.used.load(Relaxed).saturating_sub(spare) <= self.limit() {
            return Ok(());
        }
        Err(Failure::new(self.code, self.complaint))
    }
}

pub(super) struct Share {
    budget: Arc<Budget>,
    held: usize,
}

impl Share {
    pub fn held(&self) -> usize {
        self.held
    }

    pub fn set(&mut self, amount: usize) {
        self.budget.used.fetch_add(amount.wrapping_sub(self.held), Relaxed);
        self.held = amount;
    }

    /// The amount is held even if this fails.
    pub fn add(&mut self, amount: usize) -> Result<(), Failure> {
        self.set(self.held + amount);
        self.budget.check(0)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// What one tenant may take up. For the operator's plugins, each workload cluster has its own.
#[derive(Clone)]
pub(super) struct Allowance {
    pub watches: Arc<Budget>,
    /// Bytes of workload clusters' objects.
    pub objects: Arc<Budget>,
    pub replies: Arc<Budget>,
}

impl Allowance {
    pub fn of_one_cluster() -> Self {
        Self {
            watches: Budget::new(64, Code::Denied, "64 kinds of this workload cluster are in use already"),
            objects: Budget::new(
                64 << 20,
                Code::TooLarge,
                "the workload cluster's objects do not fit the 64 MiB that the host keeps; read them live",
            ),
            replies: replies(),
        }
    }

    /// It is empty until [`Allowance::follow`].
    pub fn of_tenant() -> Self {
        Self {
            watches: Budget::new(0, Code::Denied, "one more kind would exceed the tenant's quota.watches"),
            objects: Budget::new(
                0,
                Code::TooLarge,
                "workload clusters' objects do not fit half of the tenant's quota.cacheMemory; read them live",
            ),
            replies: replies(),
        }
    }

    /// Gives the half of `cacheMemory` that is left for bodies.
    pub fn follow(&self, quota: &Quota) -> usize {
        let half = usize::try_from(quota.cache_memory.as_u64() / 2).unwrap_or(usize::MAX);
        self.watches.limit.store(quota.watches, Relaxed);
        self.objects.limit.store(half, Relaxed);
        half
    }
}

fn replies() -> Arc<Budget> {
    Budget::new(REPLY_BYTES, Code::TooLarge, "the workload cluster's answers are over 16 MiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_refused_shrunk_or_dropped_is_free_again() {
        let budget = Budget::new(10, Code::TooLarge, "too much");
        let mut first = budget.take(6).unwrap();
        assert!(budget.take(5).is_err());
        first.set(2);
        let second = budget.take(8).unwrap();
        assert!(first.add(1).is_err() && budget.check(1).is_ok());
        drop((first, second));
        assert!(budget.take(10).is_ok());
    }
}
