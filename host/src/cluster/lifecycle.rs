//! How far along an object's deletion is.

use serde::Deserialize;

use super::reply::decode;
use crate::model::Failure;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Lifecycle {
    pub finalizers: Vec<String>,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
}

impl Lifecycle {
    /// Of an object, or of the `Status` that some deletes answer with.
    pub fn of(json: &[u8]) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(default)]
            metadata: Lifecycle,
        }
        decode::<Reply>(json).map(|reply| reply.metadata)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The reply to the write that removes the last finalizer still shows the object.
    pub fn is_finished(&self) -> bool {
        self.is_terminating() && self.finalizers.is_empty() && self.deletion_grace_period_seconds == Some(0)
    }
}
