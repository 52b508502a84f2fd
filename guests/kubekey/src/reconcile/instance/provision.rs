//! The five phases that make a host a node. Each is one job.

use capstan_capi::{Halt, READY, SecretKey};
use capstan_sdk::{Context, Event, Next, Object, Result};
use capstan_user_data::actions::Actions;

use super::node;
use super::scope::Scope;
use crate::api::{BOOTSTRAPPED, KKInstance, Progress, annotation, state};
use crate::reconcile::annotate;
use crate::reconcile::report::{Aspect, Reporter};
use crate::remote::{Session, Survey};
use crate::render::{self, Job};
use crate::stop::{Stop, Work};
use crate::version::with_v;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Prepare,
    Packages,
    Binaries,
    Runtime,
    BootData,
}

impl Phase {
    fn all(scope: &Scope) -> impl Iterator<Item = Self> {
        let all = [Self::Prepare, Self::Packages, Self::Binaries, Self::Runtime, Self::BootData];
        all.into_iter().filter(|phase| *phase != Self::Runtime || !scope.is_k3s())
    }

    fn job(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Packages => "packages",
            Self::Binaries => "binaries",
            Self::Runtime => "runtime",
            Self::BootData => "cloud-config",
        }
    }

    fn aspect(self) -> Aspect {
        match self {
            Self::Prepare => Aspect::new(BOOTSTRAPPED, "InitOSFailed", "Warning"),
            Self::Packages => Aspect::new("InstanceRepositoryReady", "InstanceRepositoryFailed", "Warning"),
            Self::Binaries => Aspect::new("InstanceBinariesReady", "GetBinaryFailed", "Error"),
            Self::Runtime => Aspect::new("InstanceCRIReady", "InstallCRIFailed", "Error"),
            Self::BootData => Aspect::new("InstanceProvisioned", "RunCloudConfigFailed", "Error"),
        }
    }

    fn is_done(self, instance: &KKInstance) -> bool {
        instance.status.conditions.is_true(self.aspect().type_)
    }
}

/// The pass's result, or none once the host is a node.
pub fn reconcile(
    cx: &mut Context,
    report: &Reporter,
    scope: &Scope,
    instance: &mut KKInstance,
) -> Option<Result<Next>> {
    if !is_known_as_provisioned(scope, instance) {
        if let Err(stop) = advance(cx, report, scope, instance) {
            let aspect =
                Phase::all(scope).find(|it| !it.is_done(instance)).unwrap_or(Phase::BootData).aspect();
            let state = if instance.is_untouched() { state::PENDING } else { state::BOOTSTRAPPING };
            instance.status.instance_state = state.into();
            let next = report.stopped(&mut instance.status.conditions, aspect, stop);
            report.summarise(&mut instance.status.conditions, aspect.type_);
            return Some(next);
        }
        note(cx, instance, Progress::Provisioned);
    } else if instance.progress() == Some(Progress::Started) {
        // Upstream finished it. Without the note, a move would make the node look like a stranger's.
        note(cx, instance, Progress::Provisioned);
    }
    for type_ in Phase::all(scope).map(|phase| phase.aspect().type_).chain([READY]) {
        report.met(&mut instance.status.conditions, type_);
    }
    None
}

/// A move drops the status. The core gives a Machine its provider ID only after its host was ready.
fn is_known_as_provisioned(scope: &Scope, instance: &KKInstance) -> bool {
    Phase::BootData.is_done(instance)
        || instance.progress() == Some(Progress::Provisioned)
        || scope.machine.spec.provider_id == scope.provider_id && !instance.is_untouched()
}

/// Whether the host has become a node since this claim started on it, and not by its boot data.
pub fn is_lost_to_stranger(instance: &KKInstance, survey: &Survey) -> bool {
    instance.progress() == Some(Progress::Started)
        && !Phase::BootData.is_done(instance)
        && survey.is_node()
        && !survey.has_started(Phase::BootData.job())
}

