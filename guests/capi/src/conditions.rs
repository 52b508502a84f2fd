//! Conditions, in the form that a contract calls for.

use capstan_sdk::{Condition, ConditionStatus, Conditions, Context, ObjectMeta, Timestamp};

use crate::Contract;

/// The summary, which the core mirrors onto the Machine or Cluster.
pub const READY: &str = "Ready";

/// True while the object is left alone.
pub const PAUSED: &str = "Paused";

/// True once a bootstrap config's data is stored.
pub const DATA_SECRET_AVAILABLE: &str = "DataSecretAvailable";

/// Sets one object's conditions. Give it all that either form needs, and it keeps what applies.
#[derive(Clone, Copy, Debug)]
pub struct ConditionWriter {
    contract: Contract,
    generation: Option<i64>,
    now: Timestamp,
}

impl ConditionWriter {
    /// A writer for this pass over this object.
    pub fn new(cx: &Context, contract: Contract, object: &ObjectMeta) -> Self {
        Self { contract, generation: object.generation, now: cx.now() }
    }

    /// Sets a condition for which `True` is the good state. `Ready` is listed first.
    ///
    /// The old form gives no reason or message for `True`, and a severity for `False`. The new
    /// form has no severity, and always a message and the generation.
    pub fn set(&self, conditions: &mut Conditions, mut condition: Condition) {
        match (self.contract, condition.status) {
            (Contract::V1Beta1, ConditionStatus::True) => condition = Condition::new(condition.type_, true),
            (Contract::V1Beta1, ConditionStatus::False) => {
                condition.severity.get_or_insert_with(|| "Info".into());
            }
            _ => condition.severity = None,
        }
        self.store(conditions, condition);
    }

    /// Reports whether the object is paused. In the old form the condition is there only while it
    /// is true, because controllers of that contract never wrote it.
    pub fn set_paused(&self, conditions: &mut Conditions, is_paused: bool) {
        match (is_paused, self.contract) {
            (true, _) => self.store(conditions, Condition::new(PAUSED, true).reason("Paused")),
            (false, Contract::V1Beta1) => conditions.remove(PAUSED),
            (false, _) => self.store(conditions, Condition::new(PAUSED, false).reason("NotPaused")),
        }
    }

    fn store(&self, conditions: &mut Conditions, mut condition: Condition) {
        // Old schemas refuse an empty message, and the standard one requires the member.
        if self.contract == Contract::V1Beta1 {
            condition.message.take_if(|message| message.is_empty());
        } else {
            condition.message.get_or_insert_default();
            condition.observed_generation = self.generation;
        }
        let is_new = conditions.get(&condition.type_).is_none();
        conditions.set(condition, self.now);
        // Only when adding, so that another controller's order is no cause for a write.
        if is_new {
            conditions.put_first(READY);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Halt;

    const TIME: &str = "1970-01-01T00:00:00Z";

    fn written(contract: Contract) -> Value {
        let writer = ConditionWriter { contract, generation: Some(3), now: Timestamp::UNIX_EPOCH };
        let mut conditions = Conditions::default();
        writer.set(&mut conditions, Halt::waiting("Slow", "later").condition("Built"));
        writer.set(&mut conditions, Condition::new(READY, true).reason("Fine"));
        writer.set_paused(&mut conditions, true);
        writer.set_paused(&mut conditions, false);
        json!(conditions)
    }

    #[test]
    fn the_old_form_explains_only_what_is_false() {
        let expected = json!([
            {"type": "Ready", "status": "True", "lastTransitionTime": TIME},
            {"type": "Built", "status": "False", "reason": "Slow", "message": "later", "severity": "Info",
             "lastTransitionTime": TIME},
        ]);
        assert_eq!(written(Contract::V1Beta1), expected);
    }

    #[test]
    fn the_new_form_always_has_a_reason_a_message_and_the_generation() {
        let standard = |type_, status, reason, message| {
            json!({"type": type_, "status": status, "reason": reason, "message": message,
                   "observedGeneration": 3, "lastTransitionTime": TIME})
        };
        let expected = json!([
            standard("Ready", "True", "Fine", ""),
            standard("Built", "False", "Slow", "later"),
            standard("Paused", "False", "NotPaused", ""),
        ]);
        assert_eq!(written(Contract::V1Beta2), expected);
    }
}
