//! The load balancer of a control plane.
//!
//! Only the LXCCluster's pass changes it, and there is one of those at a time. A machine's pass reads
//! it, and waits until it has been taken in or let go.

mod haproxy;
mod ovn;

use capstan_sdk::{Context, Object};

use self::haproxy::{Flavor, Haproxy};
use self::ovn::Ovn;
use crate::api::LxcCluster;
use crate::daemon::Daemon;
use crate::launch::Claim;
use crate::render::haproxy::{API_PORT, Members};
use crate::render::{Role, Tags, short_hash};
use crate::settings::Settings;
use crate::stop::{Step, Stop, invalid};

pub struct Balancer<'a> {
    /// The endpoint's host as the spec has it, which may be empty.
    pub host: &'a str,
    pub port: u16,
    mode: Mode<'a>,
}

enum Mode<'a> {
    Haproxy(Haproxy<'a>),
    Ovn(Ovn<'a>),
    /// kube-vip, or one that someone else runs.
    Unmanaged,
}

/// From the members that a balancer has to those that it should have.
pub type Choose<'a> = &'a dyn Fn(&mut Context, &Members) -> Step<Members>;

impl<'a> Balancer<'a> {
    pub fn of(cluster: &'a LxcCluster, daemon: &'a Daemon, tags: &Tags) -> Step<Self> {
        let (spec, endpoint) = (&cluster.spec.load_balancer, cluster.spec.control_plane_endpoint.as_ref());
        if spec.modes() != 1 {
            return invalid("spec.loadBalancer must have exactly one of lxc, oci, ovn, kubeVIP and external");
        }
        let host = endpoint.map_or("", |endpoint| &endpoint.host);
        let port = match u16::try_from(endpoint.map_or(0, |endpoint| endpoint.port)) {
            Ok(0) => API_PORT,
            Ok(port) => port,
            Err(_) => return invalid("spec.controlPlaneEndpoint.port is not a TCP port"),
        };
        let haproxy =
            |flavor, spec| Mode::Haproxy(Haproxy { claim: instance(cluster, daemon, tags), flavor, spec });
        let mode = match (&spec.lxc, &spec.oci, &spec.ovn) {
            (Some(spec), _, _) => haproxy(Flavor::System, spec),
            (_, Some(spec), _) => haproxy(Flavor::Oci, spec),
            (_, _, Some(spec)) => {
                Mode::Ovn(Ovn { daemon, tags: tags.clone(), network: &spec.network_name, host })
            }
            _ => Mode::Unmanaged,
        };
        Ok(Self { host, port, mode })
    }

    /// Makes it exist with the chosen members, and gives the endpoint's host.
    pub fn ensure(&self, cx: &mut Context, settings: &Settings, choose: Choose) -> Step<String> {
        match &self.mode {
            Mode::Haproxy(haproxy) => {
                let first = haproxy.launch(cx, settings)?;
                let host = if self.host.is_empty() { first.to_string() } else { self.host.into() };
                haproxy.configure(cx, &host, self.port, choose)?;
                return Ok(host);
            }
            _ if self.host.is_empty() => {
                return invalid("this load balancer needs spec.controlPlaneEndpoint.host");
            }
            Mode::Ovn(ovn) => ovn.ensure(cx, self.port, choose)?,
            Mode::Unmanaged => {}
        }
        Ok(self.host.into())
    }

    /// Waits until this instance is a member, or until it is not.
    pub fn await_member(&self, cx: &mut Context, name: &str, is_member: bool) -> Step<()> {
        let members = match &self.mode {
            Mode::Haproxy(haproxy) => haproxy.members(cx)?,
            Mode::Ovn(ovn) => Some(ovn.members(cx)?),
            Mode::Unmanaged => return Ok(()),
        };
        if members.is_some_and(|members| members.contains_key(name) == is_member) {
            return Ok(());
        }
        let verb = if is_member { "take in" } else { "let go of" };
        Err(Stop::Working(format!("waiting for the LXCCluster's load balancer to {verb} {name}")))
    }

    /// Removes whatever of the cluster's is there, also if the spec has become invalid or changed its mode.
    pub fn remove(cx: &mut Context, cluster: &LxcCluster, daemon: &Daemon, tags: &Tags) -> Step<()> {
        if let (Some(ovn), Some(endpoint)) =
            (&cluster.spec.load_balancer.ovn, &cluster.spec.control_plane_endpoint)
        {
            Ovn { daemon, tags: tags.clone(), network: &ovn.network_name, host: &endpoint.host }
                .remove(cx)?;
        }
        ovn::remove_strays(cx, daemon, tags)?;
        instance(cluster, daemon, tags).remove(cx)
    }
}

fn instance<'a>(cluster: &LxcCluster, daemon: &'a Daemon, tags: &Tags) -> Claim<'a> {
    let name = format!("{}-{}-lb", cluster.name(), short_hash(&tags.namespace, 5));
    Claim { daemon, name, tags: tags.with(Role::LoadBalancer) }
}
