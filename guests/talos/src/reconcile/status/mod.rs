//! What a control plane's status says.

mod conditions;
mod machines;
mod progress;

use capstan_capi::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, ConditionWriter, Contract, Halt};
use capstan_sdk::{Condition, Context, Event, Object};
use serde_json::json;

pub use self::machines::report_on_machines;
pub use self::progress::Progress;
use super::kinds::Machine;
use super::scope::Scope;
use crate::api::{Initialization, Status, TalosControlPlane, Version, VersionCount};
use crate::plane::{Bootstrap, Change, ControlPlane, Presence, Survey, has_started};

/// Our own condition: what is being done or awaited.
const CONVERGED: &str = "Converged";

pub struct Reporter {
    contract: Contract,
    writer: ConditionWriter,
}

impl Reporter {
    pub fn new(cx: &Context, contract: Contract, tcp: &TalosControlPlane) -> Self {
        Self { contract, writer: ConditionWriter::new(cx, contract, &tcp.metadata) }
    }

    pub fn paused(&self, tcp: &mut TalosControlPlane, is_paused: bool) {
        self.writer.set_paused(&mut tcp.status.conditions, is_paused);
    }

    pub fn halted(&self, cx: &mut Context, tcp: &mut TalosControlPlane, halt: &Halt) {
        self.writer.set(&mut tcp.status.conditions, halt.condition(CONVERGED));
        if !matches!(halt, Halt::Waiting { .. }) {
            cx.event(tcp, Event::warning(halt.reason(), halt.to_string()));
        }
    }

    pub fn deleting(&self, tcp: &mut TalosControlPlane, machines: usize) {
        let expected = expected_replicas(tcp, machines);
        let status = &mut tcp.status;
        status.observed_generation = tcp.metadata.generation;
        (status.replicas, status.unavailable_replicas) = (Some(number(machines)), Some(expected));
        (status.ready, status.ready_replicas, status.available_replicas) = (false, Some(0), Some(0));
        let halt = Halt::waiting("Deleting", format!("{machines} Machines are left"));
        for type_ in [conditions::RESIZED, CONVERGED] {
            self.writer.set(&mut status.conditions, halt.condition(type_));
        }
        self.summarize(&mut status.conditions);
    }

    pub fn all(
        &self,
        cx: &mut Context,
        tcp: &mut TalosControlPlane,
        scope: &Scope,
        plane: &ControlPlane,
        survey: &Survey,
        progress: &Progress,
    ) {
        let expected = expected_replicas(tcp, scope.machines.len());
        let status = &mut tcp.status;
        status.observed_generation = tcp.metadata.generation;
        status.bootstrapped =
            has_started(plane, survey) || progress.changes.contains(&Change::Record(Bootstrap::Done));
        self.count(status, expected, scope, plane, survey);
        self.conditions(status, scope, plane, survey, progress);

        match &progress.halt {
            Some(halt) => self.halted(cx, tcp, halt),
            None if plane.is_releasing => tcp.status.conditions.remove(CONVERGED),
            None => {
                self.writer.set(&mut tcp.status.conditions, Condition::new(CONVERGED, true).reason(CONVERGED))
            }
        }
        // The status is patched last, which a write that fails again would prevent.
        if progress.has_failed && cx.failed_write().is_some() {
            cx.patch_status(&*tcp, json!(tcp.status)).optional();
        }
    }

    fn count(
        &self,
        status: &mut Status,
        expected: i32,
        scope: &Scope,
        plane: &ControlPlane,
        survey: &Survey,
    ) {
        let is_ready = |machine: &Machine| {
            scope.node_of(machine).is_some_and(|it| it.status.conditions.is_true("Ready"))
        };
        let ready = || scope.machines.iter().zip(&survey.nodes).filter(|(machine, _)| is_ready(machine));
        let available =
            ready().filter(|(it, node)| node.presence == Presence::Healthy && !it.metadata.is_deleting());
        let up_to_date = number(plane.machines.iter().filter(|machine| machine.drift.is_none()).count());

        status.selector =
            Some(format!("{CLUSTER_NAME_LABEL}={},{CONTROL_PLANE_LABEL}=", scope.cluster.name()));
        status.replicas = Some(number(scope.machines.len()));
        status.ready_replicas = Some(number(ready().count()));
        status.unavailable_replicas = Some(expected - number(ready().count()));
        status.ready = ready().next().is_some();
        status.initialized |= scope.nodes.is_ok();

        let mut versions: Vec<_> =
            scope.machines.iter().filter_map(|it| Version::parse(&it.spec.version)).collect();
        versions.sort();
        status.version = versions.first().map(Version::to_string).or(status.version.take());
        if self.contract == Contract::V1Beta1 {
            return;
        }
        let counted =
            |same: &[Version]| VersionCount { version: same[0].to_string(), replicas: number(same.len()) };
        status.versions = Some(versions.chunk_by(PartialEq::eq).map(counted).collect());
        status.available_replicas = Some(number(available.count()));
        (status.up_to_date_replicas, status.updated_replicas) = (Some(up_to_date), Some(up_to_date));
        status.initialization =
            status.initialized.then_some(Initialization { control_plane_initialized: true });
    }
}

/// A Machine that is yet to be made counts as unavailable: under the old contract, the core takes the
/// available ones to be the desired less the unavailable.
fn expected_replicas(tcp: &TalosControlPlane, machines: usize) -> i32 {
    tcp.spec.replicas.unwrap_or(1).max(number(machines))
}

fn number(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}
