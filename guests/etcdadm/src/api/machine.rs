//! Settings of the machine around etcd.

use capstan_capi::SecretKey;
use capstan_sdk::Redacted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.content) && has(self.contentFrom))",
    "message": "set content or contentFrom, not both",
}]))]
pub struct File {
    /// Where to write it.
    #[schemars(length(min = 1, max = 512))]
    pub path: String,
    /// Such as root:root.
    #[schemars(length(min = 1, max = 256))]
    pub owner: Option<String>,
    /// In octal, such as 0640.
    #[schemars(length(min = 1, max = 16))]
    pub permissions: Option<String>,
    /// How the content is encoded.
    pub encoding: Option<Encoding>,
    /// Add to the file if it exists. cloud-config only.
    #[serde(default)]
    pub append: bool,
    /// What to write. cloud-init evaluates Jinja in it.
    #[schemars(length(min = 1, max = 10240))]
    pub content: Option<String>,
    /// Where to find what to write. It is written unchanged.
    pub content_from: Option<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Base64,
    Gzip,
    #[serde(rename = "gzip+base64")]
    GzipBase64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub secret: SecretKey,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// The login name.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// The account's comment, usually a full name.
    #[schemars(length(min = 1, max = 256))]
    pub gecos: Option<String>,
    /// Further groups, separated by commas.
    #[schemars(length(min = 1, max = 256))]
    pub groups: Option<String>,
    /// The home directory.
    #[schemars(length(min = 1, max = 256))]
    pub home_dir: Option<String>,
    /// Marks the account as inactive.
    pub inactive: Option<bool>,
    /// Refuses logins by password.
    pub lock_password: Option<bool>,
    /// A password hash.
    #[schemars(length(min = 1, max = 256))]
    pub passwd: Option<Redacted<String>>,
    /// Where to find the password hash, if passwd is not set.
    pub passwd_from: Option<Source>,
    /// The main group.
    #[schemars(length(min = 1, max = 256))]
    pub primary_group: Option<String>,
    /// The login shell.
    #[schemars(length(min = 1, max = 256))]
    pub shell: Option<String>,
    /// Public keys that may log in.
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(min = 1, max = 2048)))]
    pub ssh_authorized_keys: Vec<String>,
    /// A sudoers rule.
    #[schemars(length(min = 1, max = 256))]
    pub sudo: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Ntp {
    /// Turns it on or off. Bottlerocket uses the servers only if this is true.
    pub enabled: Option<bool>,
    /// Time servers.
    #[schemars(length(max = 100), inner(length(min = 1, max = 512)))]
    pub servers: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy for HTTP. cloud-config only.
    pub http_proxy: String,
    /// The proxy for HTTPS.
    pub https_proxy: String,
    /// Destinations that are reached directly.
    pub no_proxy: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryMirror {
    /// Its host and port, with no scheme.
    pub endpoint: String,
    /// Its CA, as PEM. Without one, cloud-config turns TLS verification off.
    pub ca_cert: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CertBundle {
    /// Unique among the bundles.
    pub name: String,
    /// Certificates, as PEM.
    pub data: String,
}
