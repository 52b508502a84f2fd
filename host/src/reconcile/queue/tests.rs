use super::*;
use crate::model::{Key, Kind};
use crate::reconcile::lanes::RESYNC_TURN;

const DONE: Verdict = Verdict::Done { resync: Duration::from_secs(600) };

struct Bench {
    queue: Queue,
    now: Instant,
}

impl Bench {
    fn new(slots: usize, lanes: &[(&str, usize)]) -> Self {
        let mut queue = Queue::new(Slots { operator: slots, tenants: 8 });
        lanes.iter().for_each(|(plugin, limit)| {
            queue.set_lane((*plugin).into(), Width { plugin: *limit, tenant: None })
        });
        Self { queue, now: Instant::now() }
    }

    /// One plugin, whose object `a` is in a pass.
    fn running() -> (Self, Work) {
        let mut bench = Self::new(4, &[("p", 4)]);
        bench.wake("p", "a", Cause::Timer);
        let work = bench.next().unwrap();
        (bench, work)
    }

    fn wake(&mut self, plugin: &str, name: &str, cause: Cause) {
        self.queue.wake(&Work::example(plugin, name), &cause);
    }

    fn next(&mut self) -> Option<Work> {
        self.queue.next(self.now).map(|(work, _)| work)
    }

    fn finish(&mut self, work: &Work, verdict: Verdict) {
        self.queue.finish(work, verdict, &Footprint::default(), self.now);
    }

    /// Moves the clock to the next timer, and says how far.
    fn sleep(&mut self) -> Duration {
        let until = self.queue.next_timer().unwrap();
        until - std::mem::replace(&mut self.now, until)
    }

    fn drain(&mut self) -> Vec<Work> {
        std::iter::from_fn(|| self.next().inspect(|work| self.finish(work, DONE))).collect()
    }
}

fn stamp(version: u64) -> Stamp {
    Stamp { kind: Kind::config_map(), key: Key::new("ns", "map"), version: Some(version) }
}

#[test]
fn an_object_woken_during_its_pass_runs_once_more_afterwards() {
    let (mut bench, work) = Bench::running();
    bench.wake("p", "a", Cause::Timer);
    bench.wake("p", "a", Cause::Timer);
    assert_eq!(bench.next(), None);
    bench.finish(&work, DONE);
    assert_eq!(bench.drain(), [work]);
}

#[test]
fn a_change_overtakes_resyncs_but_cannot_starve_them() {
    let mut bench = Bench::new(1, &[("p", 1)]);
    bench.wake("p", "old", Cause::Resync);
    bench.wake("p", "0", Cause::Resync);
    (0..20).for_each(|name| bench.wake("p", &name.to_string(), Cause::Timer));
    let order = bench.drain();
    assert_eq!(order.len(), 21);
    assert_eq!(order[0], Work::example("p", "0"));
    assert_eq!(order[RESYNC_TURN as usize - 1], Work::example("p", "old"));
}

#[test]
fn plugins_take_turns_however_long_their_queues() {
    let mut bench = Bench::new(1, &[("busy", 1), ("quiet", 1)]);
    (0..100).for_each(|name| bench.wake("busy", &name.to_string(), Cause::Timer));
    (0..3).for_each(|name| bench.wake("quiet", &name.to_string(), Cause::Timer));
    assert_eq!(bench.drain()[..6].iter().filter(|work| &*work.plugin == "quiet").count(), 3);
}

#[test]
fn a_plugin_whose_passes_hang_leaves_the_others_their_slots() {
    let mut bench = Bench::new(8, &[("stuck", 100), ("small", 2)]);
    for plugin in ["stuck", "small"] {
        (0..100).for_each(|name| bench.wake(plugin, &name.to_string(), Cause::Timer));
    }
    let started: Vec<_> = std::iter::from_fn(|| bench.next()).collect();
    let count = |plugin| started.iter().filter(|work| &*work.plugin == plugin).count();
    assert_eq!((count("stuck"), count("small")), (4, 2));
}

#[test]
fn backoff_doubles_up_to_a_ceiling_and_a_success_resets_it() {
    let (mut bench, work) = Bench::running();
    let mut retry_after = |verdict| {
        bench.finish(&work, verdict);
        assert_eq!(bench.next(), None);
        let slept = bench.sleep();
        assert!(bench.next().is_some());
        slept
    };
    let is_about = |slept: Duration, millis| {
        (1.0..=1.1).contains(&slept.div_duration_f64(Duration::from_millis(millis)))
    };
    for millis in [50, 100, 200, 400] {
        assert!(is_about(retry_after(Verdict::Failed), millis));
    }
    assert!(is_about((0..100).map(|_| retry_after(Verdict::Failed)).last().unwrap(), 300_000));
    assert!(is_about(retry_after(DONE), 600_000));
    assert!(is_about(retry_after(Verdict::Failed), 50));
    assert_eq!(retry_after(Verdict::Again(Duration::from_secs(7))), Duration::from_secs(7));
}

