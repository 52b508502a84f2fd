//! What a config belongs to.

use std::borrow::Cow;

use capstan_capi::{Cluster, GROUP, Machine, MachinePool, MachineSpec, Owner, load_owner};
use capstan_sdk::{Context, Object, Resource};

use super::{Error, Token};
use crate::api::{ControlPlane, Rke2Config};
use crate::render::{Network, Node, Role};

pub struct Scope<'a> {
    pub config: &'a Rke2Config,
    pub owner: Owner,
    pub cluster: Cluster,
    /// A pool that owns the config beside its Machine. It decides the cluster and the version.
    machines_pool: Option<MachinePool>,
    /// The owner of the Machine. Having one is what makes a node a server; labels do not count.
    owning_control_plane: Option<ControlPlane>,
}

impl<'a> Scope<'a> {
    pub fn load(cx: &mut Context, config: &'a Rke2Config) -> Result<Self, Error> {
        let [has_machine, has_pool] =
            [Machine::KIND, MachinePool::KIND].map(|kind| config.metadata.find_owner(GROUP, kind).is_some());
        if !has_machine && !has_pool {
            return Err(Error::NoOwner);
        }
        let owner = Owner::load(cx, &config.metadata)?;
        let reference = owner
            .machine()
            .and_then(|machine| machine.metadata.find_owner(ControlPlane::GROUP, ControlPlane::KIND));
        let owning_control_plane = reference.map(|owner| control_plane(cx, &owner.name)).transpose()?;
        let machines_pool =
            (has_machine && has_pool).then(|| load_owner::<MachinePool>(cx, &config.metadata)).transpose()?;
        let cluster_name =
            machines_pool.as_ref().map_or(owner.cluster_name(), |pool| &pool.spec.cluster_name);
        let cluster = Cluster::load(cx, cluster_name)?;
        Ok(Self { config, owner, cluster, machines_pool, owning_control_plane })
    }

    /// The Secret of boot data that the core has already taken.
    pub fn data_secret_name(&self) -> Option<&str> {
        self.machine_specs().rev().find_map(MachineSpec::data_secret_name)
    }

    /// A pool's comes first.
    fn machine_specs(&self) -> impl DoubleEndedIterator<Item = &MachineSpec> {
        self.machines_pool.iter().map(|pool| &pool.spec.template.spec).chain([self.owner.machine_spec()])
    }

    /// The Machine and its control plane, unless this is a worker.
    pub fn server(&self) -> Option<(&Machine, &ControlPlane)> {
        self.owner.machine().zip(self.owning_control_plane.as_ref())
    }

    /// A server's own control plane, or the Cluster's for a worker.
    pub fn control_plane(&self, cx: &mut Context) -> Result<Cow<'_, ControlPlane>, Error> {
        if let Some(owning) = &self.owning_control_plane {
            return Ok(Cow::Borrowed(owning));
        }
        let reference = self.cluster.spec.control_plane_ref.as_ref().ok_or(Error::NoControlPlaneRef)?;
        control_plane(cx, &reference.name).map(Cow::Owned)
    }

    /// The RKE2 version that the owner asks for.
    pub fn version(&self) -> Result<&str, Error> {
        let mut versions = self.machine_specs().filter_map(|spec| spec.version.as_deref());
        versions.find(|version| !version.is_empty()).ok_or_else(|| {
            let (owner, field) = match &self.owner {
                Owner::Machine(machine) => (format!("Machine {}", machine.name()), "spec.version"),
                Owner::Pool(pool) => (format!("MachinePool {}", pool.name()), "spec.template.spec.version"),
            };
            Error::VersionNotFound { owner, field }
        })
    }

    /// The node, so far with no CAs and no server to join.
    pub fn node(&'a self, control_plane: &'a ControlPlane, token: &'a Token) -> Result<Node<'a>, Error> {
        let cluster = &self.cluster.spec;
        let network = Network {
            endpoint_host: &cluster.control_plane_endpoint.host,
            pod_cidrs: &cluster.cluster_network.pods.cidr_blocks,
            service_cidrs: &cluster.cluster_network.services.cidr_blocks,
        };
        Ok(Node {
            spec: &self.config.spec,
            namespace: &self.config.metadata.namespace,
            control_plane: &control_plane.spec,
            role: if self.server().is_some() { Role::Server(network) } else { Role::Worker },
            version: self.version()?,
            token: token.expose(),
            server: None,
            authorities: Vec::new(),
        })
    }
}

fn control_plane(cx: &mut Context, name: &str) -> Result<ControlPlane, Error> {
    cx.get(name)?.ok_or_else(|| Error::ControlPlaneNotFound { name: name.into() })
}
