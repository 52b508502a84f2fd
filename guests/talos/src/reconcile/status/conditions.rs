//! Upstream's conditions, and those of the v1beta2 contract.

use capstan_capi::{Contract, READY};
use capstan_sdk::{Condition, ConditionStatus, Conditions, Object};

use super::Reporter;
use super::progress::{CREATION_FAILURES, Progress};
use crate::api::Status;
use crate::plane::{ControlPlane, Survey};
use crate::reconcile::marks::{MEMBERS_ACCOUNTED_FOR, write_orphan};
use crate::reconcile::scope::Scope;

pub const RESIZED: &str = "Resized";
const AVAILABLE: &str = "Available";
const BOOTSTRAPPED: &str = "MachinesBootstrapped";
const CREATED: &str = "MachinesCreated";
const MACHINES_READY: &str = "MachinesReady";
const UP_TO_DATE: &str = "MachinesSpecUpToDate";
const ETCD_HEALTHY: &str = "EtcdClusterHealthyCondition";
const COMPONENTS_HEALTHY: &str = "ControlPlaneComponentsHealthy";

const WAITING_FOR_BOOT: &str = "WaitingForTalosBoot";

/// The worst first.
const SEVERITIES: [&str; 3] = ["Error", "Warning", "Info"];

impl Reporter {
    pub(super) fn conditions(
        &self,
        status: &mut Status,
        scope: &Scope,
        plane: &ControlPlane,
        survey: &Survey,
        progress: &Progress,
    ) {
        let (old, count) = (&status.conditions, plane.machines.len());
        let replicas = plane.desired.as_ref().map_or(count, |desired| desired.replicas);
        let outdated = plane.machines_needing_rollout().count();
        let is_whole = plane.desired.is_ok() && count == replicas && outdated == 0 && status.bootstrapped;
        let machines_ready = self.machines_ready(scope);
        let cause = progress.halt.as_ref().map(ToString::to_string).unwrap_or_default();

        let available = match &scope.nodes {
            // Under the old contract it never reverts.
            Err(_) if self.contract == Contract::V1Beta1 && status.initialized => good(AVAILABLE),
            Err(error) if status.initialized => bad(AVAILABLE, "NotAvailable", "Warning", error.to_string()),
            Err(error) => bad(AVAILABLE, WAITING_FOR_BOOT, "Info", error.to_string()),
            Ok(_) => good(AVAILABLE),
        };
        let bootstrapped = match status.bootstrapped {
            true => good(BOOTSTRAPPED),
            false => bad(
                BOOTSTRAPPED,
                if count == 0 { "WaitingForMachines" } else { WAITING_FOR_BOOT },
                "Info",
                cause,
            ),
        };
        let created = match progress.halt.as_ref().filter(|halt| CREATION_FAILURES.contains(&halt.reason())) {
            Some(halt) => Some(halt.condition(CREATED)),
            None => (is_whole || old.is_true(CREATED)).then(|| good(CREATED)),
        };
        let scaling = format!("to {replicas} replicas, from {count}");
        let resized = match count {
            _ if is_whole => machines_ready.as_ref().map(|_| good(RESIZED)),
            1.. if count < replicas => {
                Some(bad(RESIZED, "ScalingUp", "Warning", format!("scaling up {scaling}")))
            }
            _ if count > replicas => {
                Some(bad(RESIZED, "ScalingDown", "Warning", format!("scaling down {scaling}")))
            }
            _ => old.get(RESIZED).cloned(),
        };
        let up_to_date = match outdated {
            // An invalid spec stops a rollout, but does not finish it.
            0 if plane.desired.is_err() => old.get(UP_TO_DATE).cloned(),
            0 => old.get(UP_TO_DATE).map(|_| good(UP_TO_DATE)),
            _ => Some(bad(
                UP_TO_DATE,
                "RollingUpdateInProgress",
                "Warning",
                format!("{outdated} of {count} Machines are outdated"),
            )),
        };
        let orphan = survey.orphan(plane).filter(|_| !plane.is_releasing);
        let accounted_for =
            orphan.map(|it| bad(MEMBERS_ACCOUNTED_FOR, "MemberWithoutMachine", "Warning", write_orphan(it)));

        let conditions = &mut status.conditions;
        // Its age is one member's timer, so it starts anew for another.
        if orphan.map(|it| it.id) != plane.orphan.map(|timed| timed.id) {
            conditions.remove(MEMBERS_ACCOUNTED_FOR);
        }
        for (type_, condition) in [
            (AVAILABLE, Some(available)),
            (BOOTSTRAPPED, Some(bootstrapped)),
            (CREATED, created),
            (RESIZED, resized),
            (MACHINES_READY, machines_ready),
            (UP_TO_DATE, up_to_date),
            (ETCD_HEALTHY, Some(etcd_health(plane, survey))),
            (COMPONENTS_HEALTHY, Some(components_health(plane, survey))),
            (MEMBERS_ACCOUNTED_FOR, accounted_for),
        ] {
            match condition {
                Some(condition) => self.writer.set(conditions, condition),
                None => conditions.remove(type_),
            }
        }
        if self.contract != Contract::V1Beta1 {
            let drifted = plane.machines.iter().any(|machine| machine.drift.is_some());
            for (type_, holds) in
                [("RollingOut", drifted), ("ScalingUp", count < replicas), ("ScalingDown", count > replicas)]
            {
                let reason = [if holds { "" } else { "Not" }, type_].concat();
                self.writer.set(conditions, Condition::new(type_, holds).reason(reason));
            }
        }
        self.summarize(conditions);
    }

