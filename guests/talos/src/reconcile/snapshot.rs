//! From objects to a [`ControlPlane`].

use std::time::Duration;

use capstan_capi::{AddressType, Cluster, Halt, Step};
use capstan_sdk::{Context, DynamicObject, Get, Object, Resource, Result, Timestamp, group_of};

use super::kinds::{FailureDomain, Machine, false_since, ip_addresses};
use super::scope::{Scope, config_name};
use super::{marks, parts};
use crate::api::{Settings, TalosConfig, TalosControlPlane, Version, rules};
use crate::plane::matching::{matches_control_plane_config, matches_template_cloned_from};
use crate::plane::{self, ControlPlane, Deletion, Desired, Orphan};

pub fn take(
    cx: &mut Context,
    tcp: &TalosControlPlane,
    scope: &Scope,
    settings: &Settings,
) -> Result<ControlPlane> {
    let annotation = |key| tcp.metadata.annotations.get(key).map(String::as_str);
    let next_name = parts::next_name(tcp);
    let machines =
        scope.machines.iter().map(|machine| describe(cx, tcp, scope, machine)).collect::<Result<_>>()?;
    let has_nodes = scope.nodes.as_ref().is_ok_and(|nodes| !nodes.is_empty());
    Ok(ControlPlane {
        desired: desired(tcp, scope),
        machines,
        domains: domains(cx, &scope.cluster)?,
        endpoint: scope.cluster.spec.control_plane_endpoint.host.trim_matches(['[', ']']).parse().ok(),
        bootstrap: marks::read_bootstrap(annotation(marks::BOOTSTRAP)),
        is_reported_started: tcp.status.bootstrapped,
        has_answered: has_nodes || scope.cluster.status.initialization.control_plane_initialized,
        drafts: scope.drafts.iter().map(|config| parts::describe_draft(tcp, config)).collect(),
        is_next_name_taken: scope.machine(&next_name).is_some()
            || cx.get::<TalosConfig>(&next_name)?.is_some(),
        next_name,
        has_counted: annotation(marks::SERIAL).is_some(),
        orphan: orphan(cx, tcp),
        grace: settings.grace(),
        remediates: settings.remediation,
        is_releasing: cx.is_releasing(),
    })
}

fn desired(tcp: &TalosControlPlane, scope: &Scope) -> Step<Desired> {
    if scope.cluster.metadata.is_deleting() {
        return Err(Halt::waiting("ClusterDeleting", "the Cluster is being deleted"));
    }
    let running: Vec<_> = scope.machines.iter().filter_map(|it| Version::parse(&it.spec.version)).collect();
    let desired = rules::desired(tcp, &running)?;
    // Without it a Machine could be removed, but not replaced.
    scope.template.as_ref().map(|_| desired).map_err(Clone::clone)
}

fn orphan(cx: &Context, tcp: &TalosControlPlane) -> Option<Orphan> {
    let conditions = &tcp.status.conditions;
    let id = marks::read_orphan(conditions.get(marks::MEMBERS_ACCOUNTED_FOR)?.message.as_deref()?)?;
    Some(Orphan { id, down_for: age(cx, false_since(conditions, marks::MEMBERS_ACCOUNTED_FOR)?) })
}

fn domains(cx: &mut Context, cluster: &Cluster) -> Result<Vec<String>> {
    const POINTER: &str = "/status/failureDomains";
    let found =
        cx.get_dynamic(Cluster::API_VERSION, Cluster::KIND, Get::named(cluster.name()).fields(&[POINTER]))?;
    let domains = found.map(|cluster| cluster.field::<Vec<FailureDomain>>(POINTER)).transpose()?.flatten();
    let suitable = domains.into_iter().flatten().filter(|domain| domain.control_plane);
    let mut names: Vec<_> = suitable.map(|domain| domain.name).collect();
    names.sort();
    Ok(names)
}

