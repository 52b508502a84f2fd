//! A Cluster API bootstrap provider.

mod api;
mod reconcile;
mod render;
#[cfg(test)]
mod tests;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Contract, Machine, provider_crd};
use capstan_sdk::crd::Crd;
use capstan_sdk::{Controller, Plugin, Secret, Verb};

use crate::api::{Config, ConfigTemplate};

const CONTRACT: Contract = Contract::V1Beta2;

capstan_sdk::export!(plugin);

fn plugin() -> Plugin {
    Plugin::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .controller(Controller::new("config", reconcile::reconcile))
        .crd(|| provider_crd(Crd::of::<Config>(), &[CONTRACT]))
        .crd(|| provider_crd(Crd::of::<ConfigTemplate>(), &[CONTRACT]))
        .allow::<Config>(&[Verb::PatchStatus])
        .allow::<Cluster>(&[Verb::Get])
        .allow::<Machine>(&[Verb::Get])
        .allow::<Secret>(&[Verb::Get, Verb::Create, Verb::Patch])
        .rollout_label(CLUSTER_NAME_LABEL)
}
