//! Turns the cache's changes into queued work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::lanes::{Slots, Width};
use super::queue::{Cause, Counts, Queue, Verdict};
use super::wake_index::WakeIndex;
use super::{Subject, Work};
use crate::cluster::Listener;
use crate::model::{Change, Dependency, Footprint, Key, Kind, Object, Stamp};
use crate::sandbox::TENANT_INSTANCES;

const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";

pub struct Scheduler {
    watch_filter: Option<String>,
    state: Mutex<State>,
    /// Tells the one caller of [`Scheduler::next`] to look again.
    stirred: Notify,
}

struct State {
    queue: Queue,
    index: WakeIndex,
    controllers: HashMap<Kind, Owners>,
    /// Kinds that the host reads for itself, and who hears when they change.
    observers: Vec<(Kind, Arc<Notify>)>,
}

/// Who reconciles one kind.
struct Owners {
    qualified_kind: Arc<str>,
    /// By namespace. The operator's plugin, which has them all, is under `None`.
    plugins: HashMap<Option<Arc<str>>, Arc<str>>,
}

impl State {
    fn work_for(&self, kind: &Kind, key: &Key) -> Option<Work> {
        let Owners { qualified_kind, plugins } = self.controllers.get(kind)?;
        let plugin = plugins.get(&None).or_else(|| plugins.get(&Some(key.namespace.clone())))?;
        Some(Work { plugin: plugin.clone(), kind: qualified_kind.clone(), key: key.clone() })
    }

    fn release_kinds(&mut self, plugin: &str) {
        self.controllers.retain(|_, owners| {
            owners.plugins.retain(|_, owner| **owner != *plugin);
            !owners.plugins.is_empty()
        });
    }
}

impl Scheduler {
    /// `slots` is for the operator's plugins.
    pub fn new(slots: usize, watch_filter: Option<String>) -> Self {
        let (index, controllers, observers) = Default::default();
        let state = State {
            queue: Queue::new(Slots { operator: slots, tenants: TENANT_INSTANCES }),
            index,
            controllers,
            observers,
        };
        Self { watch_filter, state: Mutex::new(state), stirred: Notify::new() }
    }

    /// Adds a plugin, or changes its kinds and limits. Its queue and backoff stay.
    pub fn set_plugin(&self, plugin: &Arc<str>, width: Width, kinds: &[Kind]) {
        let mut state = self.state.lock();
        let namespace = width.tenant.as_ref().map(|(namespace, _)| namespace.clone());
        state.queue.set_lane(plugin.clone(), width);
        state.release_kinds(plugin);
        for kind in kinds {
            let unowned = || Owners { qualified_kind: kind.qualified_name(), plugins: HashMap::new() };
            let owners = state.controllers.entry(kind.clone()).or_insert_with(unowned);
            owners.plugins.insert(namespace.clone(), plugin.clone());
        }
        self.stirred.notify_one();
    }

    /// Starts no more of its passes. False while some are still running.
    pub fn remove_plugin(&self, plugin: &str) -> bool {
        let mut state = self.state.lock();
        state.release_kinds(plugin);
        let dropped = state.queue.remove_lane(plugin);
        dropped.iter().flatten().for_each(|work| state.index.forget(work));
        self.stirred.notify_one();
        dropped.is_some()
    }

    pub fn observe(&self, kind: Kind, observer: Arc<Notify>) {
        self.state.lock().observers.push((kind, observer));
    }

    pub fn counts(&self, plugin: &str) -> Counts {
        self.state.lock().queue.counts(plugin)
    }

    /// In order of namespace.
    pub fn find(&self, subject: &Subject) -> Vec<Work> {
        let mut found: Vec<_> =
            self.state.lock().queue.known().filter(|work| subject.means(work)).cloned().collect();
        found.sort_by(|a, b| a.key.cmp(&b.key));
        found
    }

    pub fn outlook(&self, work: &Work) -> Option<String> {
        self.state.lock().queue.outlook(work, Instant::now())
    }

    /// `--watch-filter` selects what is reconciled, never what can be read.
    pub fn selects(&self, object: &Object) -> bool {
        self.watch_filter.as_deref().is_none_or(|value| object.label(WATCH_FILTER_LABEL) == Some(value))
    }

    /// Wakes those of the objects that are this plugin's.
    pub fn wake_all(&self, plugin: &str, kind: &Kind, objects: &[Arc<Object>], cause: &Cause) {
        // A little at a time, so that a large fleet does not hold up the passes in between.
        for some in objects.chunks(128) {
            let mut state = self.state.lock();
            for object in some.iter().filter(|object| self.selects(object)) {
                if let Some(work) = state.work_for(kind, &object.key).filter(|work| *work.plugin == *plugin) {
                    state.queue.wake(&work, cause);
                }
            }
            MutexGuard::unlock_fair(state);
            self.stirred.notify_one();
        }
    }

    /// Waits for the next pass to be due.
    pub async fn next(&self) -> (Work, Cause) {
        loop {
            match self.try_next(Instant::now()) {
                Ok(work) => return work,
                Err(Some(timer)) => {
                    drop(tokio::time::timeout_at(timer.into(), self.stirred.notified()).await)
                }
                Err(None) => self.stirred.notified().await,
            }
        }
    }

    /// The work, or else when the next timer fires.
    fn try_next(&self, now: Instant) -> Result<(Work, Cause), Option<Instant>> {
        let mut state = self.state.lock();
        let (work, cause) = state.queue.next(now).ok_or_else(|| state.queue.next_timer())?;
        // The new pass subscribes to all that it reads, so the old read set has done its job.
        state.index.forget(&work);
        Ok((work, cause))
    }

    pub fn subscribe(&self, work: &Work, dependency: Dependency) {
        self.state.lock().index.add(work, dependency);
    }

    pub fn finish(&self, work: &Work, verdict: Verdict, footprint: &Footprint) {
        let mut state = self.state.lock();
        for lock in &footprint.dropped_locks {
            state.index.forget_object(work, &Kind::config_map(), lock);
        }
        if matches!(verdict, Verdict::Gone) {
            state.index.forget(work);
        }
        state.queue.finish(work, verdict, footprint, Instant::now());
        self.stirred.notify_one();
    }
}

impl Listener for Scheduler {
    fn changed(&self, change: Change) {
        let mut state = self.state.lock();
        let (Change::Object(changed, _) | Change::Available(changed) | Change::Reset(changed)) = change;
        state.observers.iter().filter(|(kind, _)| kind == changed).for_each(|(_, it)| it.notify_one());
        let mut woken = state.index.woken_by(&change);
        let mut cause = Cause::KindAvailable;
        if let Change::Object(kind, delta) = change {
            // Also when it is deleted or filtered out: that pass is what forgets it.
            let is_reconciled = delta.old.iter().chain(&delta.new).any(|object| self.selects(object));
            woken.extend(state.work_for(kind, &delta.key).filter(|_| is_reconciled));
            cause = Cause::Change(Stamp::of(kind, delta));
        }
        for work in &woken {
            state.queue.wake(work, &cause);
            self.stirred.notify_one();
        }
    }
}

#[cfg(test)]
mod tests;
