//! What the operator may set.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

const POLLS_BETWEEN_RETRIES: u32 = 6;

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    wait_interval_seconds: Option<NonZeroU32>,
    wait_timeout_seconds: Option<NonZeroU32>,
}

impl Settings {
    /// How often work on a host is polled.
    pub fn interval(&self) -> Duration {
        seconds(self.wait_interval_seconds, 5)
    }

    /// How long one job, or its downloads, may take.
    pub fn timeout(&self) -> Duration {
        seconds(self.wait_timeout_seconds, 600)
    }

    /// How long a host is left alone after a failure.
    pub fn retry_delay(&self) -> Duration {
        self.interval() * POLLS_BETWEEN_RETRIES
    }
}

fn seconds(setting: Option<NonZeroU32>, default: u32) -> Duration {
    Duration::from_secs(setting.map_or(default, NonZeroU32::get).into())
}
