//! A plugin's and a pass's way to the cluster.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::account::Account;
use super::budget::Share;
use super::events::RecentEvents;
use super::locks::Turnstile;
use super::workload::Connection;
use super::{Brake, Cache, Tenant, Watch};
use crate::access::{Access, Reach};
use crate::model::{Dependency, Failure, Footprint, Kind, Lock, Redactor, Workload};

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
    watches: Mutex<HashMap<Kind, Named>>,
    /// The latest network grants, which bind also the passes that began under earlier ones.
    reach: Mutex<Option<Reach>>,
}

struct Named {
    watch: Arc<Watch>,
    /// Its part of a tenant's quota.
    _share: Option<Arc<Share>>,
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
            reach: Mutex::default(),
        }
    }

    pub fn confine(&self, reach: Reach) {
        *self.reach.lock() = Some(reach);
    }

    pub(super) fn account(&self) -> &Arc<Account> {
        self.tenant.as_ref().map_or(&self.cache.account, |tenant| &tenant.account)
    }

    /// Starts a watch before its first read, if the plugin may read the kind at all.
    pub fn watch_ahead(&self, kind: &Kind, access: &Access) {
        let Some(watch) = self.watch(kind, access).ok().filter(|watch| !watch.is_started()) else { return };
        let (access, tenant) = (access.clone(), self.tenant.clone());
        tokio::spawn(async move {
            let resource = watch.resource().await.ok()?;
            access.may_read(resource.kind.group(), &resource.plural).then_some(())?;
            if let Some(tenant) = tenant {
                tenant.authorize_reading(tenant.shelf(&resource)).await.ok()?;
            }
            watch.start();
            Some(())
        });
    }

    /// The kind's shared watch, which now lives as long as this plugin.
    pub fn watch(&self, kind: &Kind, access: &Access) -> Result<Arc<Watch>, Failure> {
        access.check_group(kind.group())?;
        let mut watches = self.watches.lock();
        if let Some(named) = watches.get(kind) {
            return Ok(named.watch.clone());
        }
        kind.check()?;
        if watches.len() >= MOST_KINDS {
            return Err(Failure::denied(format!(
                "the plugin has named {MOST_KINDS} kinds, and {kind} is one more"
            )));
        }
        let share = self.tenant.as_ref().map(|tenant| tenant.count(kind)).transpose()?;
        let watch = self.cache.watch(kind);
        watches.insert(kind.clone(), Named { watch: watch.clone(), _share: share });
        Ok(watch)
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
    /// The workload clusters that it has used.
    pub connections: HashMap<Workload, Arc<Connection>>,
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

    /// Where its connections to workload clusters may go.
    pub(super) fn reach(&self) -> Reach {
        self.plugin.reach.lock().clone().unwrap_or_else(|| self.mandate.access.reach())
    }

    /// Something outside may change, so new locks are kept as after a write.
    pub fn note_outside_effect(&self) {
        self.trail.lock().sent_a_write = true;
    }

    /// Ends the pass: gives back the locks that it took in vain, and says what it changed.
    pub async fn finish(&self) -> Footprint {
        self.give_back_unused_locks().await;
        std::mem::take(&mut self.trail.lock().footprint)
    }
}
