//! One kind of one cluster: its objects, and whether they can be read yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch::Sender;

use super::budget::Share;
use super::cache::{Origin, Shared};
use super::reply::unreadable;
use super::stores::Stores;
use crate::model::{Change, Delta, Failure, Key, Kind, Object, Parts, Resource};

#[derive(Clone, Default)]
pub(super) struct State {
    pub resource: Option<Arc<Resource>>,
    pub synced: bool,
    /// Why there is no resource, or no first list.
    pub problem: Option<Failure>,
    /// Counts the calls of [`Source::catch_up`].
    pub round: u64,
}

pub struct Source {
    pub(super) kind: Kind,
    pub(super) shared: Arc<Shared>,
    /// Kinds that are numerous, large or secret are watched without their bodies.
    pub(super) metadata_only: bool,
    pub(super) state: Sender<State>,
    /// A kind that is only written is looked up, but not watched.
    pub(super) started: Sender<bool>,
    /// Whether the last attempt to watch got no answer.
    pub(super) is_cut_off: AtomicBool,
    pub(super) stores: Mutex<Stores>,
    /// What a workload cluster's objects take.
    memory: Option<Mutex<Share>>,
}

impl Source {
    pub(super) fn new(shared: Arc<Shared>, kind: Kind) -> Self {
        let metadata_only =
            [Kind::secret(), Kind::config_map(), Kind::crd()].iter().any(|it| kind.is_like(it));
        let memory = match &shared.origin {
            Origin::Workload(budget) => Some(Mutex::new(budget.share())),
            _ => None,
        };
        let (state, started, is_cut_off, stores) = Default::default();
        Self { kind, shared, metadata_only, state, started, is_cut_off, stores, memory }
    }

    pub fn start(&self) {
        self.started.send_if_modified(|started| !std::mem::replace(started, true));
    }

    pub fn is_connected(&self) -> bool {
        !self.is_cut_off.load(Ordering::Relaxed)
    }

    pub(super) fn is_started(&self) -> bool {
        *self.started.borrow()
    }

    /// Makes readers wait for a list that begins after this call.
    pub(super) fn catch_up(&self) {
        self.state.send_modify(|state| (state.synced, state.round) = (false, state.round + 1));
    }

    /// Calls back with all objects whenever the kind has become readable. Never returns.
    pub async fn on_each_sync(&self, mut synced: impl FnMut(Vec<Arc<Object>>)) {
        self.start();
        let mut state = self.state.subscribe();
        loop {
            let is_synced = state.borrow_and_update().synced;
            if is_synced {
                synced(self.snapshot());
            }
            // The sender is in `self`, so it cannot close.
            let _ = state.changed().await;
        }
    }

    /// What is known now: nothing, if it has not synced.
    pub fn snapshot(&self) -> Vec<Arc<Object>> {
        let stores = self.stores.lock();
        if stores.is_synced() { stores.list(None) } else { Vec::new() }
    }

    /// All objects, once it has synced.
    pub async fn all(&self) -> Result<Vec<Arc<Object>>, Failure> {
        self.once_synced(|stores| stores.list(None)).await
    }

    /// What is known of one object now, synced or not.
    pub(super) fn known(&self, key: &Key) -> Option<Arc<Object>> {
        self.stores.lock().look_up(key).0
    }

    /// Waits until the state is `reached`, or has a problem that is in the way.
    async fn wait_for<T>(&self, reached: impl Fn(&State) -> Option<T>) -> Result<T, Failure> {
        let mut state = self.state.subscribe();
        loop {
            let current = state.borrow_and_update().clone();
            if let Some(result) = reached(&current).map(Ok).or(current.problem.map(Err)) {
                return result;
            }
            let _ = state.changed().await;
        }
    }

    /// Waits out any problem.
    pub(super) async fn until(&self, reached: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(reached).await;
    }

    pub(super) async fn resource(&self) -> Result<Arc<Resource>, Failure> {
        self.wait_for(|state| state.resource.clone()).await
    }

    /// Reads the stores once they are synced, so that "absent" is always true.
    pub(super) async fn once_synced<T>(&self, read: impl Fn(&mut Stores) -> T) -> Result<T, Failure> {
        self.start();
        self.wait_for(|state| {
            let mut stores = self.stores.lock();
            (state.synced && stores.is_synced()).then(|| read(&mut stores))
        })
        .await
    }

    pub(super) async fn synced(&self) -> Result<(), Failure> {
        self.once_synced(|_| ()).await
    }

    /// The object as its store keeps it.
    pub(super) fn as_watched(&self, parts: &Parts) -> Result<Arc<Object>, Failure> {
        Object::build(&self.kind, parts, self.metadata_only).map(Arc::new).map_err(unreadable)
    }

    pub(super) fn learn_gone(&self, key: &Key, uid: &str) {
        self.update(|stores| stores.at(&key.namespace)?.learn_gone(key, uid));
    }

    /// Makes the next read of this key a live one.
    pub(super) fn doubt(&self, key: &Key) {
        if self.is_started()
            && let Some(store) = self.stores.lock().at(&key.namespace)
        {
            store.doubt(key);
        }
    }

    /// The bytes that it holds of a workload cluster's budget.
    pub(super) fn held(&self) -> usize {
        self.memory.as_ref().map_or(0, |memory| memory.lock().held())
    }

    /// Has readers told of a problem in place of what is known, until the next list.
    pub(super) fn withdraw(&self, problem: Failure) {
        let mut is_news = false;
        self.state.send_modify(|state| {
            is_news = state.synced || state.problem.as_ref().is_some_and(|old| old.code != problem.code);
            (state.synced, state.problem) = (false, Some(problem));
        });
        self.update(Stores::reset);
        if is_news {
            self.shared.listener.changed(Change::Reset(&self.kind));
        }
    }

    /// Withdraws a workload cluster's objects if they have outgrown their budget.
    pub(super) fn check_memory(&self) -> Result<(), Failure> {
        let Origin::Workload(budget) = &self.shared.origin else { return Ok(()) };
        budget.check(0).inspect_err(|failure| self.withdraw(failure.clone()))
    }

    pub(super) fn count_crd_change(&self) {
        if self.metadata_only && self.kind == Kind::crd() {
            self.shared.crd_changes.send_modify(|count| *count += 1);
        }
    }

    /// Changes the stores and publishes the result in one step: whoever has seen a change knows
    /// that its wake-ups have been delivered.
    pub(super) fn update<D: IntoIterator<Item = Delta>>(&self, change: impl FnOnce(&mut Stores) -> D) {
        let mut stores = self.stores.lock();
        let was_readable = stores.is_synced();
        for delta in change(&mut stores) {
            if let Some(mut memory) = self.memory.as_ref().map(Mutex::lock) {
                let [old, new] = [&delta.old, &delta.new].map(|it| it.as_deref().map_or(0, Object::weight));
                let held = (memory.held() + new).saturating_sub(old);
                memory.set(held);
            }
            if self.metadata_only {
                self.shared.accounts.forget(&self.kind, &delta);
            }
            if was_readable {
                self.shared.listener.changed(Change::Object(&self.kind, &delta));
            }
        }
    }
}
