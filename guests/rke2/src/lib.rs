//! The RKE2 bootstrap provider: turns an `RKE2Config` into a machine's boot data.
//!
//! ```text
//! RKE2Config ─▶ Machine or MachinePool ─▶ Cluster, RKE2ControlPlane
//!     │
//!     ├─ first server ─▶ check ─▶ init lock ─▶ CAs, token ─┐
//!     └─ any other ─▶ token, a server's address ───────────┴─▶ render ─▶ Secret, status
//! ```

pub mod api;
mod reconcile;
pub mod render;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Contract, Machine, MachinePool, provider_crd};
use capstan_sdk::crd::{Column, Crd};
use capstan_sdk::{ConfigMap, Controller, Plugin, Secret, Verb};

use crate::api::{ControlPlane, Rke2Config, Rke2ConfigTemplate};

capstan_sdk::export!(plugin);

pub fn plugin() -> Plugin {
    Plugin::new("rke2", env!("CARGO_PKG_VERSION"))
        .description("Cluster API bootstrap provider for RKE2")
        .controller(Controller::new("rke2config", reconcile::reconcile))
        .crd(config_crd)
        .crd(template_crd)
        .watch::<Cluster>()
        .watch::<Machine>()
        .watch::<Secret>()
        .watch::<ConfigMap>()
        .allow::<Rke2Config>(&[Verb::List, Verb::PatchStatus])
        .allow::<Cluster>(&[Verb::Get])
        .allow::<Machine>(&[Verb::Get, Verb::List])
        .allow::<MachinePool>(&[Verb::Get])
        .allow::<ControlPlane>(&[Verb::Get])
        .allow::<Secret>(&[Verb::Get, Verb::Create, Verb::Patch])
        .allow::<ConfigMap>(&[Verb::Get])
        .allow_locks::<Machine>()
        .rollout_label(CLUSTER_NAME_LABEL)
        .replaces_lease(Some("rke2-bootstrap-system"), "rke2-bootstrap-manager-leader-election-capi")
}

fn config_crd() -> Crd {
    provider_crd(Crd::of::<Rke2Config>(), &[Contract::V1Beta2])
        .column(Column::string("Cluster", r".metadata.labels.cluster\.x-k8s\.io/cluster-name"))
        .column(Column::string("Ready", r#".status.conditions[?(@.type=="Ready")].status"#))
        .column(Column::string("Blocked", r#".status.conditions[?(@.type=="Blocked")].reason"#))
        .column(Column::age())
}

fn template_crd() -> Crd {
    provider_crd(Crd::of::<Rke2ConfigTemplate>(), &[Contract::V1Beta2])
}
