//! Decides which object gets a pass next, and runs it.

mod live;
mod pass;
mod queue;
mod reconciler;
mod scheduler;
mod wake_index;

use std::sync::Arc;

pub use pass::Plugin;
pub use reconciler::{AdmitError, Reconciler, Scope};

use crate::model::Key;

/// One object, as one controller's to reconcile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Work {
    plugin: Arc<str>,
    controller: Arc<str>,
    key: Key,
}

#[cfg(test)]
impl Work {
    fn example(plugin: &str, name: &str) -> Self {
        Self { plugin: plugin.into(), controller: "main".into(), key: Key::new("ns", name) }
    }
}
