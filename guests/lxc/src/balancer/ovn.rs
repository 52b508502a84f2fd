//! A network load balancer of the daemon's.

use std::net::IpAddr;

use capstan_sdk::{Context, Level};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Choose;
use crate::daemon::{COMPLAINT, Daemon, Keys, escape};
use crate::render::haproxy::{API_PORT, Members, ports};
use crate::render::{Tags, keys};
use crate::stop::{Step, Stop, invalid};

const HEALTH_CHECK: [(&str, &str); 5] = [
    ("healthcheck", "true"),
    ("healthcheck.interval", "5"),
    ("healthcheck.timeout", "5"),
    ("healthcheck.failure_count", "3"),
    ("healthcheck.success_count", "2"),
];

/// Projects can share their networks, and each may have a cluster of the same name and namespace.
const PROJECT: &str = "user.capstan.project";

pub struct Ovn<'a> {
    pub daemon: &'a Daemon,
    pub tags: Tags,
    pub network: &'a str,
    pub host: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Network {
    name: String,
    #[serde(rename = "type")]
    type_: String,
}

impl Network {
    /// Asking any other kind for its load balancers is an error.
    fn is_ovn(&self) -> bool {
        self.type_ == "ovn"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    listen_address: String,
    description: String,
    config: Option<Keys>,
    backends: Option<Vec<Backend>>,
}

#[derive(Deserialize)]
struct Backend {
    name: String,
    target_address: IpAddr,
}

impl Stored {
    fn members(&self) -> Members {
        self.backends.iter().flatten().map(|backend| (backend.name.clone(), backend.target_address)).collect()
    }
}

impl Ovn<'_> {
    pub fn ensure(&self, cx: &mut Context, port: u16, choose: Choose) -> Step<()> {
        let Self { daemon, network, host, .. } = self;
        let Some(path) = self.path() else {
            return invalid(
                "the ovn load balancer needs a networkName, and an IP address as the endpoint's host",
            );
        };
        let extensions = ["network_load_balancer", "network_load_balancer_health_check"];
        daemon.server(cx)?.require("the ovn load balancer", &extensions)?;
        self.require_network(cx)?;
        let stored = match daemon.get::<Stored>(cx, &path)? {
            Some(stored) if self.owns(&stored) => stored,
            Some(_) => {
                return Err(Stop::Refused(format!(
                    "{network} has a load balancer at {host} that is not this cluster's"
                )));
            }
            None => self.create(cx)?,
        };
        let members = stored.members();
        let chosen = choose(cx, &members)?;
        if chosen != members {
            daemon.call(cx, "PUT", &path, &self.render(&stored, &chosen, port))?;
        }
        Ok(())
    }

    pub fn members(&self, cx: &mut Context) -> Step<Members> {
        Ok(self.find(cx)?.map(|(_, stored)| stored.members()).unwrap_or_default())
    }

    pub fn remove(&self, cx: &mut Context) -> Step<()> {
        self.find(cx)?.map_or(Ok(()), |(path, _)| self.daemon.delete(cx, &path))
    }

    fn require_network(&self, cx: &mut Context) -> Step<()> {
        let name = self.network;
        match self.daemon.get::<Network>(cx, &network_path(name))? {
            Some(network) if network.is_ovn() => Ok(()),
            Some(Network { type_, .. }) => Err(Stop::Refused(format!(
                "the ovn load balancer needs an OVN network, and {name:?} has the type {type_}"
            ))),
            None => Err(Stop::Refused(format!("the daemon has no network named {name:?}"))),
        }
    }

    fn create(&self, cx: &mut Context) -> Step<Stored> {
        let request = json!({"listen_address": self.host, "config": self.marks()});
        self.daemon.call(cx, "POST", &balancers_path(self.network), &request)?;
        Ok(Stored::default())
    }

    fn find(&self, cx: &mut Context) -> Step<Option<(String, Stored)>> {
        let Some(path) = self.path() else { return Ok(None) };
        let network = self.daemon.get::<Network>(cx, &network_path(self.network))?;
        if !network.as_ref().is_some_and(Network::is_ovn) {
            return Ok(None);
        }
        Ok(self.daemon.get(cx, &path)?.filter(|stored| self.owns(stored)).map(|stored| (path, stored)))
    }

    fn marks(&self) -> Keys {
        let mut marks = self.tags.keys();
        marks.insert(PROJECT.into(), self.daemon.project().into());
        marks
    }

    fn render(&self, stored: &Stored, members: &Members, port: u16) -> Value {
        let backend = |(name, address)| json!({"name": name, "target_address": address, "target_port": API_PORT.to_string()});
        let names: Vec<_> = members.keys().collect();
        let listener =
            |port: u16| json!({"protocol": "tcp", "listen_port": port.to_string(), "target_backend": names});
        let mut config = keys(HEALTH_CHECK);
        config.extend(self.marks());
        json!({
            "description": stored.description,
            "config": config,
            "backends": members.iter().map(backend).collect::<Value>(),
            "ports": ports(port).into_iter().filter(|_| !names.is_empty()).map(listener).collect::<Value>(),
        })
    }

    fn owns(&self, stored: &Stored) -> bool {
        stored.config.as_ref().is_some_and(|config| self.tags.mark(config))
    }

    /// None if the spec cannot name one.
    fn path(&self) -> Option<String> {
        let address = self.host.parse::<IpAddr>().ok().filter(|_| !self.network.is_empty())?;
        Some(balancer_path(self.network, &address.to_string()))
    }
}

/// Removes the cluster's balancers that its spec no longer names.
pub fn remove_strays(cx: &mut Context, daemon: &Daemon, tags: &Tags) -> Step<()> {
    if !daemon.server(cx)?.has("network_load_balancer") {
        return Ok(());
    }
    let is_own = |config: &Keys| {
        tags.mark(config) && config.get(PROJECT).is_none_or(|project| project == daemon.project())
    };
    for network in list::<Network>(cx, daemon, "/networks")?.into_iter().filter(Network::is_ovn) {
        for stored in list::<Stored>(cx, daemon, &balancers_path(&network.name))? {
            if stored.config.as_ref().is_some_and(is_own) {
                daemon.delete(cx, &balancer_path(&network.name, &stored.listen_address))?;
            }
        }
    }
    Ok(())
}

/// Empty if the daemon will not tell, as in a restricted project. Most clusters never had a stray.
fn list<T: DeserializeOwned>(cx: &mut Context, daemon: &Daemon, path: &str) -> Step<Vec<T>> {
    match daemon.get::<Option<Vec<T>>>(cx, &format!("{path}?recursion=1")) {
        Err(Stop::Failed(error)) if error.code() == COMPLAINT => {
            cx.log(Level::Warn, "cannot look for earlier load balancers", &[("error", error.message())]);
            Ok(Vec::new())
        }
        outcome => Ok(outcome?.flatten().unwrap_or_default()),
    }
}

fn network_path(network: &str) -> String {
    format!("/networks/{}", escape(network))
}

fn balancers_path(network: &str) -> String {
    format!("{}/load-balancers", network_path(network))
}

fn balancer_path(network: &str, address: &str) -> String {
    format!("{}/{}", balancers_path(network), escape(address))
}
