//! What a pass holds. Each kind of call adds its methods in its own module.

use jiff::Timestamp;
use serde_json::{Map, Value};

#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::Imports;
#[cfg(target_arch = "wasm32")]
pub(crate) use crate::wasm::Imports;
use crate::{FailedWrite, Result, Write};

/// A pass's only way to the world.
///
/// Reads are answered at once, and a change to any answer wakes the object again. Writes are
/// staged, and applied in order after the pass returns; reads do not see them.
pub struct Context {
    // A concrete type, not a trait object: a vtable would make every plugin import every interface.
    pub(crate) imports: Imports,
    pub(crate) settings: Value,
    pub(crate) failed_write: Option<FailedWrite>,
    pub(crate) afresh: bool,
    pub(crate) releasing: bool,
    pub(crate) plan: Vec<Write>,
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the usual levels")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

impl Context {
    /// The time. It stands still during a pass.
    pub fn now(&self) -> Timestamp {
        self.imports.now()
    }

    /// Random bytes, fit for tokens and keys.
    pub fn random_bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        self.imports.random_bytes(count)
    }

    /// The write that stopped this object's last plan, if one did.
    pub fn failed_write(&self) -> Option<&FailedWrite> {
        self.failed_write.as_ref()
    }

    /// Whether `capstan diff --ignore-status` is asking. The object then has no status, and nothing
    /// is applied: stage what the pass would have written had the work not been done yet.
    pub fn is_afresh(&self) -> bool {
        self.afresh
    }

    /// Whether the operator is handing the objects back to the controller that this plugin replaced.
    /// Finish work in flight, start none that the other could not finish, and remove the hooks and
    /// finalizers that it does not know.
    pub fn is_releasing(&self) -> bool {
        self.releasing
    }

    /// Writes a line to the host's log. Put users' text in `fields`, not in the message.
    pub fn log(&mut self, level: Level, message: &str, fields: &[(&str, &str)]) {
        let level = match level {
            Level::Error => "error",
            Level::Warn => "warn",
            Level::Info => "info",
            Level::Debug => "debug",
        };
        let fields: Map<_, _> = fields.iter().map(|&(key, value)| (key.to_owned(), value.into())).collect();
        self.imports.log(level, message, &fields.into());
    }
}
