//! Waiting for a condition, without guessing how long it takes.

use std::panic::Location;

pub(crate) use crate::local::pace::{DEADLINE, Pace};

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
