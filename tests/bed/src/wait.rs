//! Waiting for a condition, without guessing how long it takes.

use std::panic::Location;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it allows for a heavily loaded machine.
pub(crate) const DEADLINE: Duration = Duration::from_secs(180);

/// What a check answers: `true` or `Some(value)` once the wait is over.
pub trait Outcome {
    type Value;
    fn value(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn value(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn value(self) -> Option<T> {
        self
    }
}

/// Polls `check` until it holds. At the deadline it panics with `what` and the caller's line.
#[track_caller]
pub fn eventually<O: Outcome>(
    what: impl AsRef<str>,
    mut check: impl AsyncFnMut() -> O,
) -> impl Future<Output = O::Value> {
    let caller = Location::caller();
    async move {
        let mut pace = Pace::new();
        loop {
            if let Some(value) = check().await.value() {
                return value;
            }
            assert!(pace.next().await, "waited {DEADLINE:?} in vain for {} (at {caller})", what.as_ref());
        }
    }
}

/// The pauses between polls: short at first, then long enough not to starve what is awaited.
pub(crate) struct Pace(Instant);

impl Pace {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    /// Sleeps until the next poll, or answers false if the deadline has passed.
    pub async fn next(&mut self) -> bool {
        let waited = self.0.elapsed();
        if waited > DEADLINE {
            return false;
        }
        tokio::time::sleep((waited / 4).clamp(Duration::from_millis(5), Duration::from_millis(200))).await;
        true
    }
}
