//! Which objects get a pass, and when: changes, timers, retries and resyncs.

use std::time::Duration;

use jiff::Timestamp;

use super::store::Key;
use super::{Pass, Read, TestHost};
use crate::{FailedWrite, Next};

/// More rounds than any controller that converges needs.
const MAX_ROUNDS: usize = 100;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
const DEFAULT_RESYNC: Duration = Duration::from_mins(10);

/// What the host keeps from an object's last pass.
pub(super) struct Memory {
    reads: Vec<Read>,
    pub(super) failed_write: Option<FailedWrite>,
    failures: u32,
    due: Timestamp,
}

impl TestHost {
    /// Whether an object has had no pass yet, or something that its last pass read has changed.
    pub fn is_awake(&self, kind: &str, name: &str) -> bool {
        self.needs_pass(&self.management.key(kind, name), Timestamp::MIN)
    }

    /// Runs passes until no object is awake, and returns them. Timers and retries do not fire.
    pub fn settle(&mut self) -> Vec<Pass> {
        self.settle_with_timers_up_to(Timestamp::MIN)
    }

    /// Lets this much time go by, as the host would: it settles, moves the clock to each timer,
    /// retry and resync in turn, and settles again. Returns the passes.
    pub fn run_for(&mut self, time: Duration) -> Vec<Pass> {
        let end = self.now() + time;
        let mut passes = self.settle_with_timers_up_to(self.now());
        while let Some(wait) = self.next_timer().filter(|wait| self.now() + *wait <= end) {
            self.advance(wait);
            passes.extend(self.settle_with_timers_up_to(self.now()));
        }
        self.world.borrow_mut().store.now = end;
        passes
    }

    /// The kind and name of each object that is awake or whose time has come. For a simulation that
    /// chooses the order of passes itself.
    pub fn due(&self) -> Vec<(String, String)> {
        let due = self.reconciled().into_iter().filter(|key| self.needs_pass(key, self.now()));
        due.map(|key| (key.kind.clone(), key.path())).collect()
    }

    /// How long until the next timer, retry or resync, or none if no object has had a pass.
    pub fn next_timer(&self) -> Option<Duration> {
        let store = &self.world.borrow().store;
        let living = self.memories.iter().filter(|(key, _)| store.objects.contains_key(key));
        let due = living.map(|(_, memory)| memory.due).min()?;
        Some(store.now.duration_until(due).try_into().unwrap_or_default())
    }

    /// Forgets every pass, as a new host would. Every object is then awake.
    pub fn restart(&mut self) {
        self.memories.clear();
    }

    pub(super) fn remember(&mut self, key: Key, pass: &Pass) {
        let resync =
            self.controller_of(&key).and_then(|controller| controller.resync).unwrap_or(DEFAULT_RESYNC);
        let earlier = self.memories.get(&key).map_or(0, |memory| memory.failures);
        let (failures, wait) = match (&pass.result, &pass.failed_write) {
            (Ok(Next::Done), None) => (0, resync),
            (Ok(Next::After(wait)), None) => (0, resync.min(*wait)),
            _ => {
                (earlier + 1, FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(earlier)).min(LONGEST_BACKOFF))
            }
        };
        // A pass takes no time here, so a wait of zero would stop the clock.
        let due = self.now().saturating_add(wait.max(Duration::from_millis(1))).unwrap_or(Timestamp::MAX);
        let memory =
            Memory { reads: pass.reads.clone(), failed_write: pass.failed_write.clone(), failures, due };
        self.memories.insert(key, memory);
    }

    fn settle_with_timers_up_to(&mut self, time: Timestamp) -> Vec<Pass> {
        let mut passes = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let before = passes.len();
            for key in self.reconciled() {
                if self.needs_pass(&key, time) {
                    passes.push(self.run(key, None));
                }
            }
            if passes.len() == before {
                return passes;
            }
        }
        panic!("still awake after {MAX_ROUNDS} rounds; the last pass was {:#?}", passes.last());
    }

    /// Ordered by API group, kind, namespace and name.
    fn reconciled(&self) -> Vec<Key> {
        let objects = &self.world.borrow().store.objects;
        let mut keys: Vec<_> =
            objects.keys().filter(|key| self.controller_of(key).is_some()).cloned().collect();
        keys.sort_by(|a, b| a.group.cmp(&b.group));
        keys
    }

    fn needs_pass(&self, key: &Key, timers_up_to: Timestamp) -> bool {
        let store = &self.world.borrow().store;
        let has_news = |memory: &Memory| {
            memory.due <= timers_up_to || memory.reads.iter().any(|read| read.has_changed(store))
        };
        store.objects.contains_key(key) && self.memories.get(key).is_none_or(has_news)
    }
}
