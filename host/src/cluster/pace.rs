//! When a request may be sent: after a failure, within a rate, and after `Retry-After`.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use http::HeaderMap;
use http::header::RETRY_AFTER;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::model::{Code, Failure};

pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(100);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const LONGEST_HOLD_SECONDS: u64 = 300;

/// Pauses that double, with jitter so that watches do not all return at once.
pub(super) struct Pauses(Duration);

impl Default for Pauses {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Pauses {
    pub fn next(&mut self) -> Duration {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
        pause
    }

    pub fn is_at_longest(&self) -> bool {
        self.0 == LONGEST_PAUSE
    }
}

/// A token bucket that holds one second's worth, and serves waiters in order.
pub(super) struct Bucket(Mutex<Rate>);

struct Rate {
    per_token: Duration,
    /// When the bucket will be full again.
    full_at: Instant,
}

impl Bucket {
    pub fn new(per_second: NonZeroU32) -> Self {
        Self(Mutex::new(Rate {
            per_token: Duration::from_secs(1) / per_second.get(),
            full_at: Instant::now(),
        }))
    }

    pub fn set_rate(&self, per_second: NonZeroU32) {
        self.0.lock().per_token = Duration::from_secs(1) / per_second.get();
    }

    pub async fn take(&self, tokens: u32) {
        let wait = {
            let (mut rate, now) = (self.0.lock(), Instant::now());
            rate.full_at = rate.full_at.max(now) + rate.per_token * tokens;
            (rate.full_at - now).saturating_sub(Duration::from_secs(1))
        };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }
}

/// Until when the server has asked not to be sent each sort of call.
#[derive(Default)]
pub(super) struct Holds(Mutex<HashMap<String, Instant>>);

impl Holds {
    /// Takes in a refusal's headers. False if they name no time.
    pub fn note(&self, topic: &str, headers: &HeaderMap) -> bool {
        let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        let Some(seconds) = seconds else { return false };
        let (mut holds, now) = (self.0.lock(), Instant::now());
        holds.retain(|_, until| *until > now);
        let until = holds.entry(topic.to_owned()).or_insert(now);
        *until = (*until).max(now + Duration::from_secs(seconds.clamp(1, LONGEST_HOLD_SECONDS)));
        true
    }

    /// Fails at once if the hold outlasts the caller's patience.
    pub async fn wait(&self, topic: &str, patience: Instant) -> Result<(), Failure> {
        loop {
            let held = self.0.lock().get(topic).copied().filter(|until| *until > Instant::now());
            match held {
                None => return Ok(()),
                Some(until) if until <= patience => sleep_until(until).await,
                Some(_) => {
                    let message = "the API server is busy, and its Retry-After has not passed yet";
                    return Err(Failure::new(Code::Throttled, message));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_bucket_allows_a_burst_and_then_its_rate_however_long_it_was_idle() {
        let bucket = Bucket::new(NonZeroU32::new(10).unwrap());
        tokio::time::sleep(Duration::from_secs(60)).await;
        let start = Instant::now();
        futures::future::join_all((0..10).map(|_| bucket.take(1))).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        futures::future::join_all((0..30).map(|_| bucket.take(1))).await;
        assert_eq!(start.elapsed(), Duration::from_secs(3));
    }

    #[tokio::test(start_paused = true)]
    async fn a_hold_delays_its_own_topic_and_fails_who_cannot_wait() {
        let (holds, start) = (Holds::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        assert!(!holds.note("a", &HeaderMap::new()));
        assert!(holds.note("a", &HeaderMap::from_iter([(RETRY_AFTER, 5.into())])));
        assert_eq!(holds.wait("b", start).await, Ok(()));
        assert_eq!(holds.wait("a", after(4)).await.unwrap_err().code, Code::Throttled);
        assert_eq!((holds.wait("a", after(5)).await, Instant::now()), (Ok(()), after(5)));
    }
}