    /// Sets `Ready` from the most severe of the conditions that make it up.
    pub(super) fn summarize(&self, conditions: &mut Conditions) {
        let parts =
            [CREATED, RESIZED, MACHINES_READY, AVAILABLE, BOOTSTRAPPED].map(|type_| conditions.get(type_));
        let rank = |part: &&Condition| SEVERITIES.iter().position(|it| Some(*it) == part.severity.as_deref());
        let worst =
            parts.into_iter().flatten().filter(|part| part.status != ConditionStatus::True).min_by_key(rank);
        let mut ready = worst.cloned().unwrap_or_else(|| good(READY));
        ready.type_ = READY.into();
        self.writer.set(conditions, ready);
    }

    fn machines_ready(&self, scope: &Scope) -> Option<Condition> {
        let all = scope.machines.iter().filter_map(|it| Some((it.name(), it.status.conditions.get(READY)?)));
        let (name, worst) =
            all.min_by_key(|(_, it)| (it.status == ConditionStatus::True, it.status != false.into()))?;
        if worst.status == ConditionStatus::True {
            return Some(good(MACHINES_READY));
        }
        let reason = worst.reason.as_deref().unwrap_or("NotReady");
        let reason =
            if self.contract == Contract::V1Beta1 { &format!("{reason} @ Machine/{name}") } else { reason };
        Some(bad(
            MACHINES_READY,
            &reason[..reason.floor_char_boundary(256)],
            "Info",
            format!("Machine {name} is not ready"),
        ))
    }
}

fn etcd_health(plane: &ControlPlane, survey: &Survey) -> Condition {
    let staying = (0..plane.machines.len()).filter(|&index| plane.machines[index].deletion.is_none());
    let strangers = survey.members.iter().flatten().filter(|member| member.machine.is_none());
    let complaints: Vec<_> =
        (survey.members.as_ref().err().filter(|_| !plane.machines.is_empty()).cloned().into_iter())
            .chain(staying.filter_map(|index| survey.complaint(plane, index)))
            .chain(strangers.map(|member| format!("member {} matches no Machine", member.label())))
            .collect();
    match complaints[..] {
        [] => good(ETCD_HEALTHY),
        _ => bad(ETCD_HEALTHY, "EtcdClusterUnhealthy", "Warning", complaints.join("; ")),
    }
}

fn components_health(plane: &ControlPlane, survey: &Survey) -> Condition {
    let staying = plane.machines.iter().zip(&survey.nodes).filter(|(machine, _)| machine.deletion.is_none());
    let mut complaints = staying.filter_map(|(machine, node)| match &node.sick {
        Ok(sick) if sick.is_empty() => None,
        Ok(sick) => Some((
            "ControlPlaneComponentsUnhealthy",
            format!("unhealthy on Machine {}: {}", machine.name, sick.join(", ")),
        )),
        Err(cause) => {
            Some(("ControlPlaneComponentsInspectionFailed", format!("Machine {}: {cause}", machine.name)))
        }
    });
    complaints.next().map_or_else(
        || good(COMPONENTS_HEALTHY),
        |(reason, text)| bad(COMPONENTS_HEALTHY, reason, "Warning", text),
    )
}

fn good(type_: &str) -> Condition {
    Condition::new(type_, true).reason(type_)
}

fn bad(type_: &str, reason: &str, severity: &str, message: String) -> Condition {
    Condition::new(type_, false).reason(reason).severity(severity).message(message)
}
