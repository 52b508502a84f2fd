//! Settings that only Bottlerocket has.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BottlerocketConfig {
    /// etcd's image. Its tag gives the version.
    #[serde(default)]
    pub etcd_image: String,
    /// The image that runs etcdadm.
    pub bootstrap_image: String,
    /// The image of Pod sandboxes.
    pub pause_image: String,
    /// Replaces the image of the admin container.
    #[serde(default)]
    pub admin_image: String,
    /// Turns on the control container, with this image.
    #[serde(default)]
    pub control_image: String,
    /// Further containers that keep running beside the system.
    #[serde(default)]
    pub custom_host_containers: Vec<HostContainer>,
    /// Containers that run to their end during boot.
    #[serde(default)]
    pub custom_bootstrap_containers: Vec<BootstrapContainer>,
    /// Settings of the running kernel.
    #[serde(default)]
    pub kernel: Kernel,
    /// Settings that need a reboot.
    #[serde(default)]
    pub boot: Boot,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostContainer {
    /// Unique among the host containers, the built-in ones included.
    pub name: String,
    /// What to run.
    pub image: String,
    /// Gives it full access to the host.
    pub superpowered: bool,
    /// Its input, in base64.
    #[serde(default)]
    pub user_data: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapContainer {
    /// Unique among the bootstrap containers.
    pub name: String,
    /// What to run.
    pub image: String,
    /// At which boots it runs.
    pub mode: Mode,
    /// Stops the boot if it fails.
    #[serde(default)]
    pub essential: bool,
    /// Its input, in base64.
    #[serde(default)]
    pub user_data: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Always,
    Off,
    Once,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Kernel {
    /// Values by dotted name.
    pub sysctl_settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Boot {
    /// The kernel's command line: each parameter with its values.
    pub boot_kernel_parameters: BTreeMap<String, Vec<String>>,
}
