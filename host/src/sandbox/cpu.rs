//! Shares the processors between guests, and measures what each one uses.
//!
//! A running guest yields at every tick. Once it has used more than a quick pass needs, it takes
//! turns with the other slow ones, so that they cannot occupy every thread.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Semaphore;
use wasmtime::Engine;

use super::Allowance;
use super::engine::SPARE_INSTANCES;

const TICK: Duration = Duration::from_millis(5);
const QUICK_PASS: Duration = Duration::from_millis(20);

/// Runs `work`, and says how much CPU time this thread spent on it.
pub(super) fn measure<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let before = now();
    (work(), now().saturating_sub(before))
}

/// The CPU time that one instance has used.
#[derive(Clone, Default)]
pub(super) struct Meter(Arc<AtomicU64>);

impl Meter {
    /// For work on another thread, which a tenant's allowance does not see by itself.
    pub fn charge(&self, time: Duration) {
        self.add(time);
        Allowance::current().inspect(|allowance| allowance.spend_cpu(time));
    }

    fn add(&self, time: Duration) {
        self.0.fetch_add(time.as_micros() as u64, SeqCst);
    }

    pub fn used(&self) -> Duration {
        Duration::from_micros(self.0.load(SeqCst))
    }
}

pub(super) struct Processors {
    running: Arc<AtomicUsize>,
    ticker: Thread,
    slow_turns: Semaphore,
    tenants_spares: Semaphore,
}

impl Processors {
    pub fn new(engine: &Engine) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let (engine, count) = (engine.weak(), Arc::downgrade(&running));
        let ticker = thread::Builder::new().name("epoch".into()).spawn(move || {
            while let Some(guests) = count.upgrade().map(|count| count.load(SeqCst)) {
                if guests == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.upgrade().inspect(Engine::increment_epoch);
            }
        })?;
        let processors = thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            running,
            ticker: ticker.thread().clone(),
            slow_turns: Semaphore::new(processors.div_ceil(2)),
            tenants_spares: Semaphore::new(SPARE_INSTANCES),
        })
    }

    /// Drives a call into a guest. `None` if it went over the limit.
    pub async fn run<T>(&self, meter: &Meter, limit: Duration, call: impl Future<Output = T>) -> Option<T> {
        let payer = Allowance::current();
        let _spare = match payer.as_ref().filter(|_| !Allowance::is_in_pass()) {
            Some(payer) => {
                Some((payer.spare_instance.lock().await, self.tenants_spares.acquire().await.ok()))
            }
            None => None,
        };
        let _ticking = Ticking::start(self);
        let mut call = pin!(call);
        loop {
            if let Some(payer) = &payer {
                payer.wait_until_solvent().await;
            }
            let is_slow = meter.used() > QUICK_PASS || payer.as_ref().is_some_and(|payer| payer.may_stall());
            let turn = if is_slow { self.slow_turns.acquire().await.ok() } else { None };
            let (poll, used) =
                std::future::poll_fn(|cx| Poll::Ready(measure(|| call.as_mut().poll(cx)))).await;
            drop(turn);
            meter.add(used);
            match poll {
                Poll::Ready(result) => return Some(result),
                Poll::Pending if meter.used() > limit => return None,
                // The call has arranged its own wake-up.
                Poll::Pending => futures::pending!(),
            }
        }
    }
}

impl Drop for Processors {
    fn drop(&mut self) {
        self.running = Arc::default();
        self.ticker.unpark();
    }
}

/// The ticker sleeps while no guest runs.
struct Ticking<'a>(&'a AtomicUsize);

impl<'a> Ticking<'a> {
    fn start(processors: &'a Processors) -> Self {
        if processors.running.fetch_add(1, SeqCst) == 0 {
            processors.ticker.unpark();
        }
        Self(&processors.running)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
