//! Stops a plugin's writes: at the operator's word, when it deletes too much, or while the controller
//! that it replaces is running.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Api;
use super::lease::Rival;
use crate::model::{Code, Failure, Key, Kind, Lease, Limits};

type Victim = (Kind, Key);

#[derive(Default)]
pub struct Brake(Mutex<State>);

#[derive(Default)]
struct State {
    by_operator: bool,
    /// Why it applied itself.
    tripped: Option<String>,
    budget: usize,
    window: Duration,
    deletions: VecDeque<(Instant, Victim)>,
    rivals: Vec<Arc<Rival>>,
}

impl State {
    fn reason(&self) -> Option<String> {
        (self.tripped.clone())
            .or_else(|| self.by_operator.then(|| "its spec says suspend".to_owned()))
            .or_else(|| self.rivals.iter().find_map(|rival| rival.objection()))
    }

    fn check(&self) -> Result<(), Failure> {
        self.reason()
            .map_or(Ok(()), |reason| Err(Failure::new(Code::Suspended, format!("suspended: {reason}"))))
    }
}

impl Brake {
    /// Takes the reason for which it tripped before a restart.
    pub fn new(tripped: Option<String>) -> Self {
        Self(Mutex::new(State { tripped, ..State::default() }))
    }

    /// The operator's own suspension takes over from a tripped brake, so lifting it lifts both.
    pub fn set(&self, suspend: bool, limits: &Limits) {
        let mut state = self.0.lock();
        (state.by_operator, state.budget, state.window) = (suspend, limits.deletions, limits.deletion_window);
        if suspend && state.tripped.take().is_some() {
            state.deletions.clear();
        }
    }

    /// Keeps the brake on while another process holds one of these Leases. False until that is known.
    pub fn yield_to(&self, api: &Api, leases: &[Lease]) -> bool {
        let rivals: Vec<_> = leases.iter().map(|lease| Rival::of(api, lease)).collect();
        let is_known = rivals.iter().all(|rival| rival.is_known());
        self.0.lock().rivals = rivals;
        is_known
    }

    pub fn reason(&self) -> Option<String> {
        self.0.lock().reason()
    }

    pub fn tripped(&self) -> Option<String> {
        self.0.lock().tripped.clone()
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        self.0.lock().check()
    }

    /// Refuses the deletion that would exceed the budget, and everything after it. An object counts once.
    pub(super) fn count_deletion(&self, victim: Victim, now: Instant) -> Result<(), Failure> {
        let mut state = self.0.lock();
        state.check()?;
        let State { budget, window, .. } = *state;
        while state.deletions.pop_front_if(|(at, _)| now.saturating_duration_since(*at) > window).is_some() {}
        state.deletions.retain(|(_, earlier)| *earlier != victim);
        if state.deletions.len() < budget {
            state.deletions.push_back((now, victim));
        } else {
            state.tripped = Some(format!(
                "it would have exceeded limits.deletions ({budget} in {window:?}); to resume, set suspend and take it away"
            ));
        }
        state.check()
    }

    /// For a deletion that the server refused, or that found nothing.
    pub(super) fn refund(&self, victim: &Victim) {
        self.0.lock().deletions.retain(|(_, counted)| counted != victim);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn victim(number: u64) -> Victim {
        (Kind::config_map(), Key::new("ns", &number.to_string()))
    }

    #[test]
    fn retries_and_refusals_do_not_use_up_the_budget() {
        let brake = Brake::default();
        brake.set(false, &Limits { deletions: 1, ..Limits::default() });
        let deletes = |number| brake.count_deletion(victim(number), Instant::now()).is_ok();
        assert!(deletes(1) && deletes(1));
        brake.refund(&victim(1));
        assert!(deletes(2) && !deletes(3));
    }

    #[test]
    fn the_budget_refills_with_time_but_a_tripped_brake_waits_for_the_operator() {
        let limits = Limits { deletions: 2, deletion_window: Duration::from_secs(60), ..Limits::default() };
        let (brake, start) = (Brake::default(), Instant::now());
        brake.set(false, &limits);
        let deletes_at = |seconds: u64| {
            brake.count_deletion(victim(seconds), start + Duration::from_secs(seconds)).is_ok()
        };
        assert_eq!([0, 30, 61, 62, 9999].map(deletes_at), [true, true, true, false, false]);

        brake.set(false, &limits);
        assert_eq!(brake.check().unwrap_err().code, Code::Suspended);
        brake.set(true, &limits);
        assert!(brake.check().is_err());
        brake.set(false, &limits);
        assert!(deletes_at(63));
    }
}
