//! The conditions that a control plane keeps on its Machines.

use capstan_capi::{ConditionWriter, Contract};
use capstan_sdk::{Condition, ConditionStatus, Context};
use serde_json::json;

use crate::plane::{ControlPlane, Survey};
use crate::reconcile::marks::MEMBER_HEALTHY;
use crate::reconcile::scope::Scope;

const UP_TO_DATE: &str = "UpToDate";

/// Stage these last: the core writes the same list, so they may well conflict.
pub fn report_on_machines(cx: &mut Context, scope: &Scope, plane: &ControlPlane, survey: &Survey) {
    for (index, (object, machine)) in scope.machines.iter().zip(&plane.machines).enumerate() {
        let mut conditions = object.status.conditions.clone();
        if plane.is_releasing && !machine.is_hooked {
            conditions.remove(UP_TO_DATE);
            conditions.remove(MEMBER_HEALTHY);
        } else {
            let up_to_date = match machine.drift {
                None => Condition::new(UP_TO_DATE, true).reason(UP_TO_DATE),
                Some(field) => Condition::new(UP_TO_DATE, false)
                    .reason("NotUpToDate")
                    .message(format!("{field} has changed")),
            };
            let (status, reason) = match survey.is_down(index) {
                Some(false) => (ConditionStatus::True, "Healthy"),
                Some(true) => (ConditionStatus::False, "NotHealthy"),
                None => (ConditionStatus::Unknown, "InspectionFailed"),
            };
            let complaint = survey.complaint(plane, index).unwrap_or_default();
            let writer = ConditionWriter::new(cx, Contract::V1Beta2, &object.metadata);
            writer.set(&mut conditions, up_to_date);
            writer.set(
                &mut conditions,
                Condition::new(MEMBER_HEALTHY, status).reason(reason).message(complaint),
            );
        }
        if conditions != object.status.conditions {
            cx.patch_status(object, json!({"conditions": conditions})).optional();
        }
    }
}
