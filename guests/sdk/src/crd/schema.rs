//! Structural schemas: the part of JSON Schema that the API server accepts.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

type Node = Map<String, Value>;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// The keywords that pass through, besides `x-kubernetes-*`.
const KEYWORDS: &str = "additionalProperties default description enum format items maxItems maxLength \
    maxProperties maximum minItems minLength minProperties minimum multipleOf oneOf pattern properties \
    required type";

pub(crate) fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    convert(settings.into_generator().into_root_schema_for::<T>().to_value()).into()
}

fn convert(schema: Value) -> Node {
    let mut node = match schema {
        Value::Object(node) => node,
        _ => Node::new(),
    };
    if let Some(value) = node.remove("const") {
        node.insert("enum".into(), json!([value]));
    }
    drop_null(&mut node);
    convert_children(&mut node);
    for keyword in ["allOf", "anyOf", "oneOf"] {
        if let Some(Value::Array(branches)) = node.remove(keyword) {
            let branches = branches.into_iter().filter(|branch| branch["type"] != "null");
            fold_branches(&mut node, keyword, branches.map(convert).collect());
        }
    }

    let is_known = |keyword: &str| KEYWORDS.split(' ').any(|known| known == keyword);
    node.retain(|keyword, value| match keyword.as_str() {
        // A stored zero changes nothing for us, but other controllers compare specs.
        "default" => !is_zero(value),
        "format" => !value.as_str().is_some_and(is_rust_only_format),
        keyword => is_known(keyword) || keyword.starts_with("x-kubernetes-"),
    });
    // Any JSON value, or a recursive type.
    if !node.contains_key("type") && !node.contains_key("x-kubernetes-int-or-string") {
        node.insert(PRESERVE.into(), true.into());
    }
    node
}

/// In Kubernetes an optional field is absent, not null.
fn drop_null(node: &mut Node) {
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = node.get_mut("type") {
        types.retain(|type_| type_ != "null");
        match types.pop().filter(|_| types.is_empty()) {
            Some(only) => node.insert("type".into(), only),
            None => node.remove("type"),
        };
    }
}

fn convert_children(node: &mut Node) {
    if let Some(Value::Object(properties)) = node.get_mut("properties") {
        properties.values_mut().for_each(|property| *property = convert(property.take()).into());
    }
    if node.get("type").is_some_and(|type_| type_ == "array") {
        let items = convert(node.remove("items").unwrap_or_default());
        node.insert("items".into(), items.into());
    }
    // The server refuses `additionalProperties` beside `properties`.
    match node.remove("additionalProperties") {
        None | Some(Value::Bool(false)) => None,
        Some(values) if values.is_object() && !node.contains_key("properties") => {
            node.insert("additionalProperties".into(), convert(values).into())
        }
        Some(_) => node.insert(PRESERVE.into(), true.into()),
    };
}

/// A structural schema declares every type and field outside of its alternatives.
fn fold_branches(node: &mut Node, keyword: &str, branches: Vec<Node>) {
    let mut types: Vec<_> =
        branches.iter().map(|branch| branch.get("type").and_then(Value::as_str)).collect();
    types.sort_unstable();
    types.dedup();
    match types[..] {
        [Some("integer"), Some("string")] => {
            node.insert("x-kubernetes-int-or-string".into(), true.into());
        }
        [_] if branches.len() == 1 || keyword == "allOf" => {
            branches.into_iter().for_each(|branch| absorb(node, branch));
        }
        [_] => {
            if let Some(choices) = exclusive_members(&branches).filter(|_| keyword == "oneOf") {
                node.insert("oneOf".into(), choices);
            }
            absorb(node, branches.into_iter().reduce(either).unwrap_or_default());
        }
        _ => {}
    }
}

/// For an enum whose variants each have a member of their own: exactly one must be set.
fn exclusive_members(branches: &[Node]) -> Option<Value> {
    let mut choices = Vec::new();
    for branch in branches {
        let required = branch.get("required")?.as_array().filter(|members| members.len() == 1)?;
        let choice = json!({"required": required});
        if choices.contains(&choice) {
            return None;
        }
        choices.push(choice);
    }
    Some(choices.into())
}

/// Adds the demands of `other` to `node`.
fn absorb(node: &mut Node, other: Node) {
    for (keyword, value) in other {
        match (node.get_mut(&keyword), value) {
            (None, value) => drop(node.insert(keyword, value)),
            (Some(Value::Object(ours)), Value::Object(theirs)) if keyword == "properties" => {
                ours.extend(theirs)
            }
            (Some(Value::Array(ours)), Value::Array(theirs)) if keyword != "enum" => ours.extend(theirs),
            _ => {}
        }
    }
}

/// A schema that admits whatever `left` or `right` admits.
fn either(mut left: Node, mut right: Node) -> Node {
    if left.get("type") != right.get("type") {
        return convert(true.into());
    }
    let mut properties = Node::new();
    for side in [&mut left, &mut right] {
        let Some(Value::Object(side)) = side.remove("properties") else { continue };
        for (name, property) in side {
            let merged = match (properties.remove(&name), property) {
                (Some(Value::Object(first)), Value::Object(second)) => either(first, second).into(),
                (_, only) => only,
            };
            properties.insert(name, merged);
        }
    }
    left.retain(|keyword, ours| match (keyword.as_str(), ours, right.remove(keyword)) {
        ("enum", Value::Array(ours), Some(Value::Array(theirs))) => {
            ours.extend(theirs);
            true
        }
        ("required", Value::Array(ours), Some(Value::Array(theirs))) => {
            ours.retain(|member| theirs.contains(member));
            !ours.is_empty()
        }
        ("items" | "additionalProperties", Value::Object(ours), Some(Value::Object(theirs))) => {
            *ours = either(std::mem::take(ours), theirs);
            true
        }
        (_, ours, theirs) => Some(&*ours) == theirs.as_ref(),
    });
    if !properties.is_empty() {
        left.insert("properties".into(), properties.into());
    }
    left
}

fn is_rust_only_format(format: &str) -> bool {
    format.starts_with("uint") || matches!(format, "int" | "int8" | "int16" | "int128")
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.values().all(is_zero),
    }
}

/// Removes the fields that `schema` lacks, as the API server does, and returns their paths.
pub(crate) fn prune(value: &mut Value, schema: &Value) -> Vec<String> {
    let mut unknown = Vec::new();
    match value {
        _ if schema[PRESERVE] == true => {}
        Value::Array(items) => {
            unknown.extend(items.iter_mut().flat_map(|item| prune(item, &schema["items"])))
        }
        Value::Object(members) => members.retain(|name, member| {
            let known = schema["properties"].get(name).or(schema.get("additionalProperties"));
            match known {
                Some(schema) => {
                    unknown.extend(prune(member, schema).iter().map(|path| format!("{name}.{path}")))
                }
                None => unknown.push(name.clone()),
            }
            known.is_some()
        }),
        _ => {}
    }
    unknown
}
