//! Reads of one kind, from its store or live. Whatever a reply shows goes into the store.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch::Sender;

use super::api::{Call, decode, unreadable};
use super::cache::Shared;
use super::store::Store;
use crate::model::{Change, Code, Delta, Failure, Key, Kind, Object, Resource, Selector};

pub(super) const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const PAGE_SIZE: &str = "500";

#[derive(Clone, Default)]
pub(super) struct State {
    pub resource: Option<Arc<Resource>>,
    pub synced: bool,
    /// Why there is no resource, or no first list.
    pub problem: Option<Failure>,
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
    store: Mutex<Store>,
}

impl Source {
    pub(super) fn new(shared: Arc<Shared>, kind: Kind) -> Self {
        let metadata_only = kind.is_secret() || kind == Kind::config_map() || kind == Kind::crd();
        let (state, started, is_cut_off, store) = Default::default();
        Self { kind, shared, metadata_only, state, started, is_cut_off, store }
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
        let store = self.store.lock();
        if store.is_synced() { store.list(None) } else { Vec::new() }
    }

    /// All objects, once it has synced.
    pub async fn all(&self) -> Result<Vec<Arc<Object>>, Failure> {
        self.view(|store| store.list(None)).await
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

    pub(super) async fn resource(&self) -> Result<Arc<Resource>, Failure> {
        self.wait_for(|state| state.resource.clone()).await
    }

    /// Reads the store once it is synced, so that "absent" is always true.
    async fn view<T>(&self, read: impl Fn(&Store) -> T) -> Result<T, Failure> {
        self.start();
        self.wait_for(|state| {
            let store = self.store.lock();
            (state.synced && store.is_synced()).then(|| read(&store))
        })
        .await
    }

    pub(super) async fn synced(&self) -> Result<(), Failure> {
        self.view(|_| ()).await
    }

    /// The object as it is watched, which may be its metadata alone.
    pub(super) async fn peek(&self, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        match self.view(|store| (store.get(key), store.doubt_about(key))).await? {
            (object, None) => Ok(object),
            (_, Some(_)) => self.fetch(key).await,
        }
    }

    pub(super) async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        match self.peek(key).await? {
            Some(object) => self.complete(object).await,
            None => Ok(None),
        }
    }

    /// The whole object, which may turn out to be newer or gone if its body has to be fetched.
    pub(super) async fn complete(&self, object: Arc<Object>) -> Result<Option<Arc<Object>>, Failure> {
        let bodies = &self.shared.bodies;
        if !object.partial {
            return Ok(Some(object));
        }
        if let Some(body) = bodies.get(&object) {
            return Ok(Some(body));
        }
        let _turn = bodies.turn_to_fetch(&object).await;
        match bodies.get(&object) {
            Some(body) => Ok(Some(body)),
            None => self.fetch(&object.key).await,
        }
    }

    /// A live read of the whole object.
    pub(super) async fn fetch(&self, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        let resource = self.resource().await?;
        let (known, doubt) = {
            let store = self.store.lock();
            (store.get(key), store.doubt_about(key))
        };
        let object = match self.shared.api.send(Call::object(Method::GET, &resource, key)).await {
            Ok(reply) => Some(self.learn(&reply)?),
            Err(failure) if failure.code == Code::NotFound => {
                // Only what was known before the request: anything newer may have been made since.
                known.inspect(|known| self.learn_gone(key, &known.uid));
                None
            }
            Err(failure) => return Err(failure),
        };
        self.store.lock().settle(key, doubt);
        Ok(object)
    }

