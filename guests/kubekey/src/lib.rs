//! The KubeKey infrastructure provider: makes Kubernetes nodes of existing hosts, over SSH.
//!
//! ```text
//! KKCluster ── inventory ──▶ KKMachine ── claims a host ──▶ KKInstance ── jobs ──▶ the host
//! ```
//!
//! [`api`] holds the types, `reconcile` the steps of each pass, `render` the pure functions that
//! make a job's script, and `remote` what starts a job on a host and polls it.

pub mod api;
mod reconcile;
mod remote;
mod render;
mod settings;
mod stop;
mod version;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, GROUP};
use capstan_sdk::{ConfigMap, Controller, Plugin, Secret, Verb};

use crate::api::foreign::{CONTROL_PLANE_GROUP, Machine, Node, Pod};
use crate::api::{KKCluster, KKInstance, KKMachine, crds};
use crate::settings::Settings;

capstan_sdk::export!(plugin);

pub fn plugin() -> Plugin {
    use Verb::{Create, Delete, Evict, Get, List, Patch, PatchStatus};
    Plugin::new("kubekey", env!("CARGO_PKG_VERSION"))
        .description("Cluster API infrastructure provider for existing hosts, over SSH")
        .controller(Controller::new("kkcluster", reconcile::cluster::reconcile))
        .controller(Controller::new("kkmachine", reconcile::machine::reconcile))
        .controller(Controller::new("kkinstance", reconcile::instance::reconcile))
        .settings::<Settings>()
        .crd(crds::cluster)
        .crd(crds::cluster_template)
        .crd(crds::machine)
        .crd(crds::machine_template)
        .crd(crds::instance)
        .watch::<Cluster>()
        .watch::<Machine>()
        .watch::<Secret>()
        .watch::<ConfigMap>()
        .allow::<KKCluster>(&[Patch, PatchStatus])
        .allow::<KKMachine>(&[List, Patch, PatchStatus])
        .allow::<KKInstance>(&[List, Create, Patch, PatchStatus, Delete])
        .allow::<Cluster>(&[Get, Patch])
        .allow::<Machine>(&[Get, Patch])
        .allow_resource(GROUP, "machinesets", &[Get, Patch])
        .allow_resource(GROUP, "machinedeployments", &[Get, Patch])
        .allow_resource(CONTROL_PLANE_GROUP, "*", &[Get, Patch])
        .allow::<Secret>(&[Get, Create])
        .allow_locks::<KKInstance>()
        .allow_events()
        .allow_in_workload::<Node>(&[Get, Patch])
        .allow_in_workload::<Pod>(&[List, Evict])
        .rollout_label(CLUSTER_NAME_LABEL)
        .replaces_lease(Some("capkk-system"), "controller-leader-election-capkk")
}
