//! Turns the cache's changes into queued work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::queue::{Cause, Counts, Queue, Verdict};
use super::wake_index::WakeIndex;
use super::{Subject, Work};
use crate::cluster::Listener;
use crate::model::{Change, Dependency, Footprint, Key, Kind, Object, Stamp};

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
    /// The plugin that reconciles each kind, and the kind's qualified name.
    controllers: HashMap<Kind, (Arc<str>, Arc<str>)>,
}

impl State {
    fn work_for(&self, kind: &Kind, key: &Key) -> Option<Work> {
        let (plugin, kind) = self.controllers.get(kind)?.clone();
        Some(Work { plugin, kind, key: key.clone() })
    }
}

impl Scheduler {
    pub fn new(slots: usize, watch_filter: Option<String>) -> Self {
        let state =
            State { queue: Queue::new(slots), index: WakeIndex::default(), controllers: HashMap::new() };
        Self { watch_filter, state: Mutex::new(state), stirred: Notify::new() }
    }

    /// Adds a plugin, or changes its kinds and limit. Its queue and backoff stay.
    pub fn set_plugin(&self, plugin: &Arc<str>, concurrency: usize, kinds: &[Kind]) {
        let mut state = self.state.lock();
        state.queue.set_lane(plugin.clone(), concurrency);
        state.controllers.retain(|_, (owner, _)| owner != plugin);
        state
            .controllers
            .extend(kinds.iter().map(|kind| (kind.clone(), (plugin.clone(), kind.qualified_name()))));
        self.stirred.notify_one();
    }

    /// Starts no more of its passes. False while some are still running.
    pub fn remove_plugin(&self, plugin: &Arc<str>) -> bool {
        self.set_plugin(plugin, 0, &[]);
        let mut state = self.state.lock();
        let dropped = state.queue.remove_lane(plugin);
        dropped.iter().flatten().for_each(|work| state.index.forget(work));
        dropped.is_some()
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

    pub fn wake_all(&self, kind: &Kind, objects: &[Arc<Object>], cause: &Cause) {
        // A little at a time, so that a large fleet does not hold up the passes in between.
        for some in objects.chunks(128) {
            let mut state = self.state.lock();
            for object in some.iter().filter(|object| self.selects(object)) {
                if let Some(work) = state.work_for(kind, &object.key) {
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
