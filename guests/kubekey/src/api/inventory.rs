//! The hosts of a cluster, and how to log in to them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use capstan_sdk::Redacted;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::or;

const DEFAULT_USER: &str = "root";
const DEFAULT_PORT: i64 = 22;
const DEFAULT_TIMEOUT_NANOSECONDS: i64 = 30_000_000_000;
const DEFAULT_ARCH: &str = "amd64";
const DEFAULT_ROLES: [&str; 2] = ["control-plane", "worker"];

/// The inventory.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["instances"], "x-kubernetes-validations" = [{
    "rule": "has(self.auth) && (has(self.auth.secret) || has(self.auth.password) || \
             has(self.auth.privateKey) || has(self.auth.privateKeyPath)) || \
             self.instances.all(h, has(h.auth) && (has(h.auth.secret) || has(h.auth.password) || \
             has(h.auth.privateKey) || has(h.auth.privateKeyPath)))",
    "message": "auth needs a secret, a password or a privateKey",
}]))]
pub struct Nodes {
    /// Fills in what a host's own auth leaves out.
    #[schemars(transform = default_login)]
    pub auth: Auth,
    /// The hosts, in the order in which they are claimed.
    // Comparing every pair costs the API server too much in a long list. The pass checks any.
    #[schemars(length(max = 500), transform = default_hosts, extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["address"],
        "x-kubernetes-validations" = [{
            "rule": "size(self) > 50 || self.all(a, !has(a.name) || \
                     self.exists_one(b, has(b.name) && a.name == b.name))",
            "message": "two hosts have the same name",
        }, {
            "rule": "size(self) > 50 || self.all(a, !has(a.internalAddress) || \
                     self.exists_one(b, has(b.internalAddress) && a.internalAddress == b.internalAddress))",
            "message": "two hosts have the same internalAddress",
        }],
    ))]
    pub instances: Vec<Host>,
}

fn default_login(schema: &mut Schema) {
    let mut properties = schema.remove("properties").unwrap_or_default();
    properties["user"]["default"] = DEFAULT_USER.into();
    properties["port"]["default"] = DEFAULT_PORT.into();
    properties["timeout"]["default"] = DEFAULT_TIMEOUT_NANOSECONDS.into();
    schema.insert("properties".into(), properties);
}

fn default_hosts(schema: &mut Schema) {
    let mut host = schema.remove("items").unwrap_or_default();
    host["required"] = ["address"].as_slice().into();
    host["properties"]["arch"]["default"] = DEFAULT_ARCH.into();
    host["properties"]["roles"]["default"] = DEFAULT_ROLES.as_slice().into();
    schema.insert("items".into(), host);
}

impl Nodes {
    /// Each host with its defaults and the shared login.
    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.instances.iter().map(|host| {
            let derived = format!("kk-instance-{}", host.address.replace(['.', ':'], "-"));
            let mut roles = host.roles.clone();
            if roles.is_empty() {
                roles.extend(DEFAULT_ROLES.map(String::from));
            }
            Host {
                name: or(&host.name, derived.to_ascii_lowercase().trim_end_matches('-')).into(),
                address: host.address.clone(),
                internal_address: or(&host.internal_address, &host.address).into(),
                roles,
                arch: host.arch().into(),
                auth: host.auth.clone().or(&self.auth).with_defaults(),
            }
        })
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        for host in self.hosts() {
            host.validate()?;
            if !host.auth.has_credential() && host.auth.private_key_path.is_empty() {
                return Err(format!("the auth of {} needs a secret, a password or a privateKey", host.name));
            }
            for unique in
                [("name", host.name), ("address", host.address), ("internalAddress", host.internal_address)]
            {
                if let Some((field, value)) = seen.replace(unique) {
                    return Err(format!("two hosts have the {field} {value}"));
                }
            }
        }
        Ok(())
    }
}

