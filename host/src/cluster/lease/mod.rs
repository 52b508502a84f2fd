//! Leases: the one that makes this replica the leader, and those of the controllers that plugins replace.

mod election;
mod leadership;
mod rivals;

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

pub use self::election::{Election, LeaseTerms};
pub(super) use self::leadership::Leadership;
pub(super) use self::rivals::{Rival, Rivals};
use super::cache::{Origin, Shared};
use super::{Api, Listener, Watch};
use crate::model::{Change, Kind};

fn kind() -> Kind {
    Kind::new("coordination.k8s.io/v1", "Lease")
}

/// What a Lease says.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    holder_identity: String,
    lease_duration_seconds: u32,
    renew_time: Option<jiff::Timestamp>,
    lease_transitions: i32,
}

impl Record {
    fn of(lease: &Value) -> Self {
        Self::deserialize(&lease["spec"]).unwrap_or_default()
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.lease_duration_seconds.into())
    }
}

/// The Leases of one name, in one namespace or in all.
struct Sighting {
    watch: Arc<Watch>,
    changed: Arc<Notify>,
}

impl Sighting {
    fn start(api: &Api, namespace: Option<&str>, name: &str) -> Self {
        let (changed, namespaces) = (Arc::new(Notify::new()), Vec::from_iter(namespace.map(str::to_owned)));
        let shared = Shared::new(api.clone(), Origin::Lease(name.to_owned()), namespaces, changed.clone());
        let watch = Watch::spawn(&shared, kind());
        watch.start();
        Self { watch, changed }
    }
}

impl Listener for Notify {
    fn changed(&self, _: Change) {
        self.notify_one();
    }
}
