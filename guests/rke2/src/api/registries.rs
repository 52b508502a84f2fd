//! Image registries.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Reference;

/// Where containerd pulls images, and how it logs in.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Registries {
    /// By the registry that image names mention.
    pub mirrors: BTreeMap<String, Mirror>,
    /// By the host, with its port, that is contacted.
    pub configs: BTreeMap<String, RegistryConfig>,
}

/// Other places to pull one registry's images from.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mirror {
    /// URLs, tried in order.
    pub endpoint: Vec<String>,
    /// Regular expressions for image names, each with its replacement.
    pub rewrite: BTreeMap<String, String>,
}

/// How to talk to one host. It needs authSecret, tls or both.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryConfig {
    /// A Secret with the keys username and password, or identity-token, or all three.
    pub auth_secret: Reference,
    pub tls: RegistryTls,
}

/// How to check the host, and which certificate to show it.
#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryTls {
    /// A Secret with any of the keys ca.crt, tls.crt and tls.key.
    pub tls_config_secret: Reference,
    /// Accepts any certificate from the host.
    pub insecure_skip_verify: bool,
}
