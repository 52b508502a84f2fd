//! Defaults and validation, which upstream keeps in a webhook. Defaults apply in memory only.

use capstan_capi::{Halt, Step};

use super::{IntOrString, Spec, TalosControlPlane, Version};
use crate::plane::Desired;

pub const REPLICAS: &str = "replicas must be odd and positive, since each is a member of etcd";
pub const SURGE: &str = "maxSurge must be 0 or 1";
pub const NO_ROOM: &str = "a maxSurge of 0 needs at least 3 replicas";
pub const VERSION_JUMP: &str = "version may move by at most one minor version at a time";
pub const JOINER_TYPE: &str = "the generateType of controlplane must be controlplane or none";
pub const INIT_TYPE: &str = "the generateType of init must be init or none";

const INVALID_SPEC: &str = "InvalidSpec";
const INVALID_CONFIG: &str = "InvalidControlPlaneConfig";

/// What the spec asks for, given the versions that its Machines have.
pub fn desired(tcp: &TalosControlPlane, running: &[Version]) -> Step<Desired> {
    let spec = &tcp.spec;
    let replicas = usize::try_from(spec.replicas.unwrap_or(1)).unwrap_or(0);
    check(replicas % 2 == 1, INVALID_SPEC, REPLICAS)?;
    let surge = surge(spec)?;
    check(surge != Some(0) || replicas >= 3, INVALID_SPEC, NO_ROOM)?;

    let version = Version::parse(&spec.version)
        .ok_or_else(|| Halt::invalid(INVALID_SPEC, "version must look like v1.34.3"))?;
    if let Some(far) = running.iter().find(|running| !running.is_next_to(&version)) {
        return Err(Halt::invalid(INVALID_SPEC, format!("{VERSION_JUMP}, and a Machine has {far}")));
    }

    let template = &spec.infrastructure_template;
    let is_named =
        ![&template.api_version, &template.kind, &template.name].iter().any(|part| part.is_empty());
    check(is_named, INVALID_SPEC, "infrastructureTemplate needs an apiVersion, a kind and a name")?;
    let is_near = template.namespace.is_empty() || template.namespace == tcp.metadata.namespace;
    check(is_near, INVALID_SPEC, "infrastructureTemplate must be in the control plane's namespace")?;

    let config = &spec.control_plane_config;
    check(
        matches!(&*config.controlplane.generate_type, "controlplane" | "none"),
        INVALID_CONFIG,
        JOINER_TYPE,
    )?;
    let init_type = config.init().map(|init| &*init.generate_type);
    check(matches!(init_type, None | Some("init" | "none")), INVALID_CONFIG, INIT_TYPE)?;

    Ok(Desired { replicas, surge: surge.unwrap_or(1), rolls: surge.is_some(), has_init: init_type.is_some() })
}

/// None under `OnDelete`.
fn surge(spec: &Spec) -> Step<Option<usize>> {
    let Some(strategy) = &spec.rollout_strategy else { return Ok(Some(1)) };
    match strategy.type_.as_deref() {
        None | Some("" | "RollingUpdate") => {}
        Some("OnDelete") => return Ok(None),
        Some(_) => {
            return Err(Halt::invalid(
                INVALID_SPEC,
                "rolloutStrategy.type must be RollingUpdate or OnDelete",
            ));
        }
    }
    let surge = match strategy.rolling_update.as_ref().and_then(|rolling| rolling.max_surge.as_ref()) {
        None => Some(1),
        Some(IntOrString::Int(number)) => usize::try_from(*number).ok(),
        Some(IntOrString::String(text)) => text.parse().ok(),
    };
    check(matches!(surge, Some(0 | 1)), INVALID_SPEC, SURGE)?;
    Ok(surge)
}

fn check(holds: bool, reason: &'static str, message: &str) -> Step<()> {
    if holds { Ok(()) } else { Err(Halt::invalid(reason, message)) }
}
