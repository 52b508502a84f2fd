//! A Cluster API infrastructure provider.

mod api;
mod cloud;
mod cluster;
mod machine;
#[cfg(test)]
mod tests;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Contract, Machine, provider_crd};
use capstan_sdk::crd::Crd;
use capstan_sdk::{ConfigMap, Controller, Plugin, Verb};

use crate::api::{InfraCluster, InfraMachine, InfraMachineTemplate};

const CONTRACT: Contract = Contract::V1Beta2;

capstan_sdk::export!(plugin);

fn plugin() -> Plugin {
    Plugin::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .controller(Controller::new("cluster", cluster::reconcile))
        .controller(Controller::new("machine", machine::reconcile))
        .crd(|| provider_crd(Crd::of::<InfraCluster>(), &[CONTRACT]))
        .crd(|| provider_crd(Crd::of::<InfraMachine>(), &[CONTRACT]))
        .crd(|| provider_crd(Crd::of::<InfraMachineTemplate>(), &[CONTRACT]))
        .allow::<InfraCluster>(&[Verb::PatchStatus])
        .allow::<InfraMachine>(&[Verb::Patch, Verb::PatchStatus])
        .allow::<Cluster>(&[Verb::Get])
        .allow::<Machine>(&[Verb::Get])
        // For the stand-in cloud.
        .allow::<ConfigMap>(&[Verb::Get, Verb::Create, Verb::Delete])
        .rollout_label(CLUSTER_NAME_LABEL)
}
