//! The objects around an LXCMachine.

use capstan_capi::{Cluster, GROUP, MANAGED_BY_ANNOTATION};
use capstan_sdk::{Context, Object, Resource, Result};
use serde_json::json;

use super::FINALIZER;
use crate::api::{LxcCluster, LxcMachine};
use crate::balancer::Balancer;
use crate::daemon::Daemon;
use crate::launch::Claim;
use crate::reconcile::identity;
use crate::reconcile::kinds::{self, Machine};
use crate::render::{Role, Tags};
use crate::settings::Settings;
use crate::stop::{Step, Stop};

/// The Cluster that an instance was tagged with.
const CLUSTER_ANNOTATION: &str = "lxc.capstan.dev/cluster";

/// Those that exist. Deletion must get by without any of them.
pub struct Related {
    pub machine: Option<Machine>,
    pub cluster_name: Option<String>,
    pub cluster: Option<Cluster>,
    pub lxc_cluster: Option<LxcCluster>,
}

impl Related {
    pub fn load(cx: &mut Context, object: &LxcMachine) -> Result<Self> {
        let owner = object.metadata.find_owner(GROUP, Machine::KIND);
        let machine = owner.map(|owner| cx.get::<Machine>(&owner.name)).transpose()?.flatten();
        let cluster_name = (machine.as_ref().and_then(|machine| kinds::cluster_label(machine.meta())))
            .or(object.metadata.annotations.get(CLUSTER_ANNOTATION).map(String::as_str))
            .or(kinds::cluster_label(&object.metadata))
            .map(str::to_owned);
        let cluster = cluster_name.as_ref().map(|name| kinds::cluster(cx, name)).transpose()?.flatten();
        let reference = cluster.as_ref().and_then(|cluster| cluster.spec.infrastructure_ref.as_ref());
        let own = reference.filter(|reference| reference.is::<LxcCluster>());
        let lxc_cluster = own.map(|reference| cx.get(&reference.name)).transpose()?.flatten();
        Ok(Self { machine, cluster_name, cluster, lxc_cluster })
    }
}

/// All of them, and the way to the daemon.
pub struct Scope {
    pub machine: Machine,
    pub cluster: Cluster,
    pub lxc_cluster: LxcCluster,
    pub daemon: Daemon,
    pub settings: Settings,
    name: String,
}

impl Scope {
    pub fn new(cx: &mut Context, object: &LxcMachine, related: Related, settings: Settings) -> Step<Self> {
        let waiting = |reason, message| move || Stop::Waiting(reason, message);
        let machine = related
            .machine
            .ok_or_else(waiting("WaitingForOwner", "no Machine owns this object yet".into()))?;
        let unlabelled = format!("Machine {} has no cluster-name label", machine.name());
        let name = related.cluster_name.ok_or_else(waiting("WaitingForCluster", unlabelled))?;
        let cluster = related
            .cluster
            .ok_or_else(waiting("WaitingForCluster", format!("Cluster {name} does not exist")))?;
        let absent = waiting("WaitingForClusterInfrastructure", format!("Cluster {name} has no LXCCluster"));
        let lxc_cluster = related.lxc_cluster.ok_or_else(absent)?;
        let daemon = identity::connect(cx, identity::secret_name(&lxc_cluster)?)?;
        Ok(Self { machine, cluster, lxc_cluster, daemon, settings, name: object.name().into() })
    }

    pub fn claim(&self) -> Claim<'_> {
        let role = if self.machine.is_control_plane() { Role::ControlPlane } else { Role::Worker };
        let namespace = self.cluster.metadata.namespace.clone();
        let tags = Tags { cluster: self.cluster.name().into(), namespace, role: Some(role) };
        Claim { daemon: &self.daemon, name: self.name.clone(), tags }
    }

    /// Stages all that deletion needs, unless it is there. If so, nothing may be made in this pass.
    pub fn record_intent(&self, cx: &mut Context, object: &LxcMachine) -> Step<bool> {
        let secret = identity::secret_name(&self.lxc_cluster)?;
        let is_noted =
            object.metadata.annotations.get(identity::ANNOTATION).is_some_and(|noted| noted == secret);
        if is_noted && object.metadata.has_finalizer(FINALIZER) {
            return Ok(false);
        }
        // With a daemon that never answered, the object stays free to be deleted.
        self.daemon.server(cx)?;
        let annotations = json!({identity::ANNOTATION: secret, CLUSTER_ANNOTATION: self.cluster.name()});
        cx.patch(object, json!({"metadata": {"annotations": annotations}}));
        cx.add_finalizer(object, FINALIZER);
        Ok(true)
    }
}

pub fn await_balancer(cx: &mut Context, cluster: &LxcCluster, claim: &Claim, is_member: bool) -> Step<()> {
    if cluster.metadata.annotations.contains_key(MANAGED_BY_ANNOTATION) {
        return Ok(());
    }
    let tags = Tags { role: None, ..claim.tags.clone() };
    Balancer::of(cluster, claim.daemon, &tags)?.await_member(cx, &claim.name, is_member)
}
