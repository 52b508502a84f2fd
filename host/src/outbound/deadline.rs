//! One time limit for all the steps of a call.

use std::time::Duration;

use tokio::time::Instant;

use super::dial::unreachable;
use crate::model::{Code, Failure};

/// No pass lasts longer, and the clock cannot add just any time.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    at: Instant,
    allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { at: Instant::now() + allowed.min(LONGEST), allowed }
    }

    /// For a step that waits for `peer`.
    pub async fn bound<T>(
        self,
        peer: &str,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late =
            |_| Err(Failure::new(Code::Timeout, format!("{peer} did not finish within {:?}", self.allowed)));
        tokio::time::timeout_at(self.at, step).await.unwrap_or_else(late)
    }

    /// For a step before which nothing has been sent.
    pub async fn bound_connecting<T>(
        self,
        (host, port): (&str, u16),
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late = |_| Err(unreachable(host, port, format!("no answer within {:?}", self.allowed)));
        tokio::time::timeout_at(self.at, step).await.unwrap_or_else(late)
    }
}
