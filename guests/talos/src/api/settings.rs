//! The operator's settings.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Replace the Machines that a MachineHealthCheck marks.
    pub remediation: bool,
    grace_seconds: Option<NonZeroU32>,
    poll_seconds: Option<NonZeroU32>,
    health_seconds: Option<NonZeroU32>,
}

impl Settings {
    /// How long a member must be down before it counts as dead.
    pub fn grace(&self) -> Duration {
        seconds(self.grace_seconds, 300)
    }

    /// How often to ask the nodes while something is awaited.
    pub fn poll(&self) -> Duration {
        seconds(self.poll_seconds, 10)
    }

    /// How often to ask them otherwise.
    pub fn health(&self) -> Duration {
        seconds(self.health_seconds, 60)
    }
}

fn seconds(setting: Option<NonZeroU32>, default: u32) -> Duration {
    Duration::from_secs(setting.map_or(default, NonZeroU32::get).into())
}
