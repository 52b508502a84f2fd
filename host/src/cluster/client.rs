//! A plugin's and a pass's way to the cluster. Every kind and name is checked here, and every access.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::events::RecentEvents;
use super::locks::Turnstile;
use super::{Brake, Cache, Tenant, Watch};
use crate::access::{Access, Action, Reach};
use crate::model::{
    Dependency, Failure, Footprint, Key, Kind, Lock, Redactor, Resource, Subject, check_name, check_namespace,
};

/// Each kind that a plugin names costs a task, and perhaps a watch.
const MOST_KINDS: usize = 512;
const REMEMBERED_APPLIES: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();

/// What all versions of a plugin share.
pub struct PluginClient {
    pub(super) cache: Arc<Cache>,
    pub brake: Arc<Brake>,
    pub tenant: Option<Arc<Tenant>>,
    pub(super) recent_events: RecentEvents,
    /// The digest of each recent apply, and the resourceVersion that it led to.
    pub(super) applied: Mutex<LruCache<Vec<u8>, u64>>,
    watches: Mutex<HashMap<Kind, Arc<Watch>>>,
}

impl PluginClient {
    pub fn new(cache: Arc<Cache>, brake: Arc<Brake>, tenant: Option<Arc<Tenant>>) -> Self {
        Self {
            cache,
            tenant,
            brake,
            recent_events: RecentEvents::default(),
            applied: Mutex::new(LruCache::sparse(REMEMBERED_APPLIES)),
            watches: Mutex::default(),
        }
    }

    /// Starts a watch before its first read, if the plugin may read the kind at all.
    pub fn watch_ahead(&self, kind: &Kind, access: &Access) {
        let (Ok(watch), access) = (self.watch(kind, access), access.clone()) else { return };
        tokio::spawn(async move {
            if watch
                .resource()
                .await
                .is_ok_and(|resource| access.may_read(resource.kind.group(), &resource.plural))
            {
                watch.start();
            }
        });
    }

    /// The kind's shared watch, which now lives as long as this plugin.
    pub fn watch(&self, kind: &Kind, access: &Access) -> Result<Arc<Watch>, Failure> {
        access.check_group(kind.group())?;
        let mut watches = self.watches.lock();
        if let Some(watch) = watches.get(kind) {
            return Ok(watch.clone());
        }
        kind.check()?;
        if watches.len() >= MOST_KINDS {
            return Err(Failure::denied(format!(
                "the plugin has named {MOST_KINDS} kinds, and {kind} is one more"
            )));
        }
        Ok(watches.entry(kind.clone()).insert_entry(self.cache.watch(kind)).get().clone())
    }
}

/// What one version may do, and under which name.
pub struct Mandate {
    pub access: Access,
    pub field_manager: String,
}

pub struct PassClient {
    pub(super) plugin: Arc<PluginClient>,
    pub(super) mandate: Mandate,
    /// Whether it may only read.
    pub(super) is_dry: bool,
    /// The namespace of the pass's object.
    pub(super) home: Arc<str>,
    /// Adds to the pass's read set. Call it before the read, or a change in between is lost.
    pub(super) subscribe: Box<dyn Fn(Dependency) + Send + Sync>,
    pub(super) trail: Mutex<Trail>,
    pub redactor: Redactor,
}

/// What a pass has done so far.
#[derive(Default)]
pub(super) struct Trail {
    pub footprint: Footprint,
    /// Locks that it created, or may have.
    pub new_locks: Vec<(Lock, Arc<Turnstile>)>,
    pub sent_a_write: bool,
    /// Writes of any sort, Events and locks included.
    pub requests: usize,
    /// Whether its object is being deleted.
    pub is_cleaning_up: bool,
}

/// A kind in one namespace, which is empty for a cluster-scoped kind and `*` for all.
pub(super) struct Place {
    pub watch: Arc<Watch>,
    pub resource: Arc<Resource>,
    pub namespace: Arc<str>,
}

/// One object, present or not.
pub(super) struct Located {
    pub place: Place,
    pub key: Key,
}

impl Located {
    pub fn kind(&self) -> &Kind {
        &self.place.resource.kind
    }

