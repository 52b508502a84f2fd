//! The series of one plugin's passes over one kind, and of its queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts};

use super::Page;
use crate::telemetry::pass::{Ending, Usage};

// The first two are controller-runtime's, so that sums over hosts and Go controllers stay meaningful.
const PASS_SECONDS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25,
    1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0,
    50.0, 60.0,
];
const QUEUE_SECONDS: [f64; 12] = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1000.0];
const MEMORY_MIB: [f64; 9] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];

pub struct Controller {
    pub(in crate::telemetry) plugin: Arc<str>,
    pub(in crate::telemetry) kind: Arc<str>,
    adds: AtomicU64,
    depth: AtomicU64,
    tally: Mutex<Tally>,
    queue_time: Histogram,
    work_time: Histogram,
    pass_time: Histogram,
    memory: Histogram,
}

#[derive(Clone, Default)]
struct Tally {
    /// When each pass in flight began.
    running: Vec<Instant>,
    done: u64,
    again: u64,
    failed: u64,
    cpu: Duration,
    denials: u64,
    faults: BTreeMap<&'static str, u64>,
}

/// An object's place in the queue. Dropping it takes the object off `workqueue_depth`.
pub struct Waiting(Arc<Controller>, Instant);

impl Waiting {
    /// Its pass begins.
    pub fn end(self) {
        self.0.queue_time.observe(self.1.elapsed().as_secs_f64());
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.depth.fetch_sub(1, Relaxed);
    }
}

#[expect(clippy::expect_used, reason = "the buckets are constants, in order")]
fn histogram(buckets: &[f64]) -> Histogram {
    Histogram::with_opts(HistogramOpts::new("unnamed", "unnamed").buckets(buckets.to_vec())).expect("buckets")
}

impl Controller {
    pub(super) fn new(plugin: Arc<str>, kind: &str) -> Self {
        Self {
            plugin,
            kind: kind.into(),
            adds: AtomicU64::new(0),
            depth: AtomicU64::new(0),
            tally: Mutex::default(),
            queue_time: histogram(&QUEUE_SECONDS),
            work_time: histogram(&QUEUE_SECONDS),
            pass_time: histogram(&PASS_SECONDS),
            memory: histogram(&MEMORY_MIB.map(|mib| mib * f64::from(1 << 20))),
        }
    }

    pub fn enqueue(self: Arc<Self>) -> Waiting {
        self.adds.fetch_add(1, Relaxed);
        self.depth.fetch_add(1, Relaxed);
        Waiting(self, Instant::now())
    }

    pub(in crate::telemetry) fn begin_pass(&self) -> Instant {
        let began = Instant::now();
        self.tally.lock().running.push(began);
        began
    }

    pub(in crate::telemetry) fn end_pass(&self, began: Instant, ending: Ending, usage: &Usage) {
        let seconds = began.elapsed().as_secs_f64();
        self.pass_time.observe(seconds);
        self.work_time.observe(seconds);
        if usage.memory > 0 {
            self.memory.observe(usage.memory as f64);
        }
        let mut tally = self.tally.lock();
        if let Some(place) = tally.running.iter().position(|other| *other == began) {
            tally.running.swap_remove(place);
        }
        *match ending {
            Ending::Done => &mut tally.done,
            Ending::Again => &mut tally.again,
            Ending::Failed => &mut tally.failed,
        } += 1;
        tally.cpu += usage.cpu;
        tally.denials += usage.denials;
        usage.faults.iter().for_each(|reason| *tally.faults.entry(reason).or_default() += 1);
    }

    pub(super) fn write(&self, page: &mut Page, concurrency: u64) {
        let (name, tally) = (self.kind.to_lowercase(), self.tally.lock().clone());
        let labels = [("controller", &*name), ("plugin", &*self.plugin)];
        self.write_passes(page, labels, &tally, concurrency);
        self.write_queue(page, [labels[0], ("name", &name), labels[1]], &tally);
        self.write_sandbox(page, labels, &tally);
    }

    fn write_passes(&self, page: &mut Page, labels: [Label; 2], tally: &Tally, concurrency: u64) {
        let results =
            [(Ending::Done, tally.done), (Ending::Again, tally.again), (Ending::Failed, tally.failed)];
        for (ending, count) in results {
            page.counter("controller_runtime_reconcile_total", "Passes, by how they ended.")
                .add(&[labels[0], labels[1], ("result", ending.as_str())], count as f64);
        }
        page.counter("controller_runtime_reconcile_errors_total", "Passes that failed.")
            .add(&labels, tally.failed as f64);
        page.counter("controller_runtime_reconcile_panics_total", "Times that the plugin trapped.")
            .add(&labels, tally.faults.get("trap").map_or(0.0, |count| *count as f64));
        page.gauge("controller_runtime_active_workers", "Passes in flight.")
            .add(&labels, tally.running.len() as f64);
        page.gauge("controller_runtime_max_concurrent_reconciles", "The plugin's limit on passes in flight.")
            .add(&labels, concurrency as f64);
        let time = ("controller_runtime_reconcile_time_seconds", "How long a pass takes, with its writes.");
        page.histogram(time, &labels, &self.pass_time);
    }

    fn write_queue(&self, page: &mut Page, labels: [Label; 3], tally: &Tally) {
        let ages = || tally.running.iter().map(|began| began.elapsed().as_secs_f64());
        page.gauge("workqueue_depth", "Objects whose pass is due.")
            .add(&labels, self.depth.load(Relaxed) as f64);
        page.counter("workqueue_adds_total", "Times that an object was queued.")
            .add(&labels, self.adds.load(Relaxed) as f64);
        page.counter("workqueue_retries_total", "Passes that ended in a backoff or a timer.")
            .add(&labels, (tally.failed + tally.again) as f64);
        page.gauge("workqueue_unfinished_work_seconds", "The ages of the passes in flight, added up.")
            .add(&labels, ages().fold(0.0, |sum, age| sum + age));
        page.gauge("workqueue_longest_running_processor_seconds", "The age of the oldest pass in flight.")
            .add(&labels, ages().fold(0.0, f64::max));
        let waits = ("workqueue_queue_duration_seconds", "How long an object waits for a pass that is due.");
        page.histogram(waits, &labels, &self.queue_time);
        let works = ("workqueue_work_duration_seconds", "How long a pass takes, with its writes.");
        page.histogram(works, &labels, &self.work_time);
    }

    fn write_sandbox(&self, page: &mut Page, labels: [Label; 2], tally: &Tally) {
        page.counter("capstan_plugin_cpu_seconds_total", "CPU time charged to the plugin in its passes.")
            .add(&labels, tally.cpu.as_secs_f64());
        page.counter("capstan_plugin_denials_total", "Calls and plans that the grants refused.")
            .add(&labels, tally.denials as f64);
        for (reason, count) in &tally.faults {
            page.counter("capstan_plugin_faults_total", "Times that the plugin was stopped, by reason.")
                .add(&[labels[0], labels[1], ("reason", reason)], *count as f64);
        }
        let memory = ("capstan_plugin_pass_memory_bytes", "What a pass used of limits.memory.");
        page.histogram(memory, &labels, &self.memory);
    }
}

type Label<'a> = (&'static str, &'a str);
