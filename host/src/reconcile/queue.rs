//! Which object is next: one pass per object, changes before resyncs, and backoff.
//!
//! This is a plain state machine, with the time passed in.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Work;
use super::lanes::{Lanes, Slots, Width};
use crate::model::{Footprint, Stamp};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const SHORTEST_DELAY: Duration = Duration::from_millis(10);
/// More changes than a pass can have made itself need not be told apart.
const MOST_CAUSES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Change,
    Resync,
}

/// Why a pass runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Change(Stamp),
    KindAvailable,
    Timer,
    Retry,
    Start,
    Rollout,
    Resync,
}

impl Cause {
    fn priority(&self) -> Priority {
        if matches!(self, Self::Start | Self::Rollout | Self::Resync) {
            Priority::Resync
        } else {
            Priority::Change
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Change(Stamp { kind, key, version }) => {
                return write!(
                    f,
                    "{} {key} {}",
                    kind.name,
                    if version.is_some() { "changed" } else { "was deleted" }
                );
            }
            Self::KindAvailable => "a kind came or went",
            Self::Timer => "its timer",
            Self::Retry => "retry",
            Self::Start => "start",
            Self::Rollout => "a new version or policy",
            Self::Resync => "resync",
        })
    }
}

/// One plugin's objects.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub objects: usize,
    pub ready: usize,
    pub running: usize,
    pub backing_off: usize,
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
pub type Ticket = u64;

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Sleeping(Instant, Ticket),
    Queued(Priority, Ticket),
    /// With the wake-ups that came meanwhile.
    Running(Vec<Cause>),
}

#[derive(Default)]
struct Entry {
    state: State,
    failures: u32,
}

pub struct Queue {
    entries: HashMap<Work, Entry>,
    lanes: Lanes,
    timers: BTreeMap<(Instant, Ticket), (Work, Cause)>,
    tickets: Ticket,
}

impl Queue {
    pub fn new(slots: Slots) -> Self {
        Self { entries: HashMap::new(), lanes: Lanes::new(slots), timers: BTreeMap::new(), tickets: 0 }
    }

    /// Work for a plugin that has no lane is ignored.
    pub fn set_lane(&mut self, plugin: Arc<str>, width: Width) {
        self.lanes.set(plugin, width);
    }

    /// Starts no more of a plugin's work. Once none of its passes is running, drops and returns it all.
    pub fn remove_lane(&mut self, plugin: &str) -> Option<Vec<Work>> {
        self.lanes.close(plugin);
        if !self.lanes.remove(plugin) {
            return None;
        }
        self.timers.retain(|_, (work, _)| *work.plugin != *plugin);
        Some(self.entries.extract_if(|work, _| *work.plugin == *plugin).map(|(work, _)| work).collect())
    }

    pub fn known(&self) -> impl Iterator<Item = &Work> {
        self.entries.keys()
    }

    pub fn counts(&self, plugin: &str) -> Counts {
        self.lanes.counts(plugin)
    }

    /// When an object runs next if nothing changes, in words.
    pub fn outlook(&self, work: &Work, now: Instant) -> Option<String> {
        Some(match self.entries.get(work)?.state {
            State::Sleeping(until, ticket) => {
                let wait =
                    jiff::SignedDuration::from_secs(until.saturating_duration_since(now).as_secs() as i64);
                format!("{} in {wait:#}", self.timers.get(&(until, ticket))?.1)
            }
            State::Queued(..) => "queued".to_owned(),
            State::Running(_) | State::Idle => "running".to_owned(),
        })
    }

    /// Ends any wait, but not the count of failures: a change may be just what the object was missing.
    pub fn wake(&mut self, work: &Work, cause: &Cause) {
        let Some(lane) = self.lanes.get_mut(&work.plugin) else { return };
        let first_sight = || {
            lane.objects += 1;
            Entry::default()
        };
        match &mut self.entries.entry(work.clone()).or_insert_with(first_sight).state {
            State::Running(causes) if causes.len() < MOST_CAUSES => causes.push(cause.clone()),
            State::Running(causes) => *causes = vec![Cause::Retry],
            State::Queued(queued, _) if *queued <= cause.priority() => {}
            _ => self.enqueue(work, cause.clone()),
        }
    }

    pub fn next(&mut self, now: Instant) -> Option<(Work, Cause)> {
        while let Some((_, timer)) = self.timers.first_key_value().filter(|((at, _), _)| *at <= now) {
            let (work, cause) = timer.clone();
            self.enqueue(&work, cause);
        }
        let turn = self.ticket();
        let (work, cause) = self.lanes.start(turn)?;
        self.set(&work, State::Running(Vec::new()));
        Some((work, cause))
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((at, _), _)| *at)
    }

    /// A pass's own writes wake it again, but never bypass its backoff.
    pub fn finish(&mut self, work: &Work, verdict: Verdict, footprint: &Footprint, now: Instant) {
        let Some(entry) = self.entries.get_mut(work) else { return };
        let State::Running(mut causes) = std::mem::take(&mut entry.state) else { return };
        let has_failed = matches!(verdict, Verdict::Failed);
        if has_failed {
            entry.failures = entry.failures.saturating_add(1);
        } else if !footprint.was_refused_a_lock {
            entry.failures = 0;
        }
        let failures = entry.failures;
        self.lanes.finish(&work.plugin);

        causes.retain(|cause| {
            let Cause::Change(stamp) = cause else { return true };
            let is_own_and_failed = has_failed && footprint.writes.contains(stamp);
            !is_own_and_failed && !footprint.is_dropped_lock(&stamp.kind, &stamp.key)
        });
        match (causes.into_iter().min_by_key(Cause::priority), verdict) {
            (Some(cause), _) => self.enqueue(work, cause),
            (None, Verdict::Gone) => {
                self.entries.remove(work);
                self.lanes.get_mut(&work.plugin).into_iter().for_each(|lane| lane.objects -= 1);
            }
            (None, Verdict::Failed) => self.sleep(work, now + jitter(backoff(failures)), Cause::Retry),
            (None, Verdict::Again(delay)) => self.sleep(work, now + delay.max(SHORTEST_DELAY), Cause::Timer),
            (None, Verdict::Done { resync }) => self.sleep(work, now + jitter(resync), Cause::Resync),
        }
    }

    fn enqueue(&mut self, work: &Work, cause: Cause) {
        let (priority, ticket) = (cause.priority(), self.ticket());
        self.set(work, State::Queued(priority, ticket));
        if let Some(lane) = self.lanes.get_mut(&work.plugin) {
            let waiting = lane.metrics.controller(&work.kind).enqueue();
            lane.ready.insert((priority, ticket), (work.clone(), cause, waiting));
        }
    }

    fn sleep(&mut self, work: &Work, until: Instant, cause: Cause) {
        let ticket = self.ticket();
        self.set(work, State::Sleeping(until, ticket));
        if let (Cause::Retry, Some(lane)) = (&cause, self.lanes.get_mut(&work.plugin)) {
            lane.backing_off += 1;
        }
        self.timers.insert((until, ticket), (work.clone(), cause));
    }

    /// Also gives up the place that the old state held.
    fn set(&mut self, work: &Work, state: State) {
        match self.entries.get_mut(work).map(|entry| std::mem::replace(&mut entry.state, state)) {
            Some(State::Sleeping(until, ticket)) => {
                if let Some((_, Cause::Retry)) = self.timers.remove(&(until, ticket)) {
                    self.lanes.get_mut(&work.plugin).into_iter().for_each(|lane| lane.backing_off -= 1);
                }
            }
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
