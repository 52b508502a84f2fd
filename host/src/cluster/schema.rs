//! Which fields a CRD's schema keeps.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// The structure of an OpenAPI schema, without its types and rules.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Schema {
    properties: BTreeMap<String, Schema>,
    items: Option<Box<Schema>>,
    #[serde(rename = "additionalProperties")]
    additional: Option<Additional>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_resource: bool,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Additional {
    Schema(Box<Schema>),
    Flag(serde::de::IgnoredAny),
}

impl Schema {
    /// Drops from a whole object what the API server would drop.
    pub fn prune_object(&self, object: &mut Value) {
        self.prune(object, true, false);
    }

    fn prune(&self, value: &mut Value, is_root: bool, list_preserves: bool) {
        let preserves = self.preserves_unknown || list_preserves;
        match value {
            Value::Array(items) => {
                if let Some(schema) = &self.items {
                    items.iter_mut().for_each(|item| schema.prune(item, false, preserves));
                }
            }
            Value::Object(members) => members.retain(|name, member| {
                if (is_root || self.is_resource)
                    && matches!(name.as_str(), "apiVersion" | "kind" | "metadata")
                {
                    return true;
                }
                match self.member(name) {
                    Some(schema) => schema.prune(member, false, false),
                    None => return preserves || self.additional.is_some(),
                }
                true
            }),
            _ => {}
        }
    }

    fn member(&self, name: &str) -> Option<&Schema> {
        self.properties.get(name).or(self.values())
    }

    /// The schema of a map's values.
    fn values(&self) -> Option<&Schema> {
        match self.additional.as_ref()? {
            Additional::Schema(schema) => Some(schema),
            Additional::Flag(_) => None,
        }
    }

    /// The path of a field that this schema keeps and `next` would drop.
    pub fn field_lost_in(&self, next: &Schema) -> Option<String> {
        if self.preserves_unknown && !next.preserves_unknown {
            return Some(".*".to_owned());
        }
        let lost = |name: &str, old: &Schema, new: Option<&Schema>| match new {
            Some(new) => old.field_lost_in(new).map(|rest| format!("{name}{rest}")),
            None => (!next.preserves_unknown).then(|| name.to_owned()),
        };
        (self.properties.iter().find_map(|(name, old)| lost(&format!(".{name}"), old, next.member(name))))
            .or_else(|| lost("[]", self.items.as_deref()?, next.items.as_deref()))
            .or_else(|| lost(".*", self.values()?, next.values()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn schema(status: Value) -> Schema {
        from_value(json!({"properties": {"metadata": {"type": "object"}, "status": {"properties": status}}}))
            .unwrap()
    }

    #[test]
    fn fields_that_the_schema_lacks_are_pruned_at_every_level() {
        let schema = schema(json!({
            "conditions": {"items": {"properties": {"type": {}}}},
            "zones": {"additionalProperties": {"properties": {"up": {}}}},
            "free": {"x-kubernetes-preserve-unknown-fields": true},
        }));
        let mut object = json!({
            "metadata": {"name": "w"},
            "status": {"new": 1, "conditions": [{"type": "A", "new": 1}], "zones": {"a": {"up": 1, "new": 1}}, "free": {"new": 1}},
        });
        schema.prune_object(&mut object);
        let kept = json!({"conditions": [{"type": "A"}], "zones": {"a": {"up": 1}}, "free": {"new": 1}});
        assert_eq!(object, json!({"metadata": {"name": "w"}, "status": kept}));
    }

    #[test]
    fn a_field_that_a_new_schema_would_drop_is_found() {
        let old = schema(json!({"parts": {"items": {"properties": {"a": {}, "b": {}}}}}));
        let grown = schema(json!({"parts": {"items": {"properties": {"a": {}, "b": {}, "c": {}}}}}));
        assert_eq!(old.field_lost_in(&grown), None);
        assert_eq!(grown.field_lost_in(&old).as_deref(), Some(".status.parts[].c"));
    }
}
