//! Instances and their addresses.

use std::collections::BTreeMap;
use std::net::IpAddr;

use capstan_sdk::{Context, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Daemon, escape, or_default};
use crate::stop::Step;

/// The config of an instance, a profile, a device or a network load balancer.
pub type Keys = BTreeMap<String, String>;

/// It has no `Debug`, because its config may hold the bootstrap data.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Instance {
    #[serde(deserialize_with = "or_default")]
    pub config: Keys,
    /// When it was last started, by the daemon's clock.
    pub last_used_at: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct State {
    pub status: String,
    pub pid: i64,
    #[serde(deserialize_with = "or_default")]
    network: BTreeMap<String, Interface>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Interface {
    #[serde(rename = "type")]
    type_: String,
    host_name: String,
    #[serde(deserialize_with = "or_default")]
    addresses: Vec<Address>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Address {
    address: String,
    netmask: String,
    scope: String,
}

impl State {
    pub fn is_running(&self) -> bool {
        self.status == "Running"
    }

    /// Its own addresses, sorted as text: not those of interfaces made inside it, nor virtual IPs.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let is_attached =
            |interface: &&Interface| interface.type_ != "loopback" && !interface.host_name.is_empty();
        let entries = self.network.values().filter(is_attached).flat_map(|interface| &interface.addresses);
        let own = entries.filter(|entry| entry.scope == "global").filter_map(|entry| {
            let address: IpAddr = entry.address.parse().ok()?;
            (entry.netmask != if address.is_ipv4() { "32" } else { "128" }).then_some(address)
        });
        let mut addresses: Vec<_> = own.collect();
        addresses.sort_by_key(IpAddr::to_string);
        addresses
    }
}

impl Daemon {
    pub fn instance(&self, cx: &mut Context, name: &str) -> Step<Option<Instance>> {
        self.get(cx, &path(name, ""))
    }

    pub fn state(&self, cx: &mut Context, name: &str) -> Step<Option<State>> {
        self.get(cx, &path(name, "/state"))
    }

    pub fn begin_create(&self, cx: &mut Context, body: &Value, target: &str) -> Step<()> {
        let is_placed = !target.is_empty() && self.server(cx)?.environment.server_clustered;
        let query = if is_placed { format!("?target={}", escape(target)) } else { String::new() };
        self.call(cx, "POST", &format!("/instances{query}"), body).map(drop)
    }

    pub fn begin_start(&self, cx: &mut Context, name: &str) -> Step<()> {
        self.call(cx, "PUT", &path(name, "/state"), &json!({"action": "start"})).map(drop)
    }

    pub fn begin_stop(&self, cx: &mut Context, name: &str) -> Step<()> {
        self.call(cx, "PUT", &path(name, "/state"), &json!({"action": "stop", "force": true})).map(drop)
    }

    pub fn begin_delete(&self, cx: &mut Context, name: &str) -> Step<()> {
        self.delete(cx, &path(name, ""))
    }

    /// Sets some keys of its config. An empty value removes the key.
    pub fn configure(&self, cx: &mut Context, name: &str, config: Value) -> Step<()> {
        self.call(cx, "PATCH", &path(name, ""), &json!({"config": config})).map(drop)
    }
}

pub(super) fn path(name: &str, rest: &str) -> String {
    format!("/instances/{}{rest}", escape(name))
}
