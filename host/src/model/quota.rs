//! One tenant's share of the host, for all its plugins together. docs/tenancy.md lists them.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Quota {
    pub plugins: usize,
    /// In each second.
    #[serde(deserialize_with = "duration")]
    pub cpu_time: Duration,
    pub instances: NonZeroUsize,
    /// In each second.
    pub api_calls: NonZeroU32,
    pub watches: usize,
    pub cache_memory: ByteSize,
    /// In each hour.
    #[serde(deserialize_with = "duration")]
    pub compile_time: Duration,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            plugins: 8,
            cpu_time: Duration::from_millis(250),
            instances: const { NonZeroUsize::new(4).unwrap() },
            api_calls: const { NonZeroU32::new(50).unwrap() },
            watches: 32,
            cache_memory: ByteSize::mib(8),
            compile_time: Duration::from_secs(600),
        }
    }
}
