//! Lays out maps and lists, in block style.

use super::{Map, Yaml, scalar};
use crate::encoding::base64;

/// Parsers look at most 1024 characters ahead for the colon after a key.
const LONGEST_SIMPLE_KEY: usize = 1000;

pub(super) fn document(map: &Map) -> String {
    let mut out = String::new();
    if map.is_empty() {
        out.push_str("{}\n");
    }
    entries(&mut out, map, 0);
    out
}

/// Pads the line to `column`, unless a dash has already taken it there.
fn indent(out: &mut String, column: usize) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', column));
    }
}

fn entries(out: &mut String, map: &Map, column: usize) {
    for (key, value) in &map.0 {
        indent(out, column);
        let key = scalar::key(key);
        if key.len() > LONGEST_SIMPLE_KEY {
            out.extend(["? ", &key, "\n"]);
            indent(out, column);
        } else {
            out.push_str(&key);
        }
        out.push(':');
        let nested = match value {
            Yaml::List(items) => !items.is_empty(),
            Yaml::Map(map) => !map.is_empty(),
            _ => false,
        };
        out.push(if nested { '\n' } else { ' ' });
        node(out, value, column + 2);
    }
}

fn node(out: &mut String, value: &Yaml, column: usize) {
    match value {
        Yaml::Null => out.push_str("null\n"),
        Yaml::Bool(value) => out.push_str(&format!("{value}\n")),
        Yaml::Integer(value) => out.push_str(&format!("{value}\n")),
        Yaml::Text(text) => scalar::write(out, text, column),
        Yaml::Bare(bare) => out.extend([bare.as_str(), "\n"]),
        Yaml::Binary(bytes) => out.extend(["!!binary \"", &base64(bytes), "\"\n"]),
        Yaml::Map(map) if map.is_empty() => out.push_str("{}\n"),
        Yaml::Map(map) => entries(out, map, column),
        Yaml::List(items) if items.is_empty() => out.push_str("[]\n"),
        Yaml::List(items) => {
            for item in items {
                indent(out, column);
                out.push_str("- ");
                node(out, item, column + 2);
            }
        }
    }
}
