//! What the API server does with a structural schema: defaults, and checks that need no CEL or regex.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

/// Its words never quote the value, which might be a Secret's.
pub struct Flaw {
    pub path: Vec<String>,
    pub words: String,
    /// Whether it is a field that the schema lacks, and that has been dropped.
    pub is_unknown: bool,
}

/// Drops nulls and unknown fields, fills in defaults, and says what is wrong.
pub fn conform(schema: &Value, value: &mut Value) -> Vec<Flaw> {
    let mut walk = Walk::default();
    walk.visit(schema, value);
    walk.flaws
}

/// The name that `wrong` is most like.
pub fn nearest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &str| {
        let (wrong, name) = (wrong.to_lowercase(), name.to_lowercase());
        strsim::jaro_winkler(&wrong, &name) + strsim::normalized_damerau_levenshtein(&wrong, &name)
    };
    names.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

#[derive(Default)]
struct Walk {
    path: Vec<String>,
    /// The path as people write it.
    title: String,
    flaws: Vec<Flaw>,
}

impl Walk {
    fn visit(&mut self, schema: &Value, value: &mut Value) {
        if let Some(complaint) = wrong_type(schema, value).or_else(|| out_of_bounds(schema, value)) {
            self.note(&complaint, false);
            return;
        }
        match value {
            Value::Object(members) => self.visit_members(schema, members),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.below(index.to_string(), &format!("[{index}]"), |walk| {
                        walk.visit(&schema["items"], item)
                    });
                }
            }
            _ => {}
        }
    }

    fn visit_members(&mut self, schema: &Value, members: &mut Map<String, Value>) {
        let properties = || schema["properties"].as_object().into_iter().flatten();
        let of = |name: &str| schema["properties"].get(name).or(schema.get("additionalProperties"));
        members.retain(|name, member| !member.is_null() || of(name).is_none_or(|it| it["nullable"] == true));
        for (name, default) in properties().filter_map(|(name, it)| Some((name, it.get("default")?))) {
            members.entry(name).or_insert_with(|| default.clone());
        }

        let is_open = !schema.is_object() || schema["x-kubernetes-preserve-unknown-fields"] == true;
        let is_resource = schema["x-kubernetes-embedded-resource"] == true;
        members.retain(|name, member| {
            if is_resource && matches!(name.as_str(), "apiVersion" | "kind" | "metadata") {
                return true;
            }
            self.below(name.clone(), &format!(".{name}"), |walk| match of(name) {
                Some(schema) => walk.visit(schema, member),
                None if is_open => {}
                None => {
                    let valid = nearest(name, properties().map(|(name, _)| name.as_str()));
                    let hint = valid.map(|valid| format!("; the nearest valid name is {valid}"));
                    walk.note(&format!("is an unknown field{}", hint.unwrap_or_default()), true);
                }
            });
            is_open || of(name).is_some()
        });

        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !members.contains_key(name) {
                self.below(name.to_owned(), &format!(".{name}"), |walk| walk.note("is required", false));
            }
        }
    }

    fn below(&mut self, step: String, title: &str, visit: impl FnOnce(&mut Self)) {
        let length = self.title.len();
        self.path.push(step);
        self.title += title;
        visit(self);
        self.path.pop();
        self.title.truncate(length);
    }

    fn note(&mut self, complaint: &str, is_unknown: bool) {
        let subject = self.title.strip_prefix('.').unwrap_or("it");
        self.flaws.push(Flaw {
            path: self.path.clone(),
            words: format!("{subject} {complaint}"),
            is_unknown,
        });
    }
}

fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let is_whole = value.is_i64() || value.is_u64();
    let (fits, wanted) = match schema["type"].as_str() {
        _ if value.is_null() && schema["nullable"] == true => return None,
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (is_whole || value.is_string(), "an integer or a string")
        }
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (is_whole, "an integer"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("array") => (value.is_array(), "a list"),
        Some("object") => (value.is_object(), "a map"),
        _ => return None,
    };
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) if is_whole => "an integer",
        Value::Number(_) => "a decimal number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    };
    let lacks_quotes = schema["type"] == "string" && (value.is_boolean() || value.is_number());
    let hint = if lacks_quotes { "; put it in quotes" } else { "" };
    (!fits).then(|| format!("must be {wanted}, not {found}{hint}"))
}

fn out_of_bounds(schema: &Value, value: &Value) -> Option<String> {
    if let Some(allowed) =
        schema["enum"].as_array().filter(|allowed| !allowed.contains(value) && !value.is_null())
    {
        return Some(format!(
            "must be one of {}",
            allowed.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
        ));
    }
    let (size, [least, most], unit) = match value {
        Value::String(text) if schema["format"] == "byte" => {
            let is_base64 = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok();
            return (!is_base64).then(|| "must be base64".to_owned());
        }
        Value::String(text) if schema["format"] == "ip" => {
            return text.parse::<std::net::IpAddr>().is_err().then(|| "must be an IP address".to_owned());
        }
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"], " characters long"),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], " items long"),
        Value::Number(number) => (number.as_f64()?, ["minimum", "maximum"], ""),
        _ => return None,
    };
    let breach = |bound: &str, exclusive: &str, sign: f64, [closed, open]: [&str; 2]| {
        let (limit, is_open) = (schema[bound].as_f64()?, schema[exclusive] == true);
        let is_beyond = sign * (size - limit) > 0.0 || (is_open && size == limit);
        is_beyond.then(|| format!("must be {} {limit}{unit}", if is_open { open } else { closed }))
    };
    breach(least, "exclusiveMinimum", -1.0, ["at least", "above"])
        .or_else(|| breach(most, "exclusiveMaximum", 1.0, ["at most", "below"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_reach_into_defaults_lists_and_maps_but_make_no_parent() {
        let part = json!({"properties": {"size": {"default": 3}}});
        let schema = json!({"properties": {
            "made": {"default": {}, "properties": part["properties"]},
            "absent": part,
            "list": {"items": part},
            "map": {"additionalProperties": part},
        }});
        let mut value = json!({"list": [{"size": null}, {"size": 0}], "map": {"a": {}}});
        assert!(conform(&schema, &mut value).is_empty());
        let three = json!({"size": 3});
        assert_eq!(value, json!({"made": three, "list": [three, {"size": 0}], "map": {"a": three}}));
    }

    #[test]
    fn a_bound_admits_its_limit_and_nothing_beyond() {
        let complaint =
            |schema: Value, mut value: Value| conform(&schema, &mut value).pop().map(|flaw| flaw.words);
        assert_eq!(complaint(json!({"minimum": 1, "maximum": 1}), json!(1)), None);
        assert_eq!(complaint(json!({"minimum": 1}), json!(0)).unwrap(), "it must be at least 1");
        let open = json!({"maximum": 1, "exclusiveMaximum": true});
        assert_eq!(complaint(open, json!(1)).unwrap(), "it must be below 1");
        assert_eq!(complaint(json!({"maxLength": 2}), json!("éé")), None);
        assert_eq!(
            complaint(json!({"maxItems": 1}), json!([1, 2])).unwrap(),
            "it must be at most 1 items long"
        );
    }
}
