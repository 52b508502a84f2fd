//! Decides which object gets a pass next and from which version, and runs it: for real, or dry.

mod account;
mod attempt;
mod chaperone;
mod compare;
mod follow;
mod journal;
mod lanes;
mod live;
mod note;
mod offline;
mod pass;
mod playback;
mod preview;
mod queue;
mod reconciler;
mod recording;
mod routing;
mod scheduler;
mod serving;
mod shadow;
mod timing;
mod version;
mod wake_index;

use std::sync::Arc;

pub use account::Account;
pub use compare::replay;
pub use journal::{Explanation, Subject};
pub use live::StandIn;
pub use offline::{Offline, Turn};
pub use preview::preview;
pub use queue::Counts;
pub use reconciler::{AdmitError, Reconciler, Scope};
pub use recording::{Recording, write_private};
pub use routing::{Routing, Setback, Share, Trial};
pub use shadow::{Assessment, Depth};
pub use timing::time_pass;
pub use version::{Code, Identity, Policy, Version};

use crate::model::Key;

/// One object, as one plugin's to reconcile. It names no version, so a swap cannot put it in two passes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Work {
    plugin: Arc<str>,
    /// Such as `Widget.example.com`.
    kind: Arc<str>,
    key: Key,
}

impl Work {
    fn kind_name(&self) -> &str {
        self.kind.split_once('.').map_or(&self.kind, |(name, _group)| name)
    }
}

#[cfg(test)]
impl Work {
    fn example(plugin: &str, name: &str) -> Self {
        Self { plugin: plugin.into(), kind: "Reader.example.com".into(), key: Key::new("ns", name) }
    }
}
