//! The etcdadm bootstrap provider: turns an `EtcdadmConfig` into the boot data of one member of an
//! external etcd cluster.
//!
//! [`api`] holds the types, `reconcile` the steps of a pass, and `render` the pure functions that
//! make the data.

pub mod api;
mod reconcile;
mod render;

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Contract, Machine, provider_crd};
use capstan_sdk::crd::{Column, Crd};
use capstan_sdk::{ConfigMap, Controller, Plugin, Secret, Verb};

use crate::api::EtcdadmConfig;

capstan_sdk::export!(plugin);

pub fn plugin() -> Plugin {
    Plugin::new("etcdadm", env!("CARGO_PKG_VERSION"))
        .description("Cluster API bootstrap provider for external etcd clusters")
        .controller(Controller::new("etcdadmconfig", reconcile::reconcile))
        .crd(crd)
        .watch::<Cluster>()
        .watch::<Machine>()
        .watch::<Secret>()
        .watch::<ConfigMap>()
        .allow::<EtcdadmConfig>(&[Verb::PatchStatus])
        .allow::<Cluster>(&[Verb::Get])
        .allow::<Machine>(&[Verb::Get])
        .allow::<Secret>(&[Verb::Get, Verb::Create, Verb::Patch])
        .allow_locks::<Machine>()
        .allow_events()
        .rollout_label(CLUSTER_NAME_LABEL)
        .replaces_lease(Some("etcdadm-bootstrap-provider-system"), "e949c6e2.cluster.x-k8s.io")
}

fn crd() -> Crd {
    provider_crd(Crd::of::<EtcdadmConfig>(), &[Contract::V1Beta1, Contract::V1Beta2])
        .also_serve("v1alpha3")
        .column(Column::string("Cluster", r".metadata.labels['cluster\.x-k8s\.io/cluster-name']"))
        .column(Column::string("Ready", r#".status.conditions[?(@.type=="Ready")].status"#))
        .column(Column::string("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#))
        .column(Column::string("Message", r#".status.conditions[?(@.type=="Ready")].message"#).wide())
        .column(Column::age())
}
