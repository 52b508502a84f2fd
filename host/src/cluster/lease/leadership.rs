//! Whether this replica may act.
//!
//! It is a deadline and not a flag, so a process that was frozen finds it over before any of its
//! tasks has had the chance to notice.

use std::sync::OnceLock;

use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep_until};

use crate::model::{Code, Failure};

#[derive(Default)]
pub struct Leadership {
    term: Sender<Term>,
    /// Its name in the Lease.
    pub(super) identity: OnceLock<String>,
}

#[derive(Clone, Copy, Default)]
enum Term {
    /// There is no election.
    #[default]
    Endless,
    None,
    Until(Instant),
}

impl Term {
    fn is_running(&self) -> bool {
        match self {
            Self::Endless => true,
            Self::None => false,
            Self::Until(deadline) => Instant::now() < *deadline,
        }
    }
}

impl Leadership {
    pub fn check(&self) -> Result<(), Failure> {
        if self.term.borrow().is_running() {
            return Ok(());
        }
        Err(Failure::new(Code::Suspended, "this replica is not the leader"))
    }

    pub async fn begun(&self) {
        let _ = self.term.subscribe().wait_for(Term::is_running).await;
    }

    pub(super) fn stand_by(&self) {
        self.term.send_replace(Term::None);
    }

    pub(super) fn begin(&self, deadline: Instant) {
        self.term.send_replace(Term::Until(deadline));
    }

    /// A term that is over stays over.
    pub(super) fn extend(&self, deadline: Instant) {
        self.term.send_modify(|term| {
            if term.is_running() {
                *term = Term::Until(deadline);
            }
        });
    }

    pub(super) async fn ended(&self) {
        loop {
            let term = *self.term.borrow();
            match term {
                Term::Until(deadline) if term.is_running() => sleep_until(deadline).await,
                _ => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_term_ends_by_the_clock_alone_and_a_late_renewal_does_not_revive_it() {
        let (leadership, start) = (Leadership::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        leadership.stand_by();
        assert!(leadership.check().is_err());
        leadership.begin(after(10));
        leadership.extend(after(12));
        sleep_until(after(11)).await;
        assert!(leadership.check().is_ok());
        sleep_until(after(12)).await;
        leadership.extend(after(30));
        assert!(leadership.check().is_err());
    }
}
