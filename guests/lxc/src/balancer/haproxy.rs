//! haproxy, in a container of its own.

use std::net::{IpAddr, Ipv6Addr};

use capstan_sdk::Context;

use super::Choose;
use crate::api;
use crate::daemon::{File, Server};
use crate::launch::Claim;
use crate::render::haproxy::{self, Members, PENDING};
use crate::render::image::{Catalog, Image};
use crate::render::{Blueprint, keys};
use crate::settings::Settings;
use crate::stop::{Step, invalid};

pub struct Haproxy<'a> {
    pub claim: Claim<'a>,
    pub flavor: Flavor,
    pub spec: &'a api::Haproxy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    System,
    Oci,
}

impl Flavor {
    fn path(self) -> &'static str {
        match self {
            Self::System => "/etc/haproxy/haproxy.cfg",
            Self::Oci => "/usr/local/etc/haproxy/haproxy.cfg",
        }
    }

    fn reload(self) -> &'static [&'static str] {
        match self {
            Self::System => &["systemctl", "reload-or-restart", "haproxy.service"],
            Self::Oci => &["kill", "--signal", "SIGUSR2", "1"],
        }
    }
}

impl Haproxy<'_> {
    /// Its first address, once it runs.
    pub fn launch(&self, cx: &mut Context, settings: &Settings) -> Step<IpAddr> {
        let blueprint = |cx: &mut Context, _| self.blueprint(self.claim.daemon.server(cx)?, settings);
        Ok(self.claim.launch(cx, blueprint)?[0])
    }

    /// A file that someone else wrote is left alone for as long as its members are right.
    pub fn configure(&self, cx: &mut Context, host: &str, port: u16, choose: Choose) -> Step<()> {
        let present = self.read(cx)?;
        let members = haproxy::members(&present);
        let chosen = choose(cx, &members)?;
        let wanted = haproxy::render(&chosen, port, host.parse::<Ipv6Addr>().is_ok());
        let is_right = if haproxy::is_ours(&present) { present == wanted } else { members == chosen };
        if is_right {
            return Ok(());
        }
        if !self.spec.custom_template.is_empty() {
            return invalid(
                "the members have changed, but customHAProxyConfigTemplate is not supported; remove it",
            );
        }
        let Claim { daemon, name, .. } = &self.claim;
        let file = |text| File::plain(self.flavor.path(), 0o440, text);
        daemon.write_file(cx, name, &file(wanted.clone() + PENDING))?;
        daemon.run(cx, name, self.flavor.reload())?;
        daemon.write_file(cx, name, &file(wanted))
    }

    /// Those that the running haproxy has. None while that cannot be told.
    pub fn members(&self, cx: &mut Context) -> Step<Option<Members>> {
        if self.claim.find(cx)?.is_none() {
            return Ok(Some(Members::new()));
        }
        let text = self.read(cx)?;
        Ok((!text.ends_with(PENDING)).then(|| haproxy::members(&text)))
    }

    fn read(&self, cx: &mut Context) -> Step<String> {
        let content = self.claim.daemon.read_file(cx, &self.claim.name, self.flavor.path())?;
        Ok(String::from_utf8_lossy(&content.unwrap_or_default()).into())
    }

    fn blueprint(&self, server: &Server, settings: &Settings) -> Step<Blueprint> {
        let spec = &self.spec.instance_spec;
        let mut blueprint = Blueprint {
            image: Image::simplestreams(&settings.image_server, "haproxy"),
            flavor: spec.flavor.clone(),
            profiles: spec.profiles.clone(),
            target: spec.target.clone(),
            ..Blueprint::default()
        };
        if self.flavor == Flavor::Oci {
            server.require_oci("the oci load balancer")?;
            blueprint.image =
                Image::oci("https://ghcr.io", "lxc/cluster-api-provider-incus/haproxy:v20230606-42a2262b");
            // As /init it is process 1, which gets the signal.
            blueprint.config = keys([("oci.entrypoint", format!("/init -W -db -f {}", self.flavor.path()))]);
            blueprint.files =
                vec![File::link("/init", "/usr/sbin/haproxy"), File::plain("/etc/environment", 0o644, "")];
        }
        let catalog = Catalog { daemon: &server.environment.server, project_server: &settings.image_server };
        if let Some(image) = Image::named(&spec.image, None, catalog)? {
            blueprint.image = image;
        }
        Ok(blueprint)
    }
}
