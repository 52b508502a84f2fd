//! What one tenant's plugins share: an identity, and a quota.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::cluster::{Cache, Tenant};
use crate::model::Quota;
use crate::sandbox::{Allowance, Purpose};

pub struct Account {
    pub tenant: Arc<Tenant>,
    allowance: Arc<Allowance>,
    instances: AtomicUsize,
    /// It fetches one plugin's code at a time.
    pub fetch_turn: tokio::sync::Mutex<()>,
}

impl Account {
    pub fn new(cache: &Arc<Cache>, namespace: Arc<str>, quota: &Quota) -> Arc<Self> {
        let (tenant, allowance) = (Tenant::new(cache, namespace), Allowance::new(quota));
        let account =
            Self { tenant, allowance, instances: AtomicUsize::default(), fetch_turn: Default::default() };
        account.set_quota(quota);
        Arc::new(account)
    }

    pub fn set_quota(&self, quota: &Quota) {
        self.tenant.set_quota(quota);
        self.allowance.set_quota(quota);
        self.instances.store(quota.instances.get(), Relaxed);
    }

    pub fn namespace(&self) -> &Arc<str> {
        &self.tenant.namespace
    }

    pub(super) fn instances(&self) -> usize {
        self.instances.load(Relaxed)
    }

    /// Runs work at a tenant's expense, or freely if it is the operator's.
    pub async fn charge<T>(account: Option<&Self>, work: impl Future<Output = T>) -> T {
        Self::charge_for(account, Purpose::Other, work).await
    }

    pub(super) async fn charge_for<T>(
        account: Option<&Self>,
        purpose: Purpose,
        work: impl Future<Output = T>,
    ) -> T {
        // Boxed, or the two branches would each hold a copy of a large future.
        let work = Box::pin(work);
        match account {
            Some(account) => account.allowance.pay_for(purpose, work).await,
            None => work.await,
        }
    }
}
