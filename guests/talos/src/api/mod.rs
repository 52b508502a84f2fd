//! `TalosControlPlane`. Doc comments here become the descriptions in its CRD.
//!
//! Its CEL rules and [`rules`] say the same, since upstream's CRD has none.

mod config;
pub mod rules;
mod settings;

pub use capstan_capi::Version;
use capstan_capi::resource;
use capstan_sdk::{Conditions, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::config::{ConfigSpec, TalosConfig};
pub use self::settings::Settings;

/// The control plane Machines of a Talos cluster, and its etcd.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TalosControlPlane {
    #[serde(default)]
    pub metadata: ObjectMeta,
    // Upstream's CRD admits an object without one.
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

resource!(TalosControlPlane, "controlplane.cluster.x-k8s.io/v1alpha3", "taloscontrolplanes");

/// What the control plane should be.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.replicas >= 3 || self.rolloutStrategy.type == 'OnDelete' \
        || !has(self.rolloutStrategy.rollingUpdate) || !has(self.rolloutStrategy.rollingUpdate.maxSurge) \
        || string(self.rolloutStrategy.rollingUpdate.maxSurge) != '0'",
    "message": rules::NO_ROOM,
}]))]
pub struct Spec {
    /// How many Machines to keep.
    #[schemars(extend("default" = 1, "x-kubernetes-validations" = [
        {"rule": "self > 0 && self % 2 == 1", "message": rules::REPLICAS},
    ]))]
    pub replicas: Option<i32>,
    /// The Kubernetes version, such as v1.34.3. It moves by at most one minor version at a time.
    #[schemars(
        length(max = 256),
        pattern(r"^v?(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})([-+][-+._0-9a-zA-Z]*)?$"),
        extend("x-kubernetes-validations" = [{
            "rule": "self.find('[0-9]+') == oldSelf.find('[0-9]+') \
                && int(self.split('.')[1]) - int(oldSelf.split('.')[1]) in [-1, 0, 1]",
            "message": rules::VERSION_JUMP,
        }])
    )]
    pub version: String,
    /// The template of each Machine's infrastructure. To change it, name another.
    #[schemars(extend("required" = ["apiVersion", "kind", "name"]))]
    pub infrastructure_template: TemplateReference,
    /// The spec of each Machine's TalosConfig.
    pub control_plane_config: ControlPlaneConfig,
    /// How outdated Machines are replaced.
    #[schemars(extend("default" = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}))]
    pub rollout_strategy: Option<RolloutStrategy>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// If set, the control plane's own namespace.
    pub namespace: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ControlPlaneConfig {
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self.generateType in ['controlplane', 'none']", "message": rules::JOINER_TYPE},
    ]))]
    pub controlplane: ConfigSpec,
    /// Deprecated. If set, the first Machine gets this spec and starts etcd by itself.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self.generateType in ['', 'init', 'none']", "message": rules::INIT_TYPE},
    ]))]
    pub init: Option<ConfigSpec>,
}

impl ControlPlaneConfig {
    /// The first Machine's spec, in init mode. Go writes an unset one as an empty struct.
    pub fn init(&self) -> Option<&ConfigSpec> {
        self.init.as_ref().filter(|spec| **spec != ConfigSpec::default())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStrategy {
    /// With OnDelete, you delete outdated Machines yourself.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["RollingUpdate", "OnDelete"], "default" = "RollingUpdate"))]
    pub type_: Option<String>,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    /// 1, the default, adds a Machine before it removes one. 0 removes one first.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "type(self) == int ? self in [0, 1] : self in ['0', '1']", "message": rules::SURGE},
    ]))]
    pub max_surge: Option<IntOrString>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum IntOrString {
    Int(i64),
    String(String),
}

/// What the control plane is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The label selector of its Machines.
    pub selector: Option<String>,
    /// Its Machines, with those that are being deleted.
    pub replicas: Option<i32>,
    /// The Machines whose Node is ready.
    pub ready_replicas: Option<i32>,
    /// The other Machines.
    pub unavailable_replicas: Option<i32>,
    /// The ready Machines that are healthy members of etcd.
    pub available_replicas: Option<i32>,
    /// The Machines that match the spec.
    pub up_to_date_replicas: Option<i32>,
    /// The same, for cores that use the v1beta1 contract.
    pub updated_replicas: Option<i32>,
    /// The lowest version among the Machines.
    pub version: Option<String>,
    /// The Machines' versions, lowest first.
    pub versions: Option<Vec<VersionCount>>,
    /// At least one Machine is ready.
    pub ready: bool,
    /// etcd has been started.
    pub bootstrapped: bool,
    /// The API server has answered. Cores that use the v1beta1 contract read this.
    pub initialized: bool,
    /// Cores that use the v1beta2 contract read this.
    pub initialization: Option<Initialization>,
    pub observed_generation: Option<i64>,
    /// Converged says what is being done or awaited.
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct VersionCount {
    pub version: String,
    pub replicas: i32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Initialization {
    pub control_plane_initialized: bool,
}