    /// The objects as they are watched. `None` is all namespaces.
    pub(super) async fn list(
        &self,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<Arc<Object>>, Failure> {
        for key in self.view(|store| store.doubted(namespace)).await? {
            self.fetch(&key).await?;
        }
        let mut objects = self.view(|store| store.list(namespace)).await?;
        objects.retain(|object| selector.may_match(object));
        Ok(objects)
    }

    /// Brings the store up to date for one selection, so that [`Source::list`] is as good as live.
    pub(super) async fn refresh(&self, namespace: Option<&str>, selector: &Selector) -> Result<(), Failure> {
        let resource = self.resource().await?;
        let labels = selector.labels.narrowing();
        let (_, listed) = self.list_live(&resource, namespace.unwrap_or_default(), &labels).await?;
        let keys: BTreeSet<Key> = listed.iter().map(|object| object.key.clone()).collect();
        self.update(|store| listed.into_iter().filter_map(|object| store.learn(object)).collect::<Vec<_>>());
        // The list does not say whether these are gone or have lost their labels.
        for unlisted in
            self.list(namespace, selector).await?.iter().filter(|known| !keys.contains(&known.key))
        {
            self.fetch(&unlisted.key).await?;
        }
        Ok(())
    }

    /// A consistent list, and its resourceVersion.
    pub(super) async fn list_live(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> Result<(u64, Vec<Arc<Object>>), Failure> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Position,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }

        let (mut objects, mut next) = (Vec::new(), String::new());
        loop {
            let call = Call::collection(Method::GET, resource, namespace)
                .parameter("limit", PAGE_SIZE)
                .parameter("labelSelector", labels)
                .parameter("continue", &next);
            let call = if self.metadata_only { call.accept(METADATA_LIST) } else { call };
            let reply = self.shared.api.send(call).await?;
            let page: Page = decode(&reply)?;
            for item in page.items.unwrap_or_default() {
                objects.push(self.parse_watched(item.get().as_bytes())?);
            }
            if page.metadata.next.is_empty() {
                return Ok((page.metadata.version()?, objects));
            }
            next = page.metadata.next;
        }
    }

    pub(super) fn parse_watched(&self, json: &[u8]) -> Result<Arc<Object>, Failure> {
        let parse = if self.metadata_only { Object::parse_metadata } else { Object::parse };
        parse(&self.kind, json).map(Arc::new).map_err(unreadable)
    }

    /// Takes in a reply that holds a whole object.
    pub(super) fn learn(&self, reply: &[u8]) -> Result<Arc<Object>, Failure> {
        let object = Arc::new(Object::parse(&self.kind, reply).map_err(unreadable)?);
        // A watch that starts later begins with a list, which will hold this.
        if self.is_started() {
            let mut watched = object.clone();
            if self.metadata_only {
                self.shared.bodies.insert(object.clone());
                watched = self.parse_watched(reply)?;
            }
            self.update(|store| store.learn(watched));
        }
        Ok(object)
    }

    pub(super) fn learn_gone(&self, key: &Key, uid: &str) {
        self.update(|store| store.learn_gone(key, uid));
    }

    /// Makes the next read of this key a live one.
    pub(super) fn doubt(&self, key: &Key) {
        if self.is_started() {
            self.store.lock().doubt(key);
        }
    }

    /// Changes the store and publishes the result in one step: whoever has seen a change knows
    /// that its wake-ups have been delivered.
    pub(super) fn update<D: IntoIterator<Item = Delta>>(&self, change: impl FnOnce(&mut Store) -> D) {
        let mut store = self.store.lock();
        let was_readable = store.is_synced();
        for delta in change(&mut store).into_iter().filter(|_| was_readable) {
            if let (Some(old), None, true) = (&delta.old, &delta.new, self.metadata_only) {
                self.shared.bodies.remove(&old.uid);
            }
            self.shared.listener.changed(Change::Object(&self.kind, &delta));
        }
    }
}

/// The metadata of a list or a bookmark.
#[derive(Deserialize)]
pub(super) struct Position {
    #[serde(default, rename = "resourceVersion")]
    version: String,
    #[serde(default, rename = "continue")]
    next: String,
}

impl Position {
    pub fn version(&self) -> Result<u64, Failure> {
        let not_a_number =
            |_| Failure::invalid(format!("resourceVersion {:?} is not a number", self.version));
        self.version.parse().map_err(not_a_number)
    }
}
