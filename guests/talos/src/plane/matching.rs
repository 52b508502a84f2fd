//! Whether a Machine's parts match the spec. A missing part matches: it is no reason to roll.

use capstan_sdk::{ObjectMeta, group_of};

use crate::api::{ConfigSpec, ControlPlaneConfig, TemplateReference};

pub const CLONED_FROM_NAME: &str = "cluster.x-k8s.io/cloned-from-name";
pub const CLONED_FROM_GROUP_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";

/// Only the template's name, kind and group count, not its content or version.
pub fn matches_template_cloned_from(template: &TemplateReference, clone: Option<&ObjectMeta>) -> bool {
    let annotation = |key| clone?.annotations.get(key);
    match (annotation(CLONED_FROM_NAME), annotation(CLONED_FROM_GROUP_KIND)) {
        (Some(name), Some(kind)) => *name == template.name && *kind == group_kind(template),
        _ => true,
    }
}

/// The first Machine of init mode has the `init` spec.
pub fn matches_control_plane_config(wanted: &ControlPlaneConfig, spec: Option<&ConfigSpec>) -> bool {
    spec.is_none_or(|spec| *spec == wanted.controlplane || Some(spec) == wanted.init())
}

/// Such as `LXCMachineTemplate.infrastructure.cluster.x-k8s.io`.
pub fn group_kind(template: &TemplateReference) -> String {
    format!("{}.{}", template.kind, group_of(&template.api_version))
}
