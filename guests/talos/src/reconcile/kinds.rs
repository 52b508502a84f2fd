//! The parts of Machines and Nodes that a control plane needs.

use std::net::IpAddr;

use capstan_capi::{AddressType, MachineAddress, Reference};
use capstan_sdk::{ConditionStatus, Conditions, ObjectMeta, Resource};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

impl Resource for Machine {
    const API_VERSION: &'static str = capstan_capi::Machine::API_VERSION;
    const KIND: &'static str = "Machine";
    const PLURAL: &'static str = "machines";
    const FIELDS: &'static [&'static str] = &[
        "/metadata/annotations",
        "/metadata/creationTimestamp",
        "/metadata/deletionTimestamp",
        "/metadata/generation",
        "/metadata/ownerReferences",
        "/spec/bootstrap/configRef",
        "/spec/failureDomain",
        "/spec/infrastructureRef",
        "/spec/version",
        "/status/addresses",
        "/status/conditions",
        "/status/nodeRef",
    ];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub bootstrap: MachineBootstrap,
    pub failure_domain: Option<String>,
    pub infrastructure_ref: Option<Reference>,
    pub version: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineBootstrap {
    pub config_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub addresses: Vec<MachineAddress>,
    pub conditions: Conditions,
    pub node_ref: Option<NodeReference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeReference {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureDomain {
    pub name: String,
    pub control_plane: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: ObjectMeta,
    pub status: NodeStatus,
}

impl Resource for Node {
    const API_VERSION: &'static str = "v1";
    const KIND: &'static str = "Node";
    const PLURAL: &'static str = "nodes";
    const FIELDS: &'static [&'static str] = &["/status/addresses", "/status/conditions"];

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub addresses: Vec<MachineAddress>,
    pub conditions: Conditions,
}

/// When a condition became false, if it is.
pub fn false_since(conditions: &Conditions, type_: &str) -> Option<capstan_sdk::Timestamp> {
    conditions.get(type_).filter(|condition| condition.status == ConditionStatus::False)?.last_transition_time
}

/// Internal ones first, and each once.
pub fn ip_addresses(addresses: &[&MachineAddress]) -> Vec<IpAddr> {
    let mut ips = Vec::new();
    for type_ in [AddressType::InternalIP, AddressType::ExternalIP] {
        let of_type = addresses.iter().filter(|address| address.type_ == type_);
        for ip in of_type.filter_map(|address| address.address.parse().ok()) {
            if !ips.contains(&ip) {
                ips.push(ip);
            }
        }
    }
    ips
}
