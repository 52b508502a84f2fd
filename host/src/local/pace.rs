//! Polling for a state.

use std::time::{Duration, Instant};

/// Only a failure waits this long, so it allows for a heavily loaded machine.
pub const DEADLINE: Duration = Duration::from_secs(180);

/// The pauses between polls: short at first, then long enough not to starve what is awaited.
pub struct Pace(Instant);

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