    pub fn identity(&self) -> (Kind, Key) {
        (self.kind().clone(), self.key.clone())
    }
}

impl PassClient {
    pub fn new(
        plugin: Arc<PluginClient>,
        mandate: Mandate,
        home: Arc<str>,
        subscribe: impl Fn(Dependency) + Send + Sync + 'static,
    ) -> Self {
        Self {
            plugin,
            mandate,
            is_dry: false,
            home,
            subscribe: Box::new(subscribe),
            trail: Mutex::default(),
            redactor: Redactor::default(),
        }
    }

    /// A client that changes nothing and is woken by nothing. A free lock counts as granted.
    pub fn dry(plugin: Arc<PluginClient>, mandate: Mandate, home: Arc<str>) -> Self {
        Self { is_dry: true, ..Self::new(plugin, mandate, home, drop) }
    }

    /// Every write starts here, just before it is sent.
    pub(super) fn begin_write(&self) -> Result<(), Failure> {
        if self.is_dry {
            return Err(Failure::denied("a dry run writes nothing"));
        }
        self.plugin.brake.check()?;
        self.trail.lock().requests += 1;
        Ok(())
    }

    /// Every outside call starts here. It gives where the call may go.
    pub fn begin_outside_call(&self) -> Result<Reach, Failure> {
        if self.is_dry {
            return Err(Failure::denied("a dry run makes no outside call"));
        }
        self.plugin.brake.check()?;
        self.plugin.cache.shared.api.check_leading()?;
        Ok(self.mandate.access.reach())
    }

    /// Ends the pass: gives back the locks that it took in vain, and says what it changed.
    pub async fn finish(&self) -> Footprint {
        self.give_back_unused_locks().await;
        std::mem::take(&mut self.trail.lock().footprint)
    }

    /// Waits for a kind to be ready for something. If it is not, its arrival will wake the pass.
    pub(super) async fn once_available<T, F>(
        &self,
        watch: &Watch,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        if let Ok(value) = attempt().await {
            return Ok(value);
        }
        (self.subscribe)(Dependency {
            kind: watch.kind.clone(),
            subject: Subject::Availability,
            fields: None,
        });
        attempt().await
    }

    pub(super) async fn synced(&self, watch: &Watch) -> Result<(), Failure> {
        self.once_available(watch, || watch.synced()).await
    }

    pub(super) async fn place(&self, kind: &Kind, namespace: Option<&str>) -> Result<Place, Failure> {
        let watch = self.plugin.watch(kind, &self.mandate.access)?;
        let resource = self.once_available(&watch, || watch.resource()).await?;
        let namespace = match namespace.filter(|namespace| !namespace.is_empty()) {
            _ if !resource.namespaced => return Ok(Place { watch, resource, namespace: "".into() }),
            Some(namespace) => namespace.into(),
            None if self.home.is_empty() => {
                return Err(Failure::invalid(format!("{kind} needs a namespace")));
            }
            None => self.home.clone(),
        };
        if &*namespace != "*" {
            check_namespace(&namespace)?;
        }
        if let Some(only) = self.plugin.cache.shared.namespace.as_deref().filter(|only| **only != *namespace)
        {
            return Err(Failure::denied(format!(
                "namespace {namespace} is outside the host's --namespace {only}"
            )));
        }
        Ok(Place { watch, resource, namespace })
    }

    pub(super) async fn locate(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Located, Failure> {
        check_name(name)?;
        let place = self.place(kind, namespace).await?;
        if place.resource.namespaced {
            check_namespace(&place.namespace)?;
        }
        Ok(Located { key: Key { namespace: place.namespace.clone(), name: name.into() }, place })
    }

    pub(super) fn permit(&self, place: &Place, verbs: &[&str]) -> Result<(), Failure> {
        let group = place.resource.kind.group();
        verbs.iter().try_for_each(|verb| self.permit_on(place, verb, group, &place.resource.plural))
    }

    /// Checks access to something else in the same place, such as a subresource.
    pub(super) fn permit_on(
        &self,
        place: &Place,
        verb: &str,
        group: &str,
        resource: &str,
    ) -> Result<(), Failure> {
        self.mandate.access.check(Action { verb, group, resource, namespace: &place.namespace }, &self.home)
    }
}
