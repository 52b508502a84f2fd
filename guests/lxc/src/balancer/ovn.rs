//! A network load balancer of the daemon's.

use std::net::IpAddr;

use capstan_sdk::Context;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Choose;
use crate::daemon::{Daemon, Keys, escape};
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

pub struct Ovn<'a> {
    pub daemon: &'a Daemon,
    pub tags: Tags,
    pub network: &'a str,
    pub host: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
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

    fn create(&self, cx: &mut Context) -> Step<Stored> {
        let network = format!("/networks/{}", escape(self.network));
        if self.daemon.get::<Value>(cx, &network)?.is_none() {
            return Err(Stop::Refused(format!("the daemon has no network named {:?}", self.network)));
        }
        let request = json!({"listen_address": self.host, "config": self.tags.keys()});
        self.daemon.call(cx, "POST", &format!("{network}/load-balancers"), &request)?;
        Ok(Stored::default())
    }

    fn find(&self, cx: &mut Context) -> Step<Option<(String, Stored)>> {
        let Some(path) = self.path() else { return Ok(None) };
        Ok(self.daemon.get(cx, &path)?.filter(|stored| self.owns(stored)).map(|stored| (path, stored)))
    }

    fn render(&self, stored: &Stored, members: &Members, port: u16) -> Value {
        let backend = |(name, address)| json!({"name": name, "target_address": address, "target_port": API_PORT.to_string()});
        let names: Vec<_> = members.keys().collect();
        let listener =
            |port: u16| json!({"protocol": "tcp", "listen_port": port.to_string(), "target_backend": names});
        let mut config = keys(HEALTH_CHECK);
        config.extend(self.tags.keys());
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
        Some(format!("/networks/{}/load-balancers/{}", escape(self.network), escape(&address.to_string())))
    }
}
