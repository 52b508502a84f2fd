//! The Talos control plane provider: keeps the Machines and the etcd cluster of a `TalosControlPlane`.
//!
//! ```text
//! objects ─▶ ControlPlane ─┬─▶ decide ─▶ one Action ─▶ calls to Talos, then writes
//!   Talos ─▶ Survey ───────┘
//! ```
//!
//! [`plane`] is all of that, and knows neither Kubernetes nor gRPC. `reconcile` fills it from objects
//! and stages its writes, [`talos`] makes its calls, and [`api`] holds the types.

pub mod api;
pub mod plane;
mod reconcile;
pub mod talos;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Contract, Machine, provider_crd};
use capstan_sdk::crd::{Column, Crd};
use capstan_sdk::{Controller, Plugin, Secret, Verb};

use crate::api::{Settings, TalosConfig, TalosControlPlane};

capstan_sdk::export!(plugin);

pub fn plugin() -> Plugin {
    use Verb::*;
    Plugin::new("talos", env!("CARGO_PKG_VERSION"))
        .description("Cluster API control plane provider for Talos Linux")
        .controller(Controller::new("taloscontrolplane", reconcile::reconcile))
        .crd(crd)
        .settings::<Settings>()
        .watch::<Cluster>()
        .watch::<Machine>()
        .watch::<Secret>()
        .allow::<TalosControlPlane>(&[Patch, PatchStatus])
        .allow::<Cluster>(&[Get])
        .allow::<Machine>(&[Get, List, Create, Patch, PatchStatus, Delete])
        .allow::<TalosConfig>(&[Get, List, Create, Patch, Delete])
        .allow_resource("infrastructure.cluster.x-k8s.io", "*", &[Get, Create, Patch, Delete])
        .allow::<Secret>(&[Get, Create, Patch])
        .allow_in_workload::<reconcile::Node>(&[List])
        .allow_events()
        .rollout_label(CLUSTER_NAME_LABEL)
        .replaces_lease(Some("cacppt-system"), "controller-leader-election-cacppt")
}

fn crd() -> Crd {
    provider_crd(Crd::of::<TalosControlPlane>(), &[Contract::V1Beta1, Contract::V1Beta2])
        .short_name("tcp")
        .scale(".spec.replicas", ".status.replicas", Some(".status.selector"))
        .column(Column::boolean("Initialized", ".status.initialized"))
        .column(Column::integer("Desired", ".spec.replicas"))
        .column(Column::integer("Replicas", ".status.replicas"))
        .column(Column::integer("Ready", ".status.readyReplicas"))
        .column(Column::integer("Up-to-date", ".status.upToDateReplicas"))
        .column(Column::string("Version", ".status.version"))
        .column(Column::string("State", r#".status.conditions[?(@.type=="Converged")].reason"#))
        .column(Column::string("Message", r#".status.conditions[?(@.type=="Converged")].message"#).wide())
        .column(Column::age())
}