/// One machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Host {
    /// Its host name, and the name of its Node. If unset, it is derived from the address.
    #[schemars(
        length(max = 63),
        pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub name: String,
    /// The IP address at which SSH reaches it.
    #[schemars(length(max = 45), extend("x-kubernetes-validations" = [
        {"rule": "isIP(self)", "message": "must be an IP address"}
    ]))]
    pub address: String,
    /// Its Node's IP address. If unset, the address.
    #[schemars(length(max = 45), extend("x-kubernetes-validations" = [
        {"rule": "isIP(self)", "message": "must be an IP address"}
    ]))]
    pub internal_address: String,
    /// A KKMachine may claim it if they share a role.
    pub roles: Vec<String>,
    /// As Go names it, such as amd64 or arm64.
    pub arch: String,
    pub auth: Auth,
}

impl Host {
    pub fn arch(&self) -> &str {
        or(&self.arch, DEFAULT_ARCH)
    }

    /// Whether both are reached at the same place, and so are one machine.
    pub fn is_at(&self, other: &Self) -> bool {
        self.address == other.address && self.auth.port() == other.auth.port()
    }

    pub fn validate(&self) -> Result<(), String> {
        let name = &self.name;
        for (field, value) in [("address", &self.address), ("internalAddress", &self.internal_address)] {
            if value.parse::<IpAddr>().is_err() {
                return Err(format!("the {field} of the host {name:?}, {value:?}, is not an IP address"));
            }
        }
        let is_label = |label: &str| {
            let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
            !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_allowed)
        };
        if name.len() > 63 || !name.split('.').all(is_label) {
            return Err(format!("{name:?} is not a host name of at most 63 characters, in lower case"));
        }
        self.auth.port().map(drop).ok_or_else(|| format!("the port of {name} is not from 1 to 65535"))
    }
}

/// An SSH login. The user must be root, or be allowed to sudo.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Auth {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i64>,
    /// For the login and for sudo. Prefer the Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<Redacted<String>>,
    /// In PEM or OpenSSH's format. Prefer the Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<Redacted<String>>,
    /// Has no effect: the provider cannot read files.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub private_key_path: String,
    /// A Secret with any of the keys privateKey, passphrase, password and knownHosts.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub secret: String,
    /// The limit on connecting, in nanoseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<i64>,
}

impl Auth {
    /// With each field that is not set taken from `other`.
    pub fn or(self, other: &Self) -> Self {
        Self {
            user: or(&self.user, &other.user).into(),
            port: self.port.or(other.port),
            password: given(&self.password).or(given(&other.password)).cloned(),
            private_key: given(&self.private_key).or(given(&other.private_key)).cloned(),
            private_key_path: or(&self.private_key_path, &other.private_key_path).into(),
            secret: or(&self.secret, &other.secret).into(),
            timeout: self.timeout.or(other.timeout),
        }
    }

    pub fn with_defaults(self) -> Self {
        let (port, timeout) = (Some(DEFAULT_PORT), Some(DEFAULT_TIMEOUT_NANOSECONDS));
        self.or(&Self { user: DEFAULT_USER.into(), port, timeout, ..Self::default() })
    }

    /// What may be copied to another object.
    pub fn without_values(self) -> Self {
        Self { password: None, private_key: None, ..self }
    }

    pub fn port(&self) -> Option<u16> {
        u16::try_from(self.port.unwrap_or(DEFAULT_PORT)).ok().filter(|port| *port != 0)
    }

    pub fn password(&self) -> Option<&str> {
        given(&self.password).map(|password| password.expose().as_str())
    }

    /// Beside a `privateKeyPath`, upstream takes that field for the file's passphrase.
    pub fn private_key(&self) -> Option<&str> {
        let key = given(&self.private_key).map(|key| key.expose().as_str());
        key.filter(|key| self.private_key_path.is_empty() || key.contains("PRIVATE KEY"))
    }

    pub fn has_values(&self) -> bool {
        self.password().is_some() || self.private_key().is_some()
    }

    pub fn has_credential(&self) -> bool {
        self.has_values() || !self.secret.is_empty()
    }
}

fn given(value: &Option<Redacted<String>>) -> Option<&Redacted<String>> {
    value.as_ref().filter(|value| !value.expose().is_empty())
}
