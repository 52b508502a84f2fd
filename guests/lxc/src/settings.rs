//! What the operator can set.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Wait for cloud-init, and report its failure.
    pub cloud_init_check: bool,
    /// Give each Node its provider ID, unless its LXCCluster says otherwise.
    pub node_patch: bool,
    /// Take the bootstrap data out of an instance's config once cloud-init has succeeded.
    pub erase_bootstrap_data: bool,
    /// Keep the node settings in a profile for each cluster, and not in each instance.
    pub cluster_profile: bool,
    /// Make every container unprivileged, and refuse config and devices that reach the daemon's host.
    pub confine: bool,
    /// The simplestreams server of the default images and of the prefix `capi:`.
    pub image_server: String,
    /// How often finished instances and balancers are looked at.
    poll_seconds: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cloud_init_check: true,
            node_patch: true,
            erase_bootstrap_data: true,
            cluster_profile: false,
            confine: false,
            image_server: "https://images.linuxcontainers.org/capn/".into(),
            poll_seconds: const { NonZeroU32::new(60).unwrap() },
        }
    }
}

impl Settings {
    /// A profile that is already there may be privileged, so `confine` does without one.
    pub fn uses_profile(&self) -> bool {
        self.cluster_profile && !self.confine
    }

    pub fn poll(&self) -> Duration {
        Duration::from_secs(self.poll_seconds.get().into())
    }
}
