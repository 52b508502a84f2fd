//! `LXCCluster` and its template.

use capstan_capi::{Endpoint, TemplateSpec};
use capstan_sdk::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ImageSpec, Progress};

/// The daemon that a cluster's machines run on, and the load balancer of its control plane.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LxcCluster {
    pub metadata: ObjectMeta,
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.loadBalancer.lxc) == has(oldSelf.loadBalancer.lxc) && has(self.loadBalancer.oci) == has(oldSelf.loadBalancer.oci) && has(self.loadBalancer.ovn) == has(oldSelf.loadBalancer.ovn) || has(self.loadBalancer.external) || has(oldSelf.loadBalancer.external) || !has(oldSelf.controlPlaneEndpoint) || !has(oldSelf.controlPlaneEndpoint.port) || oldSelf.controlPlaneEndpoint.port == 0",
        "message": "a load balancer that has an endpoint can be changed only to or from external",
    }]))]
    pub spec: ClusterSpec,
    pub status: Progress,
}

/// What the LXCClusters of a ClusterClass are made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LxcClusterTemplate {
    pub metadata: ObjectMeta,
    /// The template itself.
    pub spec: Option<TemplateSpec<ClusterSpec>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["loadBalancer"]))]
pub struct ClusterSpec {
    /// The Secret that says where the daemon is and how to log in.
    pub secret_ref: Option<SecretRef>,
    /// Where the control plane answers. ovn, kubeVIP and external need a host; the rest is filled in.
    pub control_plane_endpoint: Option<Endpoint>,
    #[serde(skip_serializing_if = "LoadBalancer::is_unset")]
    pub load_balancer: LoadBalancer,
    /// Run the nodes in unprivileged containers.
    pub unprivileged: bool,
    /// Add none of the config and devices that kubeadm needs in a container.
    pub skip_default_kubeadm_profile: bool,
    /// Leave the Nodes alone. Their kubelets must then set the provider ID.
    pub skip_cloud_provider_node_patch: bool,
    /// Whether to give the Nodes their provider ID. Unset leaves it to the plugin's settings.
    pub cloud_provider_node_patch: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// Its name, in the same namespace.
    pub name: String,
}

/// How the endpoint reaches the control plane's machines. Set exactly one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct LoadBalancer {
    /// haproxy in a system container. It is a single point of failure.
    pub lxc: Option<Haproxy>,
    /// haproxy in an OCI container, which needs Incus. It is a single point of failure.
    pub oci: Option<Haproxy>,
    /// A network load balancer on an OVN network.
    pub ovn: Option<Ovn>,
    /// kube-vip, as a static Pod on each control plane machine.
    #[serde(rename = "kubeVIP")]
    pub kube_vip: Option<KubeVip>,
    /// One that someone else runs.
    pub external: Option<External>,
}

impl LoadBalancer {
    /// How many of the modes are set.
    pub fn modes(&self) -> usize {
        let Self { lxc, oci, ovn, kube_vip, external } = self;
        let modes = [lxc.is_some(), oci.is_some(), ovn.is_some(), kube_vip.is_some(), external.is_some()];
        modes.into_iter().filter(|is_set| *is_set).count()
    }

    fn is_unset(&self) -> bool {
        self.modes() == 0
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Haproxy {
    /// The container.
    pub instance_spec: InstanceSpec,
    /// Only in upstream's newer CRDs. It is a Go template, which cannot be rendered here.
    #[serde(rename = "customHAProxyConfigTemplate")]
    #[schemars(skip)]
    pub custom_template: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InstanceSpec {
    /// Its size, such as c2-m4 for two CPUs and 4 GB.
    pub flavor: String,
    /// Its profiles. Unset means the daemon's default.
    pub profiles: Option<Vec<String>>,
    /// Its image. Unset means the upstream project's haproxy image.
    pub image: ImageSpec,
    /// A member or @group of a clustered daemon.
    pub target: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Ovn {
    /// The network that the machines are on.
    pub network_name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeVip {
    /// kube-vip's image. Unset means v0.6.4.
    pub image: String,
    /// The interface that gets the address. Unset means that of the default route.
    pub interface: String,
    /// The node's kubeconfig. Unset means kubeadm's super-admin.conf on the first, and admin.conf on others.
    pub kubeconfig_path: String,
    /// Where the Pod is written. Unset means /etc/kubernetes/manifests/kube-vip.yaml.
    pub manifest_path: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct External {}
