//! Who is asking: the host, or one tenant. What each has fetched or opened is its own.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Api;
use super::bodies::Bodies;
use super::workload::Workloads;
use crate::model::{Delta, Kind};

pub(super) struct Account {
    pub api: Api,
    pub bodies: Bodies,
    pub workloads: Arc<Workloads>,
}

/// The accounts that read one cluster.
#[derive(Default)]
pub(super) struct Accounts(Mutex<Vec<Weak<Account>>>);

impl Accounts {
    pub fn open(&self, api: Api, bodies: Bodies) -> Arc<Account> {
        let account = Arc::new(Account { api, bodies, workloads: Arc::default() });
        let mut accounts = self.0.lock();
        accounts.retain(|account| account.strong_count() > 0);
        accounts.push(Arc::downgrade(&account));
        account
    }

    pub fn all(&self) -> Vec<Arc<Account>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Drops what was made from an object that has changed or gone.
    pub fn forget(&self, kind: &Kind, delta: &Delta) {
        let Some(old) = &delta.old else { return };
        for account in self.all() {
            if delta.new.is_none() {
                account.bodies.remove(&old.uid);
            }
            if kind.is_secret() {
                account.workloads.close(|connection| connection.secret == delta.key);
            }
        }
    }
}