fn advance(cx: &mut Context, report: &Reporter, scope: &Scope, instance: &mut KKInstance) -> Work {
    let session = Session::open(cx, instance, &scope.auth)?;
    if session.survey.is_node() && !session.survey.has_started(Phase::BootData.job()) {
        return adopt(cx, scope, instance, &session);
    }
    if instance.progress() != Some(Progress::Started) {
        note(cx, instance, Progress::Started);
        return Err(Stop::Recorded);
    }
    for phase in Phase::all(scope) {
        if !phase.is_done(instance) && is_needed(phase, instance, &session) {
            session.run(cx, phase.job(), |cx| job(cx, phase, scope, instance, &session))?;
        }
        report.met(&mut instance.status.conditions, phase.aspect().type_);
    }
    Ok(())
}

/// Something else has made the host a node: upstream before it saved its status, or a stranger.
fn adopt(cx: &mut Context, scope: &Scope, instance: &KKInstance, session: &Session) -> Work {
    let message = if instance.is_untouched() || is_lost_to_stranger(instance, &session.survey) {
        "the host is a node of some cluster already; reset it, or delete the Machine, which leaves it as it is"
    } else if session.survey.has_booted() || matches!(node::find(cx, scope, instance), Ok(Some(_))) {
        return Ok(());
    } else {
        "another controller started kubeadm on the host, and it has not finished; delete the Machine"
    };
    Err(Stop::Blocked { reason: "HostInUse", message: message.into() })
}

fn is_needed(phase: Phase, instance: &KKInstance, Session { survey, .. }: &Session) -> bool {
    let runtime = if instance.spec.container_manager.is_docker() { "docker" } else { "containerd" };
    match phase {
        Phase::Packages => instance.spec.repository.as_ref().is_some_and(|it| !it.iso.is_empty()),
        Phase::Runtime => survey.has_started(phase.job()) || !survey.has(runtime),
        _ => true,
    }
}

fn job(cx: &mut Context, phase: Phase, scope: &Scope, instance: &KKInstance, session: &Session) -> Work<Job> {
    let (spec, cluster_spec, catalog) = (&instance.spec, &scope.kk_cluster.spec, scope.catalog());
    let version = with_v(&scope.machine.spec.version);
    match phase {
        Phase::Prepare => Ok(render::host::prepare(&spec.host, scope.cluster.name(), &cluster_spec.nodes)),
        Phase::Packages => {
            let (os, os_version) = &session.survey.os;
            render::host::packages(&spec.repository.clone().unwrap_or_default(), catalog, os, os_version)
        }
        Phase::Binaries if scope.is_k3s() => render::binaries::k3s(catalog, &version),
        Phase::Binaries => render::binaries::kubernetes(&spec.host, catalog, &version),
        Phase::Runtime => {
            render::runtime::install(&spec.container_manager.with_defaults(), &cluster_spec.registry, catalog)
        }
        Phase::BootData => {
            let actions = boot_data(cx, scope).inspect_err(|halt| {
                cx.event(instance, Event::warning("FailedGetBootstrapData", halt.to_string()));
            })?;
            if !actions.ignored.is_empty() {
                let message =
                    format!("only write_files and runcmd are carried out, not {:?}", actions.ignored);
                cx.event(instance, Event::warning("CloudConfigKeysIgnored", message));
            }
            Ok(render::cloud_config::job(&actions.list))
        }
    }
}

fn boot_data(cx: &mut Context, scope: &Scope) -> Result<Actions, Halt> {
    let absent = || Halt::waiting("WaitingForBootstrapData", "the Machine has no boot data");
    let name = scope.machine.data_secret_name().ok_or_else(absent)?;
    let data = SecretKey { name: name.into(), key: "value".into() }.bytes(cx)?;
    Actions::parse(data.expose()).map_err(|error| {
        Halt::invalid(
            Phase::BootData.aspect().failed,
            format!("the boot data in Secret {name} is unusable: {error}"),
        )
    })
}

fn note(cx: &mut Context, instance: &KKInstance, progress: Progress) {
    annotate(cx, instance.target(), annotation::PROGRESS, progress.as_str());
}
