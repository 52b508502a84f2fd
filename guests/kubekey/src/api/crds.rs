//! The plugin's own CRDs, for where upstream's are not installed.

use capstan_capi::{Contract, provider_crd};
use capstan_sdk::Resource;
use capstan_sdk::crd::{Column, Crd};
use schemars::JsonSchema;

use super::{KKCluster, KKClusterTemplate, KKInstance, KKMachine, KKMachineTemplate};

const CLUSTER: &str = r".metadata.labels['cluster\.x-k8s\.io/cluster-name']";

pub fn cluster() -> Crd {
    let crd = of::<KKCluster>("kkc").column(Column::string("Cluster", CLUSTER));
    with_readiness(crd.column(Column::string("Endpoint", ".spec.controlPlaneEndpoint.host")))
}

pub fn machine() -> Crd {
    let crd = of::<KKMachine>("kkm").column(Column::string("Cluster", CLUSTER));
    with_readiness(crd.column(Column::string("Instance", ".spec.instanceID")))
}

pub fn instance() -> Crd {
    with_readiness(
        of::<KKInstance>("kki")
            .column(Column::string("Address", ".spec.address"))
            .column(Column::string("State", ".status.instanceState"))
            .column(Column::string("Version", ".status.nodeInfo.kubeletVersion")),
    )
}

pub fn cluster_template() -> Crd {
    of::<KKClusterTemplate>("kkct").column(Column::age())
}

pub fn machine_template() -> Crd {
    of::<KKMachineTemplate>("kkmt").column(Column::age())
}

fn of<T: Resource + JsonSchema>(short_name: &str) -> Crd {
    provider_crd(Crd::of::<T>(), &[Contract::V1Beta1, Contract::V1Beta2]).short_name(short_name)
}

fn with_readiness(crd: Crd) -> Crd {
    crd.column(Column::string("Ready", r#".status.conditions[?(@.type=="Ready")].status"#))
        .column(Column::string("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#))
        .column(Column::string("Message", r#".status.conditions[?(@.type=="Ready")].message"#).wide())
        .column(Column::age())
}