#[test]
fn only_someone_elses_change_cuts_a_backoff_short() {
    let footprint = Footprint { writes: vec![stamp(1)], ..Footprint::default() };
    for (verdict, cause, runs_at_once) in
        [(Verdict::Failed, 1, false), (Verdict::Failed, 2, true), (DONE, 1, true)]
    {
        let (mut bench, work) = Bench::running();
        bench.queue.wake(&work, &Cause::Change(stamp(cause)));
        bench.queue.finish(&work, verdict, &footprint, bench.now);
        assert_eq!(bench.next().is_some(), runs_at_once, "{verdict:?} {cause}");
    }
}

#[test]
fn letting_go_of_a_lock_does_not_wake_the_pass_that_did_it() {
    let (mut bench, work) = Bench::running();
    bench.queue.wake(&work, &Cause::Change(stamp(1)));
    bench.queue.finish(
        &work,
        DONE,
        &Footprint { writes: vec![stamp(1)], dropped_locks: vec![stamp(1).key], ..Footprint::default() },
        bench.now,
    );
    assert_eq!(bench.next(), None);
}

#[test]
fn a_deleted_object_leaves_nothing_behind() {
    let (mut bench, work) = Bench::running();
    bench.finish(&work, DONE);
    bench.wake("p", "a", Cause::Timer);
    bench.next();
    bench.finish(&work, Verdict::Gone);
    assert!(bench.queue.entries.is_empty() && bench.queue.timers.is_empty());
}

#[test]
fn a_closed_lane_keeps_its_work_and_is_removed_only_when_no_pass_runs() {
    let (mut bench, work) = Bench::running();
    bench.queue.set_lane("p".into(), Width { plugin: 0, tenant: None });
    bench.wake("p", "b", Cause::Timer);
    assert_eq!(bench.next(), None);
    assert_eq!(bench.queue.remove_lane("p"), None);
    bench.finish(&work, Verdict::Failed);
    let Counts { objects, ready, running, backing_off } = bench.queue.counts("p");
    assert_eq!([objects, ready, running, backing_off], [2, 1, 0, 1]);
    assert_eq!(bench.queue.remove_lane("p").map(|work| work.len()), Some(2));
    assert!(bench.queue.entries.is_empty() && bench.queue.timers.is_empty());
}

#[test]
fn waiting_for_a_lock_does_not_reset_the_backoff() {
    let (mut bench, work) = Bench::running();
    let waited = Footprint { was_refused_a_lock: true, ..Footprint::default() };
    for at_least in [50, 100, 200, 400] {
        bench.finish(&work, Verdict::Failed);
        assert!(bench.sleep() >= Duration::from_millis(at_least));
        bench.next();
        bench.queue.finish(&work, DONE, &waited, bench.now);
        bench.wake("p", "a", Cause::Timer);
        bench.next();
    }
}

#[test]
fn a_tenant_gets_its_instances_however_many_plugins_it_has_and_leaves_room_for_others() {
    let mut bench = Bench::new(2, &[("operator", 16)]);
    let mut flood = |plugin: &str, tenant: &str| {
        if !tenant.is_empty() {
            bench.queue.set_lane(plugin.into(), Width { plugin: 16, tenant: Some((tenant.into(), 3)) });
        }
        (0..10).for_each(|name| bench.wake(plugin, &name.to_string(), Cause::Timer));
        std::iter::from_fn(|| bench.next()).count()
    };
    assert_eq!([flood("a/1", "a"), flood("a/2", "a")], [3, 0]);
    assert_eq!([flood("b/1", "b"), flood("c/1", "c"), flood("operator", "")], [1, 1, 2]);
}

#[test]
fn the_counts_follow_each_object() {
    let (mut bench, work) = Bench::running();
    let counts = |bench: &Bench| {
        let Counts { objects, ready, running, backing_off } = bench.queue.counts("p");
        [objects, ready, running, backing_off]
    };
    assert_eq!(counts(&bench), [1, 0, 1, 0]);
    bench.finish(&work, Verdict::Failed);
    assert_eq!(counts(&bench), [1, 0, 0, 1]);
    bench.wake("p", "a", Cause::Timer);
    assert_eq!(counts(&bench), [1, 1, 0, 0]);
    bench.next();
    bench.finish(&work, Verdict::Failed);
    bench.sleep();
    bench.next();
    bench.finish(&work, Verdict::Gone);
    assert_eq!(counts(&bench), [0; 4]);
}
