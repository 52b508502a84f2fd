//! Whose turn it is. The operator's plugins share one set of slots, and tenants share another.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Work;
use super::queue::{Cause, Counts, Priority, Ticket};
use crate::telemetry::metrics::{self, Waiting};

/// One pass in this many goes to a resync, so that a stream of changes cannot starve them.
pub(super) const RESYNC_TURN: u64 = 8;

#[derive(Clone, Copy)]
pub struct Slots {
    pub operator: usize,
    pub tenants: usize,
}

/// How many passes may run at once.
#[derive(Clone, Default)]
pub struct Width {
    /// At 0, the plugin's work waits.
    pub plugin: usize,
    /// Its namespace, and the limit for all plugins there.
    pub tenant: Option<(Arc<str>, usize)>,
}

/// One plugin's share.
pub struct Lane {
    pub ready: BTreeMap<(Priority, Ticket), (Work, Cause, Waiting)>,
    pub metrics: Arc<metrics::Plugin>,
    pub objects: usize,
    pub backing_off: usize,
    running: usize,
    width: Width,
    passes: u64,
    last_turn: Ticket,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    running: usize,
    last_turn: Ticket,
}

pub struct Lanes {
    lanes: HashMap<Arc<str>, Lane>,
    tenants: HashMap<Arc<str>, Usage>,
    slots: Slots,
    taken: Slots,
    operator_lanes: usize,
}

impl Lanes {
    pub fn new(slots: Slots) -> Self {
        let taken = Slots { operator: 0, tenants: 0 };
        Self { lanes: HashMap::new(), tenants: HashMap::new(), slots, taken, operator_lanes: 0 }
    }

    pub fn set(&mut self, plugin: Arc<str>, width: Width) {
        let open = |plugin: &Arc<str>| {
            let (ready, objects, backing_off, running, width, passes, last_turn) = Default::default();
            Lane {
                metrics: metrics::plugin(plugin),
                ready,
                objects,
                backing_off,
                running,
                width,
                passes,
                last_turn,
            }
        };
        self.lanes.entry(plugin).or_insert_with_key(open).width = width;
        self.recount();
    }

    pub fn close(&mut self, plugin: &str) {
        self.lanes.get_mut(plugin).into_iter().for_each(|lane| lane.width.plugin = 0);
    }

    /// False, and nothing is removed, while one of its passes is running.
    pub fn remove(&mut self, plugin: &str) -> bool {
        if self.lanes.get(plugin).is_some_and(|lane| lane.running > 0) {
            return false;
        }
        self.lanes.remove(plugin);
        self.tenants.retain(|_, usage| usage.running > 0);
        self.recount();
        true
    }

    fn recount(&mut self) {
        self.operator_lanes = self.lanes.values().filter(|lane| lane.width.tenant.is_none()).count();
    }

    pub fn get_mut(&mut self, plugin: &str) -> Option<&mut Lane> {
        self.lanes.get_mut(plugin)
    }

    pub fn counts(&self, plugin: &str) -> Counts {
        let count = |Lane { ready, objects, backing_off, running, .. }: &Lane| Counts {
            objects: *objects,
            ready: ready.len(),
            running: *running,
            backing_off: *backing_off,
        };
        self.lanes.get(plugin).map(count).unwrap_or_default()
    }

    /// Takes the next work out of the lane whose owner has the fewest passes running.
    pub fn start(&mut self, turn: Ticket) -> Option<(Work, Cause)> {
        let Self { lanes, tenants, slots, taken, operator_lanes } = self;
        // No plugin may take another's slots, even idle ones: its passes might hold them for long.
        let share = (slots.operator / (*operator_lanes).max(1)).max(1);
        let waiting =
            lanes.values_mut().filter(|lane| !lane.ready.is_empty() && lane.running < lane.width.plugin);
        let open = waiting.filter_map(|lane| {
            let (owner, has_room) = match &lane.width.tenant {
                None => (
                    Usage { running: lane.running, last_turn: lane.last_turn },
                    lane.running < share && taken.operator < slots.operator,
                ),
                Some((namespace, limit)) => {
                    let usage = tenants.get(namespace).copied().unwrap_or_default();
                    // Half the slots are kept for tenants that have none.
                    let slots = if usage.running == 0 { slots.tenants } else { slots.tenants / 2 };
                    (usage, usage.running < *limit && taken.tenants < slots)
                }
            };
            has_room.then_some(((owner.running, owner.last_turn, lane.running, lane.last_turn), lane))
        });
        let (_, lane) = open.min_by_key(|(order, _)| *order)?;

        lane.passes += 1;
        let resync = lane.ready.range((Priority::Resync, 0)..).next();
        let resync = resync.filter(|_| lane.passes.is_multiple_of(RESYNC_TURN));
        let place = *resync.or(lane.ready.first_key_value())?.0;
        (lane.running, lane.last_turn) = (lane.running + 1, turn);
        match &lane.width.tenant {
            None => taken.operator += 1,
            Some((namespace, _)) => {
                let usage = tenants.entry(namespace.clone()).or_default();
                (usage.running, usage.last_turn) = (usage.running + 1, turn);
                taken.tenants += 1;
            }
        }
        let (work, cause, waiting) = lane.ready.remove(&place)?;
        waiting.end();
        Some((work, cause))
    }

    pub fn finish(&mut self, plugin: &str) {
        let Some(lane) = self.lanes.get_mut(plugin) else { return };
        lane.running -= 1;
        match &lane.width.tenant {
            None => self.taken.operator -= 1,
            Some((namespace, _)) => {
                self.tenants.get_mut(namespace).into_iter().for_each(|usage| usage.running -= 1);
                self.taken.tenants -= 1;
            }
        }
    }
}
