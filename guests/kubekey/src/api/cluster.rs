//! `KKCluster` and its template.

use capstan_capi::{Endpoint, InfraInitialization, TemplateSpec, resource};
use capstan_sdk::{Conditions, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{API_VERSION, Component, Nodes, Registry};

/// The hosts that a cluster may use, and where their software comes from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KKCluster {
    pub metadata: ObjectMeta,
    pub spec: ClusterSpec,
    pub status: ClusterStatus,
}

resource!(KKCluster, API_VERSION, "kkclusters", &["/spec"]);

/// The inventory, the endpoint and the sources of software.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["nodes", "controlPlaneLoadBalancer"]))]
pub struct ClusterSpec {
    /// kubernetes (or k8s) for kubeadm, or k3s.
    #[schemars(extend("default" = "kubernetes", "enum" = ["", "kubernetes", "k8s", "k3s"]))]
    pub distribution: String,
    pub nodes: Nodes,
    /// Set by the provider, from the load balancer's host and the Cluster's apiServerPort.
    pub control_plane_endpoint: Endpoint,
    pub control_plane_load_balancer: LoadBalancer,
    pub component: Component,
    pub registry: Registry,
}

impl ClusterSpec {
    pub fn is_k3s(&self) -> bool {
        self.distribution == "k3s"
    }

    /// The rules that the plugin's own CRD also has, for where another is installed.
    pub fn validate(&self) -> Result<(), String> {
        if !matches!(self.distribution.as_str(), "" | "kubernetes" | "k8s" | "k3s") {
            return Err(format!("distribution is {:?}, and must be kubernetes or k3s", self.distribution));
        }
        if self.control_plane_load_balancer.host.is_empty() {
            return Err("controlPlaneLoadBalancer.host must be set".into());
        }
        self.nodes.validate()
    }
}

/// What stands in front of the API servers. The provider does not make one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["host"]))]
pub struct LoadBalancer {
    /// Its name or address.
    #[schemars(length(min = 1, max = 512), extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "the load balancer's host is immutable"}
    ]))]
    pub host: String,
}

/// Whether the endpoint is known, and how far an upgrade is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The endpoint is set. Cores that use the v1beta1 contract read this.
    pub ready: bool,
    /// Cores that use the v1beta2 contract read this.
    pub initialization: Option<InfraInitialization>,
    /// Never set.
    pub failure_reason: Option<String>,
    /// Never set.
    pub failure_message: Option<String>,
    pub conditions: Conditions,
}

/// A KKCluster for a ClusterClass.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KKClusterTemplate {
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "a KKClusterTemplate's spec is immutable"}
    ]))]
    pub spec: TemplateSpec<ClusterSpec>,
}

resource!(KKClusterTemplate, API_VERSION, "kkclustertemplates");