fn describe(
    cx: &mut Context,
    tcp: &TalosControlPlane,
    scope: &Scope,
    machine: &Machine,
) -> Result<plane::Machine> {
    let Machine { metadata, spec, status } = machine;
    let wanted = &tcp.spec.control_plane_config;
    let config = config_name(machine).map(|name| cx.get::<TalosConfig>(name)).transpose()?.flatten();
    let config = config.as_ref().map(|config| &config.spec);
    let infrastructure = infrastructure(cx, tcp, machine)?;

    let drift =
        if Version::parse(&spec.version).is_none_or(|it| Some(it) != Version::parse(&tcp.spec.version)) {
            Some("version")
        } else if !matches_template_cloned_from(
            &tcp.spec.infrastructure_template,
            infrastructure.as_ref().map(Object::meta),
        ) {
            Some("infrastructureTemplate")
        } else {
            (!matches_control_plane_config(wanted, config)).then_some("controlPlaneConfig")
        };

    // Init mode is for infrastructure that reports no addresses.
    let node = scope.node_of(machine).filter(|_| wanted.init().is_some() || status.addresses.is_empty());
    let addresses: Vec<_> =
        status.addresses.iter().chain(node.iter().flat_map(|it| &it.status.addresses)).collect();
    let names =
        addresses.iter().filter(|it| matches!(it.type_, AddressType::Hostname | AddressType::InternalDNS));
    let names = names.map(|it| &it.address).chain(status.node_ref.iter().map(|node| &node.name));

    let is_false = |type_| status.conditions.get(type_).is_some_and(|it| it.status == false.into());
    Ok(plane::Machine {
        name: metadata.name.clone(),
        domain: spec.failure_domain.clone().filter(|domain| !domain.is_empty()),
        addresses: ip_addresses(&addresses),
        hostnames: names.chain([&metadata.name]).cloned().collect(),
        has_node: status.node_ref.is_some(),
        drift,
        is_init: config.is_some_and(|config| config.generate_type == "init" || Some(config) == wanted.init()),
        has_delete_annotation: metadata.annotations.contains_key(marks::DELETE_FIRST),
        is_marked: is_false("HealthCheckSucceeded") && is_false("OwnerRemediated"),
        is_hooked: metadata.annotations.contains_key(marks::HOOK),
        leaving_member: metadata.annotations.get(marks::HOOK).and_then(|id| u64::from_str_radix(id, 16).ok()),
        deletion: (metadata.deletion_timestamp)
            .map(|time| Deletion { age: age(cx, time), is_drained: is_drained(machine) }),
        down_for: false_since(&status.conditions, marks::MEMBER_HEALTHY).map(|time| age(cx, time)),
    })
}

fn infrastructure(
    cx: &mut Context,
    tcp: &TalosControlPlane,
    machine: &Machine,
) -> Result<Option<DynamicObject>> {
    const FIELDS: &[&str] = &["/metadata/annotations"];
    let Some(reference) = &machine.spec.infrastructure_ref else { return Ok(None) };
    let template = &tcp.spec.infrastructure_template;
    match reference.get(cx, Some(FIELDS)) {
        Ok(found) => Ok(found),
        Err(Halt::Failed(error)) => Err(error),
        // Its CRD declares no contract. The version that it was cloned at is the next best.
        Err(Halt::Invalid { .. }) if reference.api_group == group_of(&template.api_version) => {
            cx.get_dynamic(&template.api_version, &reference.kind, Get::named(&reference.name).fields(FIELDS))
        }
        Err(_) => Ok(None),
    }
}

/// Other hooks go first, since they may need a kubelet that works.
fn is_drained(machine: &Machine) -> bool {
    let stage = machine.status.conditions.get("Deleting").and_then(|condition| condition.reason.as_deref());
    let is_other_hook = |key: &String| key.starts_with(marks::ANY_HOOK) && key != marks::HOOK;
    (stage == Some("WaitingForPreTerminateHook") || machine.status.node_ref.is_none())
        && !machine.metadata.annotations.keys().any(is_other_hook)
}

fn age(cx: &Context, since: Timestamp) -> Duration {
    cx.now().duration_since(since).try_into().unwrap_or_default()
}
