//! Which objects a list selects.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::fields::parse_pointer;
use super::{Object, Probe, parsed_weight};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub labels: LabelSelector,
    pub fields: FieldSelector,
}

impl Selector {
    /// Fields that a metadata-only object lacks count as matching.
    pub fn may_match(&self, object: &Object) -> bool {
        self.may_match_probe(&Probe::new(object))
    }

    pub(super) fn may_match_probe(&self, probe: &Probe) -> bool {
        self.labels.matches(probe.object) && self.fields.may_match(probe)
    }

    /// Roughly its size in memory.
    pub fn weight(&self) -> usize {
        let LabelSelector { match_labels, match_expressions } = &self.labels;
        let texts = match_labels.iter().flat_map(|(key, value)| [key, value]).chain(self.fields.0.keys());
        let texts = texts.chain(match_expressions.iter().flat_map(|it| it.values.iter().chain([&it.key])));
        let values = self.fields.0.values().map(|value| parsed_weight(value.to_string().as_bytes()));
        texts.map(|text| 96 + text.len()).chain(values).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn of(label: &str, value: &str) -> Self {
        Self { match_labels: [(label.to_owned(), value.to_owned())].into(), ..Self::default() }
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.match_labels.iter().all(|(key, value)| object.label(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let label = object.label(&requirement.key);
                let is_listed =
                    label.is_some_and(|label| requirement.values.iter().any(|value| value == label));
                match requirement.operator {
                    Operator::In => is_listed,
                    Operator::NotIn => !is_listed,
                    Operator::Exists => label.is_some(),
                    Operator::DoesNotExist => label.is_none(),
                }
            })
    }

    /// A selector for the API server that takes in at least what this one does. Text that would be
    /// syntax there is left out, and so are expressions.
    pub fn narrowing(&self) -> String {
        let is_plain =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
        let plain = self.match_labels.iter().filter(|(key, value)| is_plain(key) && is_plain(value));
        plain.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }
}

/// JSON Pointers and the values that they must equal. An absent field equals null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub struct FieldSelector(BTreeMap<String, Value>);

impl TryFrom<BTreeMap<String, Value>> for FieldSelector {
    type Error = String;

    fn try_from(terms: BTreeMap<String, Value>) -> Result<Self, String> {
        terms.keys().try_for_each(|pointer| parse_pointer(pointer).map(drop))?;
        Ok(Self(terms))
    }
}

impl FieldSelector {
    /// The text that a field must equal, if it is one that the selector names.
    pub fn text_at(&self, pointer: &str) -> Option<&str> {
        self.0.get(pointer)?.as_str()
    }

    pub fn only_metadata(&self) -> bool {
        self.0.keys().all(|pointer| is_in_metadata(pointer))
    }

    fn may_match(&self, probe: &Probe) -> bool {
        self.0.iter().all(|(pointer, expected)| {
            (probe.object.partial && !is_in_metadata(pointer))
                || probe.value().and_then(|value| value.pointer(pointer)).unwrap_or(&Value::Null) == expected
        })
    }
}

fn is_in_metadata(pointer: &str) -> bool {
    pointer.starts_with("/metadata/")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn selects(labels: Value, fields: Value) -> bool {
        let object =
            Object::example("w", "u", 1, json!({"metadata": {"labels": {"a": "1"}}, "spec": {"size": 3}}));
        Selector { labels: from_value(labels).unwrap(), fields: from_value(fields).unwrap() }
            .may_match(&object)
    }

    #[test]
    fn labels_select_as_in_kubernetes() {
        for (key, operator, values, expected) in [
            ("a", "In", json!(["1", "2"]), true),
            ("b", "In", json!(["1"]), false),
            ("a", "NotIn", json!(["1"]), false),
            ("b", "NotIn", json!(["1"]), true),
            ("a", "Exists", json!([]), true),
            ("a", "DoesNotExist", json!([]), false),
        ] {
            let labels = json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
            assert_eq!(selects(labels, json!({})), expected, "{key} {operator}");
        }
        assert!(selects(json!({"matchLabels": {"a": "1"}}), json!({})));
        assert!(!selects(json!({"matchLabels": {"a": "1", "b": ""}}), json!({})));
    }

    #[test]
    fn fields_select_by_equality() {
        assert!(selects(json!({}), json!({"/spec/size": 3, "/spec/absent": null})));
        assert!(!selects(json!({}), json!({"/spec/size": "3"})));
    }

    #[test]
    fn label_text_never_becomes_selector_syntax() {
        let labels: LabelSelector = from_value(json!({"matchLabels": {"a": "1", "b": "2,c!=3"}})).unwrap();
        assert_eq!(labels.narrowing(), "a=1");
    }
}
