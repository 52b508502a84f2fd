//! What is installed on a host, and where it comes from.

use capstan_sdk::Redacted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::or;
use crate::version::with_v;

/// Where programs are downloaded from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Component {
    /// cn selects mirrors in China, unless host is set.
    pub zone: String,
    /// Replaces the scheme and the authority of every download, as in https://mirror.example.com.
    pub host: String,
    pub overrides: Vec<Override>,
}

/// Applies to the download that has this id, version and arch.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Override {
    /// kubeadm, kubelet, kubectl, kubecni, containerd, runc, crictl, docker, cri-dockerd, k3s, or for
    /// an ISO the ID in the host's os-release.
    pub id: String,
    pub version: String,
    pub arch: String,
    /// Replaces the whole URL.
    pub url: String,
    /// Replaces the URL's path.
    pub path: String,
    pub checksum: Checksum,
}

/// In place of the SHA-256 that is published beside the file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Checksum {
    /// The SHA-256, in hex.
    pub value: String,
    /// The path or URL of a file in sha256sum's format.
    pub path: String,
}

/// Where the container runtime finds images.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Registry {
    /// Has no effect.
    pub api_version: String,
    /// Has no effect.
    pub kind: String,
    /// The registry that auth is for. containerd only.
    pub private_registry: String,
    /// Registries that are reached over HTTP.
    pub insecure_registries: Vec<String>,
    /// Tried before Docker Hub.
    pub registry_mirrors: Vec<String>,
    /// Has no effect.
    pub namespace_override: String,
    pub auth: RegistryAuth,
}

/// The login and the TLS settings for the private registry. Files are on each host.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryAuth {
    pub username: String,
    pub password: Redacted<String>,
    pub insecure_skip_verify: bool,
    /// Reach it over HTTP.
    #[serde(rename = "plainHTTP")]
    pub plain_http: bool,
    /// Has no effect: name the three files.
    pub certs_path: String,
    pub ca_file: String,
    pub cert_file: String,
    pub key_file: String,
}

/// The container runtime. Not for k3s, which has its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerManager {
    /// docker, or else containerd.
    #[serde(rename = "type")]
    pub type_: String,
    /// If unset, 1.6.4 for containerd and 20.10.8 for Docker.
    pub version: String,
    /// If unset, the runtime's usual one.
    pub cri_socket: String,
    /// If unset, 0.2.6. Docker only.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cri_dockerd_version: String,
    /// If unset, v1.24.0.
    pub crictl_version: String,
}

impl ContainerManager {
    pub fn is_docker(&self) -> bool {
        self.type_ == "docker"
    }

    /// They depend on the type, so no CRD can state them.
    pub fn with_defaults(&self) -> Self {
        let (version, socket, cri_dockerd) = match self.is_docker() {
            true => ("20.10.8", "unix:///run/cri-dockerd.sock", "0.2.6"),
            false => ("1.6.4", "unix:///var/run/containerd/containerd.sock", ""),
        };
        Self {
            type_: or(&self.type_, "containerd").into(),
            version: or(&self.version, version).trim_start_matches('v').into(),
            cri_socket: or(&self.cri_socket, socket).into(),
            cri_dockerd_version: or(&self.cri_dockerd_version, cri_dockerd).trim_start_matches('v').into(),
            crictl_version: with_v(or(&self.crictl_version, "1.24.0")),
        }
    }
}

/// Packages to install with apt or yum.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Repository {
    /// none for the host's own sources, auto for KubeKey's ISO, or an ISO's file name. If unset,
    /// nothing is installed.
    pub iso: String,
    /// Refresh the indexes of the host's own sources first.
    pub update: bool,
    /// If unset: socat, conntrack, ipset, ebtables, chrony and ipvsadm, and with yum also openssl.
    pub packages: Vec<String>,
}
