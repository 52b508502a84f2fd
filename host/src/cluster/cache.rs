//! One watch per kind, shared by all plugins.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::Api;
use super::bodies::Bodies;
use super::definitions::Definitions;
use super::locks::Turnstiles;
use super::source::Source;
use crate::model::{Change, Key, Kind};

const BODY_BYTES: usize = 16 << 20;

/// Hears of every change to the cache. It is called under the kind's lock, so it must not read the cache.
pub trait Listener: Send + Sync {
    fn changed(&self, change: Change);
}

/// What every watch needs.
pub(super) struct Shared {
    pub api: Api,
    /// `--namespace`.
    pub namespace: Option<String>,
    pub listener: Arc<dyn Listener>,
    pub bodies: Bodies,
    /// Counts changes to CRDs, so that a missing kind is noticed without polling. 0 until they are watched.
    pub crd_changes: tokio::sync::watch::Sender<u64>,
}

pub struct Cache {
    pub(super) shared: Arc<Shared>,
    pub(super) definitions: Definitions,
    pub(super) turnstiles: Turnstiles,
    watches: Mutex<HashMap<Kind, Weak<Watch>>>,
}

impl Cache {
    pub fn new(api: Api, namespaces: Vec<String>, listener: Arc<dyn Listener>) -> Self {
        let namespace = namespaces.into_iter().next();
        let bodies = Bodies::new(BODY_BYTES);
        let shared = Arc::new(Shared { api, namespace, listener, bodies, crd_changes: Default::default() });
        let crds = Watch::spawn(&shared, Kind::crd());
        crds.start();
        let watches = Mutex::new(HashMap::from([(Kind::crd(), Arc::downgrade(&crds))]));
        Self { shared, definitions: Definitions::new(crds), turnstiles: Turnstiles::default(), watches }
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
    fn spawn(shared: &Arc<Shared>, kind: Kind) -> Arc<Self> {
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
