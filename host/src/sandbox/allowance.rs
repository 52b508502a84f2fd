//! One tenant's share of the processors and of the compiler.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::cpu::measure;
use crate::model::Quota;

const SECOND: Duration = Duration::from_secs(1);
/// Longer than a guest runs between ticks: one instruction, such as filling its memory, has held a thread.
const STALL: Duration = Duration::from_millis(12);
const SUSPICION: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

tokio::task_local! {
    /// Who pays for what the task is doing. The operator's plugins have none.
    static PAYER: (Arc<Allowance>, Purpose);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The queue has given it a slot.
    Pass,
    /// Loading, or a shadow run.
    Other,
}

/// So much time in each period. Work cannot be stopped on the spot, so it can run into debt.
struct Budget {
    amount: Duration,
    period: Duration,
    /// When everything spent so far will have been earned.
    earned_at: Instant,
}

impl Budget {
    fn spend(&mut self, time: Duration, now: Instant) {
        self.earned_at = self.earned_at.max(now) + self.period.mul_f64(time.div_duration_f64(self.amount));
    }

    fn left(&self, now: Instant) -> Duration {
        let used = self.earned_at.saturating_duration_since(now).div_duration_f64(self.period);
        self.amount.mul_f64((1.0 - used).max(0.0))
    }

    fn time_in_debt(&self, now: Instant) -> Duration {
        self.earned_at.saturating_duration_since(now).saturating_sub(self.period)
    }
}

pub struct Allowance {
    cpu: Mutex<Budget>,
    compile: Mutex<Budget>,
    stalled_at: Mutex<Option<Instant>>,
    /// A tenant has one place in the compiler's queue, however many plugins it has.
    pub(super) compile_turn: tokio::sync::Mutex<()>,
    /// And one instance beside those of its passes.
    pub(super) spare_instance: tokio::sync::Mutex<()>,
}

impl Allowance {
    pub fn new(quota: &Quota) -> Arc<Self> {
        let budget = |amount, period| Mutex::new(Budget { amount, period, earned_at: Instant::now() });
        Arc::new(Self {
            cpu: budget(quota.cpu_time, SECOND),
            compile: budget(quota.compile_time, HOUR),
            stalled_at: Mutex::default(),
            compile_turn: tokio::sync::Mutex::default(),
            spare_instance: tokio::sync::Mutex::default(),
        })
    }

    pub fn set_quota(&self, quota: &Quota) {
        self.cpu.lock().amount = quota.cpu_time;
        self.compile.lock().amount = quota.compile_time;
    }

    /// Runs work at this tenant's expense: the host's part of it as well as the guest's.
    pub async fn pay_for<T>(self: &Arc<Self>, purpose: Purpose, work: impl Future<Output = T>) -> T {
        self.wait_until_solvent().await;
        let mut work = pin!(PAYER.scope((self.clone(), purpose), work));
        std::future::poll_fn(|cx| {
            let mut step = || measure(|| work.as_mut().poll(cx));
            // Another thread takes over this one's other tasks meanwhile.
            let (poll, used) = if self.may_stall() { tokio::task::block_in_place(step) } else { step() };
            if used > STALL && purpose == Purpose::Pass {
                *self.stalled_at.lock() = Some(Instant::now());
            }
            self.spend_cpu(used);
            poll
        })
        .await
    }

    /// Whether one of its passes has lately run for long without yielding.
    pub(super) fn may_stall(&self) -> bool {
        self.stalled_at.lock().is_some_and(|at| at.elapsed() < SUSPICION)
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        PAYER.try_with(|(payer, _)| payer.clone()).ok()
    }

    pub(super) fn is_in_pass() -> bool {
        PAYER.try_with(|(_, purpose)| *purpose == Purpose::Pass).unwrap_or_default()
    }

    pub(super) fn spend_cpu(&self, time: Duration) {
        self.cpu.lock().spend(time, Instant::now());
    }

    pub(super) async fn wait_until_solvent(&self) {
        loop {
            let wait = self.cpu.lock().time_in_debt(Instant::now());
            if wait.is_zero() {
                return;
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// `None` while less than a tenth is left, which would only be wasted on half a compile.
    pub(super) fn compile_time_left(&self) -> Option<Duration> {
        let budget = self.compile.lock();
        Some(budget.left(Instant::now())).filter(|left| *left >= budget.amount / 10)
    }

    pub(super) fn spend_compile_time(&self, time: Duration) {
        self.compile.lock().spend(time, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_allows_one_period_s_worth_at_once_and_then_its_rate() {
        let (start, millis) = (Instant::now(), Duration::from_millis);
        let mut budget = Budget { amount: millis(250), period: SECOND, earned_at: start };
        let later = start + HOUR;
        budget.spend(millis(125), later);
        assert_eq!((budget.left(later), budget.time_in_debt(later)), (millis(125), Duration::ZERO));
        budget.spend(millis(250), later);
        assert_eq!((budget.left(later), budget.time_in_debt(later)), (Duration::ZERO, millis(500)));
        assert_eq!(budget.left(later + SECOND), millis(125));
    }
}
