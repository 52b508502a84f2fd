//! The objects around a control plane.

use capstan_capi::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, Cluster, Halt, Step};
use capstan_sdk::{
    Context, DynamicObject, Get, LabelRequirement, List, Object, Resource, Result, Secret, Workload, group_of,
};

use super::kinds::{Machine, Node};
use super::{kubeconfig, parts};
use crate::api::{TalosConfig, TalosControlPlane};
use crate::talos::Credentials;

pub struct Scope {
    pub cluster: Cluster,
    /// Oldest first.
    pub machines: Vec<Machine>,
    pub drafts: Vec<TalosConfig>,
    pub template: Step<DynamicObject>,
    /// The workload cluster's control plane Nodes.
    pub nodes: Result<Vec<Node>>,
}

pub fn machines_of(cluster: &str) -> List {
    List::all().label(CLUSTER_NAME_LABEL, cluster).label(CONTROL_PLANE_LABEL, "")
}

/// The controller of a Machine, if that is not `tcp`. UIDs change in a move, so names are compared.
pub fn other_controller(machine: &Machine, tcp: &TalosControlPlane) -> Option<String> {
    let owner = machine.metadata.owner_references.iter().find(|owner| owner.controller == Some(true))?;
    let is_ours = owner.is(group_of(tcp.api_version()), tcp.kind()) && owner.name == tcp.name();
    (!is_ours).then(|| format!("{} {}", owner.kind, owner.name))
}

impl Scope {
    pub fn load(cx: &mut Context, tcp: &TalosControlPlane, cluster: Cluster) -> Step<Self> {
        let mut machines: Vec<Machine> = cx.list(machines_of(cluster.name()))?;
        machines.sort_by_key(|machine| machine.metadata.creation_timestamp);
        for machine in &machines {
            if let Some(other) = other_controller(machine, tcp) {
                let message = format!("Machine {} of this Cluster belongs to {other}", machine.name());
                return Err(Halt::invalid("AnotherControlPlane", message));
            }
        }
        let workload = Workload::from_secret(kubeconfig::secret_name(&cluster));
        let role = LabelRequirement::exists("node-role.kubernetes.io/control-plane");
        Ok(Self {
            drafts: parts::drafts(cx, tcp)?,
            template: parts::template(cx, tcp),
            nodes: cx.list(List::all().require(role).in_cluster(&workload)),
            cluster,
            machines,
        })
    }

    pub fn machine(&self, name: &str) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.name() == name)
    }

    pub fn node_of(&self, machine: &Machine) -> Option<&Node> {
        let name = &machine.status.node_ref.as_ref()?.name;
        self.nodes.iter().flatten().find(|node| node.name() == name)
    }

    /// The talosconfig in the Cluster's Secret, or else in the status of a Machine's TalosConfig.
    pub fn credentials(&self, cx: &mut Context) -> Result<Result<Credentials, String>> {
        let name = self.cluster.object_name("talosconfig");
        if let Some(secret) = cx.get::<Secret>(&name)? {
            let text = secret.text("talosconfig").ok().flatten().unwrap_or_default();
            return Ok(
                Credentials::parse(text).map_err(|cause| format!("the talosconfig in Secret {name} {cause}"))
            );
        }
        for name in self.machines.iter().filter_map(config_name) {
            let config = cx.get::<TalosConfig>(Get::named(name).fields(&["/status/talosConfig"]))?;
            if let Some(Ok(found)) =
                config.map(|config| Credentials::parse(config.status.talos_config.expose()))
            {
                return Ok(Ok(found));
            }
        }
        Ok(Err(format!("Secret {name} does not exist")))
    }
}

pub fn config_name(machine: &Machine) -> Option<&str> {
    let reference = machine.spec.bootstrap.config_ref.as_ref()?;
    (reference.kind == TalosConfig::KIND).then_some(&reference.name)
}
