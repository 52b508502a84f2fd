//! Times a recorded pass, for the benchmarks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::compare::Rerun;
use super::{Policy, Recording, Version};

/// The mean time from making an instance to having its plan. `None` if a run fails.
pub async fn time_pass(
    recording: Recording,
    version: &Version,
    policy: &Policy,
    repeats: u32,
) -> Option<Duration> {
    let (recording, began) = (Arc::new(recording), Instant::now());
    for _ in 0..repeats {
        let rerun = Rerun::of(&recording, (version, &recording.identity.settings), policy, None).await?;
        rerun.ending.error().is_none().then_some(())?;
    }
    began.elapsed().checked_div(repeats)
}
