//! Translates Butane to Ignition, field by field.

use serde_json::{Value, json};

use super::schema::{self, Fields, Shape};
use super::{Error, data_url, merge, mount, push};
use crate::Yaml;

type Object = serde_json::Map<String, Value>;

pub(super) fn translate(document: Yaml) -> Result<Value, Error> {
    let mut config = match document {
        Yaml::Null => Object::new(),
        Yaml::Map(map) => object(map, schema::CONFIG, "")?,
        _ => return Err(Error::invalid("the document", "must be a map")),
    };
    config.remove("variant");
    config.remove("version");
    let mut config = Value::Object(config);

    // The user's own units go on top, so that they can change a generated one.
    let mut generated = json!({});
    let filesystems = config.pointer_mut("/storage/filesystems").and_then(Value::as_array_mut);
    for filesystem in filesystems.into_iter().flatten() {
        let wanted = filesystem.as_object_mut().and_then(|fields| fields.remove("withMountUnit"));
        if wanted == Some(Value::Bool(true)) {
            push(&mut generated["systemd"]["units"], mount::unit(filesystem)?);
        }
    }
    merge::config(&mut generated, config);
    Ok(generated)
}

fn object(
    entries: impl IntoIterator<Item = (String, Yaml)>,
    fields: Fields,
    at: &str,
) -> Result<Object, Error> {
    let mut out = Object::new();
    for (key, node) in entries {
        let place = if at.is_empty() { key.clone() } else { format!("{at}.{key}") };
        let Some((_, shape)) = fields.iter().find(|(name, _)| *name == key) else {
            return Err(Error::Unsupported(place));
        };
        if node != Yaml::Null {
            out.insert(schema::ignition_name(&key), value(node, *shape, &place)?);
        }
    }
    // Partition number 0 means "any", and Ignition's own tools leave it out.
    out.retain(|key, value| !(key == "number" && *value == 0));
    Ok(out)
}

fn value(node: Yaml, shape: Shape, at: &str) -> Result<Value, Error> {
    let must = |problem| Error::invalid(at, problem);
    match (shape, node) {
        (Shape::Bool, node) => boolean(&node).map(Value::from).ok_or_else(|| must("must be true or false")),
        (Shape::Integer, node) => {
            integer(&node).map(Value::from).ok_or_else(|| must("must be a whole number"))
        }
        (Shape::Text, node) => node.as_str().map(Value::from).ok_or_else(|| must("must be text")),
        (Shape::List(shape), Yaml::List(nodes)) => {
            let nodes = nodes.into_iter().enumerate();
            nodes.map(|(index, node)| value(node, *shape, &format!("{at}.{index}"))).collect()
        }
        (Shape::List(_), _) => Err(must("must be a list")),
        (Shape::Object(fields), Yaml::Map(map)) => object(map, fields, at).map(Value::Object),
        (Shape::Resource, Yaml::Map(map)) => resource(map, at).map(Value::Object),
        (Shape::Object(_) | Shape::Resource, _) => Err(must("must be a map")),
    }
}

fn resource(map: crate::yaml::Map, at: &str) -> Result<Object, Error> {
    let source = match map.get("inline") {
        None | Some(Yaml::Null) => None,
        Some(Yaml::Binary(bytes)) => Some(data_url(bytes)),
        Some(node) => {
            let text = node.as_str().ok_or_else(|| Error::invalid(format!("{at}.inline"), "must be text"))?;
            Some(data_url(text.as_bytes()))
        }
    };
    let mut out = object(map.into_iter().filter(|(key, _)| key != "inline"), schema::RESOURCE, at)?;
    if source.is_some_and(|source| out.insert("source".into(), source.into()).is_some()) {
        return Err(Error::invalid(at, "has both inline and source"));
    }
    Ok(out)
}

fn boolean(node: &Yaml) -> Option<bool> {
    let Yaml::Bare(word) = node else { return None };
    match word.as_str().to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

fn integer(node: &Yaml) -> Option<u32> {
    let Yaml::Bare(word) = node else { return None };
    word.as_integer()?.try_into().ok()
}
