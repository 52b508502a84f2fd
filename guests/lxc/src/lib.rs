//! The Incus/LXD infrastructure provider: turns an `LXCMachine` into an instance, and an
//! `LXCCluster` into the load balancer of its control plane.
//!
//! ```text
//! reconcile ─┬─▶ balancer ─┬─▶ launch ─▶ daemon ─▶ the REST API
//!            └─────────────┴─▶ render: what an instance is made of, as pure functions
//! ```
//!
//! Nothing about work in flight is stored. Each pass asks the daemon what exists and what it is busy
//! with, starts the next step, and comes back later. So a pass can be cut off anywhere.

pub mod api;
mod balancer;
mod daemon;
mod launch;
mod reconcile;
mod render;
mod settings;
mod stop;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Contract, provider_crd};
use capstan_sdk::crd::{Column, Crd};
use capstan_sdk::{Controller, Plugin, Resource, Secret, Verb};
use schemars::JsonSchema;

use crate::api::{LxcCluster, LxcClusterTemplate, LxcMachine, LxcMachineTemplate};
use crate::reconcile::kinds::{Machine, Node};
use crate::settings::Settings;

capstan_sdk::export!(plugin);

pub fn plugin() -> Plugin {
    Plugin::new("lxc", env!("CARGO_PKG_VERSION"))
        .description("Cluster API infrastructure provider for Incus and LXD")
        .controller(Controller::new("lxccluster", reconcile::cluster::reconcile))
        .controller(Controller::new("lxcmachine", reconcile::machine::reconcile))
        .settings::<Settings>()
        .crd(|| with_columns::<LxcCluster>(Column::string("Endpoint", ".spec.controlPlaneEndpoint.host")))
        .crd(|| with_columns::<LxcMachine>(Column::string("ProviderID", ".spec.providerID")))
        .crd(crd::<LxcClusterTemplate>)
        .crd(crd::<LxcMachineTemplate>)
        .watch::<Cluster>()
        .watch::<Machine>()
        .watch::<Secret>()
        .allow::<LxcCluster>(&[Verb::List, Verb::Patch, Verb::PatchStatus])
        .allow::<LxcMachine>(&[Verb::List, Verb::Patch, Verb::PatchStatus])
        .allow::<Cluster>(&[Verb::Get])
        .allow::<Machine>(&[Verb::Get, Verb::List])
        .allow::<Secret>(&[Verb::Get, Verb::Patch])
        .allow_in_workload::<Node>(&[Verb::Get, Verb::List, Verb::Patch, Verb::PatchStatus])
        .rollout_label(CLUSTER_NAME_LABEL)
        .replaces_lease(Some("capn-system"), "controller-leader-election-capn")
        .replaces_lease(Some("capl-system"), "controller-leader-election-capl")
}

fn crd<T: Resource + JsonSchema>() -> Crd {
    provider_crd(Crd::of::<T>(), &[Contract::V1Beta1, Contract::V1Beta2])
}

fn with_columns<T: Resource + JsonSchema>(own: Column) -> Crd {
    crd::<T>()
        .column(Column::string("Cluster", r".metadata.labels['cluster\.x-k8s\.io/cluster-name']"))
        .column(own)
        .column(Column::string("Ready", r#".status.conditions[?(@.type=="Ready")].status"#))
        .column(Column::string("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#))
        .column(Column::string("Message", r#".status.conditions[?(@.type=="Ready")].message"#).wide())
        .column(Column::age())
}
