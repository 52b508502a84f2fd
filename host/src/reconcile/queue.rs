//! Which object is next: one pass per object, changes before resyncs, and equal shares for plugins.
//!
//! This is a plain state machine, with the time passed in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Work;
use crate::model::{Footprint, Stamp};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const SHORTEST_DELAY: Duration = Duration::from_millis(10);
/// One pass in this many goes to a resync, so that a stream of changes cannot starve them.
const RESYNC_TURN: u64 = 8;
/// More changes than a pass can have made itself need not be told apart.
const MOST_CAUSES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Change,
    /// Also the first pass over what exists at start.
    Resync,
}

/// How a pass ended.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Done { resync: Duration },
    Again(Duration),
    Failed,
    Gone,
}

/// Orders what is otherwise equal.
type Ticket = u64;

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Sleeping(Instant, Ticket),
    Queued(Priority, Ticket),
    /// With the changes that came meanwhile; `None` for one that the pass cannot have made.
    Running(Vec<Option<Stamp>>),
}

#[derive(Default)]
struct Entry {
    state: State,
    failures: u32,
}

/// One plugin's share.
struct Lane {
    ready: BTreeMap<(Priority, Ticket), Work>,
    running: usize,
    limit: usize,
    passes: u64,
    last_turn: Ticket,
}

pub struct Queue {
    entries: HashMap<Work, Entry>,
    lanes: HashMap<Arc<str>, Lane>,
    timers: BTreeMap<(Instant, Ticket), (Work, Priority)>,
    slots: usize,
    running: usize,
    tickets: Ticket,
}

impl Queue {
    pub fn new(slots: usize) -> Self {
        Self {
            entries: HashMap::new(),
            lanes: HashMap::new(),
            timers: BTreeMap::new(),
            slots,
            running: 0,
            tickets: 0,
        }
    }

    /// Work for a plugin that has no lane is never run.
    pub fn open_lane(&mut self, plugin: Arc<str>, limit: usize) {
        self.lanes
            .insert(plugin, Lane { ready: BTreeMap::new(), running: 0, limit, passes: 0, last_turn: 0 });
    }

    /// Ends any backoff: a change may be just what the object was missing.
    pub fn wake(&mut self, work: &Work, priority: Priority, cause: Option<&Stamp>) {
        match &mut self.entries.entry(work.clone()).or_default().state {
            State::Running(causes) if causes.len() < MOST_CAUSES => causes.push(cause.cloned()),
            State::Running(causes) => *causes = vec![None],
            State::Queued(queued, _) if *queued <= priority => {}
            _ => self.enqueue(work, priority),
        }
    }

    pub fn next(&mut self, now: Instant) -> Option<Work> {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let (work, priority) = timer.remove();
            self.enqueue(&work, priority);
        }
        if self.running >= self.slots {
            return None;
        }
        // No plugin may take another's slots, even idle ones: its passes might hold them for long.
        let share = (self.slots / self.lanes.len().max(1)).max(1);
        let turn = self.ticket();
        let open = self
            .lanes
            .values_mut()
            .filter(|lane| !lane.ready.is_empty() && lane.running < lane.limit.min(share));
        let lane = open.min_by_key(|lane| (lane.running, lane.last_turn))?;
        lane.passes += 1;
        let resync = lane
            .ready
            .range((Priority::Resync, 0)..)
            .next()
            .filter(|_| lane.passes.is_multiple_of(RESYNC_TURN));
        let place = *resync.or(lane.ready.first_key_value())?.0;
        let work = lane.ready.remove(&place)?;
        (lane.running, lane.last_turn) = (lane.running + 1, turn);
        self.running += 1;
        self.set(&work, State::Running(Vec::new()));
        Some(work)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((at, _), _)| *at)
    }

    /// A pass's own writes wake it again, but never bypass its backoff.
    pub fn finish(&mut self, work: &Work, verdict: Verdict, footprint: &Footprint, now: Instant) {
        let Some(entry) = self.entries.get_mut(work) else { return };
        let State::Running(mut causes) = std::mem::take(&mut entry.state) else { return };
        entry.failures =
            if matches!(verdict, Verdict::Failed) { entry.failures.saturating_add(1) } else { 0 };
        let failures = entry.failures;
        self.running -= 1;
        self.lanes.entry(work.plugin.clone()).and_modify(|lane| lane.running -= 1);

        causes.retain(|cause| {
            !cause.as_ref().is_some_and(|stamp| footprint.is_dropped_lock(&stamp.kind, &stamp.key))
        });
        if failures > 0 {
            causes.retain(|cause| !cause.as_ref().is_some_and(|stamp| footprint.writes.contains(stamp)));
        }
        match verdict {
            _ if !causes.is_empty() => self.enqueue(work, Priority::Change),
            Verdict::Gone => drop(self.entries.remove(work)),
            Verdict::Failed => self.sleep(work, now + jitter(backoff(failures)), Priority::Change),
            Verdict::Again(delay) => self.sleep(work, now + delay.max(SHORTEST_DELAY), Priority::Change),
            Verdict::Done { resync } => self.sleep(work, now + jitter(resync), Priority::Resync),
        }
    }

    fn enqueue(&mut self, work: &Work, priority: Priority) {
        let ticket = self.ticket();
        self.set(work, State::Queued(priority, ticket));
        self.lanes.get_mut(&work.plugin).map(|lane| lane.ready.insert((priority, ticket), work.clone()));
    }

    fn sleep(&mut self, work: &Work, until: Instant, priority: Priority) {
        let ticket = self.ticket();
        self.set(work, State::Sleeping(until, ticket));
        self.timers.insert((until, ticket), (work.clone(), priority));
    }

    /// Also gives up the place that the old state held.
    fn set(&mut self, work: &Work, state: State) {
        match self.entries.get_mut(work).map(|entry| std::mem::replace(&mut entry.state, state)) {
            Some(State::Sleeping(until, ticket)) => drop(self.timers.remove(&(until, ticket))),
            Some(State::Queued(priority, ticket)) => {
                self.lanes.get_mut(&work.plugin).map(|lane| lane.ready.remove(&(priority, ticket)));
            }
            _ => {}
        }
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        self.tickets
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF)
}

/// Up to a tenth longer, so that objects which started together drift apart.
fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(1.0 + fastrand::f64() / 10.0)
}

#[cfg(test)]
mod tests;
