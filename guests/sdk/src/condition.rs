//! Status conditions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Schemas cap a message's length, and one overlong message would fail the whole status patch.
const MAX_MESSAGE_BYTES: usize = 4096;

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It does not hold.
    False,
    /// It cannot be told.
    #[serde(other)]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// The aspect, in CamelCase.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// The cause, in CamelCase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How bad it is, in APIs older than the standard condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    /// The generation of the spec that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    /// A condition with only a type and a status. A `bool` will do for the status.
    pub fn new(type_: impl Into<String>, status: impl Into<ConditionStatus>) -> Self {
        Self {
            type_: type_.into(),
            status: status.into(),
            reason: None,
            message: None,
            severity: None,
            observed_generation: None,
            last_transition_time: None,
        }
    }

    /// Sets the reason.
    #[must_use]
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Sets the message, cut to 4096 bytes.
    #[must_use]
    pub fn message(self, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { message: Some(message), ..self }
    }

    /// Sets the severity.
    #[must_use]
    pub fn severity(self, severity: impl Into<String>) -> Self {
        Self { severity: Some(severity.into()), ..self }
    }

    /// Sets the generation, from `metadata.generation`.
    #[must_use]
    pub fn observed_generation(self, generation: Option<i64>) -> Self {
        Self { observed_generation: generation, ..self }
    }
}

/// The object's conditions, one of each type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// The condition of this type.
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition of this type is present and `True`.
    pub fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Replaces the condition of the same type in place, or adds it at the end.
    ///
    /// `lastTransitionTime` moves only with the status, so setting the same again writes nothing.
    pub fn set(&mut self, mut condition: Condition, now: Timestamp) {
        let unchanged = self.get(&condition.type_).filter(|old| old.status == condition.status);
        let whole_seconds = Timestamp::from_second(now.as_second()).unwrap_or(now);
        condition.last_transition_time =
            unchanged.and_then(|old| old.last_transition_time).or(Some(whole_seconds));
        match self.0.iter_mut().find(|old| old.type_ == condition.type_) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Removes the condition of this type, if there is one.
    pub fn remove(&mut self, type_: &str) {
        self.0.retain(|condition| condition.type_ != type_);
    }

    /// Moves the condition of this type to the front.
    pub fn put_first(&mut self, type_: &str) {
        if let Some(index) = self.0.iter().position(|condition| condition.type_ == type_) {
            self.0[..=index].rotate_right(1);
        }
    }

    /// The conditions, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let time = |conditions: &Conditions| conditions.get("Ready").unwrap().last_transition_time;
        let mut conditions = Conditions::default();

        conditions.set(Condition::new("Ready", false).reason("A"), Timestamp::new(1, 500).unwrap());
        conditions.set(Condition::new("Ready", false).reason("B"), at(2));
        assert_eq!(time(&conditions), Some(at(1)));
        assert_eq!(conditions.get("Ready").unwrap().reason.as_deref(), Some("B"));

        conditions.set(Condition::new("Ready", true), at(3));
        assert_eq!(time(&conditions), Some(at(3)));
        assert_eq!(conditions.iter().count(), 1);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let condition = Condition::new("Ready", false).message("€".repeat(5000));
        assert_eq!(condition.message, Some("€".repeat(MAX_MESSAGE_BYTES / 3)));
    }
}
