//! The world as a guest sees it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Answer, Question};
use crate::model::Redactor;

/// An answer, and the CPU time that the host spent on it for the guest.
pub type Timed = (Answer, Duration);

/// All that a guest can learn. The same request, chance and answers give the same plan.
#[async_trait::async_trait]
pub trait World: Send + Sync {
    fn chance(&self) -> Chance;

    fn redactor(&self) -> &Redactor;

    async fn ask(&self, question: &Arc<Question>) -> Timed;
}

/// The clock and the randomness of one pass. `describe` gets the default, so a manifest never varies.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Chance {
    pub time: Timestamp,
    pub seed: [u8; 32],
}

impl Chance {
    /// `None` if the system has no randomness to give.
    pub fn fresh() -> Option<Self> {
        let mut seed = [0; 32];
        aws_lc_rs::rand::fill(&mut seed).ok()?;
        Some(Self { time: Timestamp::now(), seed })
    }
}
