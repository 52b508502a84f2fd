//! The bounds on a plugin. docs/operating.md lists them.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "duration")]
    pub cpu_time: Duration,
    #[serde(deserialize_with = "duration")]
    pub wall_time: Duration,
    pub memory: ByteSize,
    pub table_elements: usize,
    pub host_calls: u64,
    pub read_size: ByteSize,
    pub plan_writes: usize,
    pub plan_size: ByteSize,
    pub log_size: ByteSize,
    pub concurrent_passes: NonZeroUsize,
    pub deletions: usize,
    #[serde(deserialize_with = "duration")]
    pub deletion_window: Duration,
    pub file_size: ByteSize,
    #[serde(deserialize_with = "duration")]
    pub compile_time: Duration,
    pub compile_memory: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            cpu_time: Duration::from_secs(5),
            wall_time: Duration::from_secs(60),
            memory: ByteSize::mib(128),
            table_elements: 50_000,
            host_calls: 10_000,
            read_size: ByteSize::mib(64),
            plan_writes: 256,
            plan_size: ByteSize::mib(8),
            log_size: ByteSize::kib(64),
            concurrent_passes: const { NonZeroUsize::new(16).unwrap() },
            deletions: 100,
            deletion_window: Duration::from_secs(600),
            file_size: ByteSize::mib(64),
            compile_time: Duration::from_secs(300),
            compile_memory: ByteSize::gib(2),
        }
    }
}

/// Reads a time such as `500ms`.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);
    let text = String::deserialize(deserializer)?;
    let duration =
        text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST).ok_or_else(|| {
        D::Error::custom(format!("{text:?} is not a time such as 500ms or 2m, above zero and at most 24h"))
    })
}

impl Limits {
    /// Tightens these to a policy's, and names those that were set beyond it.
    pub fn cap(&mut self, ceiling: &Self) -> Vec<&'static str> {
        let (default, mut capped) = (Self::default(), Vec::new());
        macro_rules! cap {
            ($($field:ident $beyond:tt $name:literal,)*) => {$(
                if self.$field $beyond ceiling.$field {
                    capped.extend((self.$field != default.$field).then_some($name));
                    self.$field = ceiling.$field;
                }
            )*
            // A new limit must not escape the policy.
            let Self { $($field: _),* } = self;
            };
        }
        cap! {
            cpu_time > "cpuTime",
            wall_time > "wallTime",
            memory > "memory",
            table_elements > "tableElements",
            host_calls > "hostCalls",
            read_size > "readSize",
            plan_writes > "planWrites",
            plan_size > "planSize",
            log_size > "logSize",
            concurrent_passes > "concurrentPasses",
            deletions > "deletions",
            deletion_window < "deletionWindow",
            file_size > "fileSize",
            compile_time > "compileTime",
            compile_memory > "compileMemory",
        }
        capped
    }
}
