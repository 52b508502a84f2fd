//! One watch per kind, shared by all plugins.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::Api;
use super::account::{Account, Accounts};
use super::bodies::Bodies;
use super::budget::Budget;
use super::definitions::Definitions;
use super::locks::Turnstiles;
use super::source::Source;
use crate::access::Reach;
use crate::model::{Change, Failure, Key, Kind};

const BODY_BYTES: usize = 16 << 20;
const FETCH_LANES: usize = 64;

/// Hears of every change to the cache. It is called under the kind's lock, so it must not read the cache.
pub trait Listener: Send + Sync {
    fn changed(&self, change: Change);
}

/// What is being watched.
pub(super) enum Origin {
    Management,
    /// With the memory that its objects may take.
    Workload(Arc<Budget>),
    /// Only the Leases of this name.
    Lease(String),
}

impl Origin {
    pub fn only_name(&self) -> Option<&str> {
        if let Self::Lease(name) = self { Some(name) } else { None }
    }
}

/// What every watch needs.
pub(super) struct Shared {
    pub api: Api,
    pub origin: Origin,
    /// `--namespace`, in order. Empty for all.
    pub namespaces: Vec<Arc<str>>,
    pub listener: Arc<dyn Listener>,
    pub accounts: Accounts,
    /// Counts changes to CRDs, so that a missing kind is noticed without polling. 0 until they are watched.
    pub crd_changes: tokio::sync::watch::Sender<u64>,
}

impl Shared {
    pub fn new(
        api: Api,
        origin: Origin,
        mut namespaces: Vec<String>,
        listener: Arc<dyn Listener>,
    ) -> Arc<Self> {
        namespaces.sort();
        namespaces.dedup();
        let namespaces = namespaces.into_iter().map(Arc::from).collect();
        let (accounts, crd_changes) = Default::default();
        Arc::new(Self { api, origin, namespaces, listener, accounts, crd_changes })
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|covered| **covered == *namespace)
    }
}

/// Under `capstan try`, gives the client for the kubeconfig in a Secret, so that nothing is dialled.
pub type WorkloadStandIns = Box<dyn Fn(&Key) -> Result<kube::Client, Failure> + Send + Sync>;

pub struct Cache {
    pub(super) shared: Arc<Shared>,
    /// The host's own, which the operator's plugins use.
    pub(super) account: Arc<Account>,
    pub(super) definitions: Definitions,
    pub(super) turnstiles: Turnstiles,
    pub workload_stand_ins: Option<WorkloadStandIns>,
    watches: Mutex<HashMap<Kind, Weak<Watch>>>,
}

impl Cache {
    pub fn new(api: Api, namespaces: Vec<String>, listener: Arc<dyn Listener>) -> Self {
        let shared = Shared::new(api.clone(), Origin::Management, namespaces, listener);
        let account = shared.accounts.open(api, Bodies::new(BODY_BYTES, FETCH_LANES));
        let crds = Watch::spawn(&shared, Kind::crd());
        crds.start();
        let watches = Mutex::new(HashMap::from([(Kind::crd(), Arc::downgrade(&crds))]));
        let definitions = Definitions::new(crds, account.clone());
        Self {
            shared,
            account,
            definitions,
            turnstiles: Turnstiles::default(),
            workload_stand_ins: None,
            watches,
        }
    }

    /// Asks the API server, whatever a watch last knew.
    pub async fn serves(&self, kind: &Kind) -> bool {
        self.shared.api.discover(kind).await.is_ok()
    }

    pub(super) fn watch(&self, kind: &Kind) -> Arc<Watch> {
        let mut watches = self.watches.lock();
        watches.get(kind).and_then(Weak::upgrade).unwrap_or_else(|| {
            watches.retain(|_, watch| watch.strong_count() > 0);
            let watch = Watch::spawn(&self.shared, kind.clone());
            watches.insert(kind.clone(), Arc::downgrade(&watch));
            watch
        })
    }

    /// From now on, every read shows at least what the servers hold at this moment.
    pub(super) fn catch_up(&self) {
        self.watches.lock().values().filter_map(Weak::upgrade).for_each(|watch| watch.catch_up());
        self.shared.accounts.all().iter().for_each(|account| account.workloads.close(|_| true));
    }

    /// For when an operator's plugin has lost these grants. Those who may still connect do so again.
    pub fn leave_workload_clusters(&self, reach: &Reach) {
        self.account.workloads.close(|connection| connection.is_open_to(reach));
    }

    /// A write at one API version also changes what the others show.
    pub(super) fn doubt_other_versions(&self, written: &Kind, key: &Key) {
        let watches = self.watches.lock();
        let others = watches.iter().filter(|(kind, _)| *kind != written && kind.is_version_of(written));
        others.filter_map(|(_, watch)| watch.upgrade()).for_each(|watch| watch.doubt(key));
    }
}

/// Keeps one kind's watch running until the last holder drops it.
pub struct Watch {
    source: Arc<Source>,
    task: AbortHandle,
}

impl Watch {
    pub(super) fn spawn(shared: &Arc<Shared>, kind: Kind) -> Arc<Self> {
        let source = Arc::new(Source::new(shared.clone(), kind));
        let task = tokio::spawn(super::watch::run(source.clone())).abort_handle();
        Arc::new(Self { source, task })
    }
}

impl Deref for Watch {
    type Target = Source;

    fn deref(&self) -> &Source {
        &self.source
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
