//! Field-by-field differences, fit to show: a Secret's values are hidden, but not that they changed.

use std::collections::BTreeSet;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Redactor;
use crate::telemetry::shorten;

const MOST_DIFFERENCES: usize = 100;
const LONGEST_VALUE: usize = 200;
const LARGEST_DOCUMENT: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Difference {
    pub write: String,
    pub field: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Whether the bytes differ, but not what they mean.
    #[serde(skip)]
    pub is_cosmetic: bool,
}

/// Compares two objects, or two patches. `is_secret` hides all of them but their metadata.
pub fn differences(
    write: &str,
    [before, after]: [Option<&Value>; 2],
    is_secret: bool,
    redactor: &Redactor,
) -> Vec<Difference> {
    let mut walk = Walk { write, is_secret, redactor, found: Vec::new() };
    walk.compare("", before, after);
    walk.found
}

struct Walk<'a> {
    write: &'a str,
    is_secret: bool,
    redactor: &'a Redactor,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn compare(&mut self, path: &str, before: Option<&Value>, after: Option<&Value>) {
        if before == after || self.found.len() >= MOST_DIFFERENCES {
            return;
        }
        let (count, nothing) = (self.found.len(), Map::new());
        match (before, after) {
            (Some(Value::Object(before)), Some(Value::Object(after))) => {
                self.compare_members(path, before, after)
            }
            (Some(Value::Object(before)), None) => self.compare_members(path, before, &nothing),
            (None, Some(Value::Object(after))) => self.compare_members(path, &nothing, after),
            (Some(Value::Array(before)), Some(Value::Array(after))) => {
                match by_name(before).zip(by_name(after)) {
                    Some((before, after)) => self.compare_members(path, &before, &after),
                    None => (0..before.len().max(after.len())).for_each(|index| {
                        self.compare(&format!("{path}/{index}"), before.get(index), after.get(index))
                    }),
                }
            }
            (Some(Value::String(old)), Some(Value::String(new))) if self.is_secret => {
                if let Some((old, new)) = document(path, old).zip(document(path, new)) {
                    if old == new {
                        return self.note(path, before, after, true);
                    }
                    self.compare(path, Some(&old), Some(&new));
                }
            }
            _ => {}
        }
        // Also where only the order of a list changed.
        if self.found.len() == count {
            self.note(path, before, after, self.is_secret && mean_the_same(path, before, after));
        }
    }

    fn compare_members(&mut self, path: &str, before: &Map<String, Value>, after: &Map<String, Value>) {
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let path = format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"));
            self.compare(&path, before.get(name), after.get(name));
        }
    }

    fn note(&mut self, path: &str, before: Option<&Value>, after: Option<&Value>, is_cosmetic: bool) {
        let is_public = ["/apiVersion", "/kind", "/type"].contains(&path)
            || (path.starts_with("/metadata/") && !path.starts_with("/metadata/annotations"));
        let show = |value: &Value| match value {
            _ if is_public || !self.is_secret => {
                shorten(&self.redactor.scrub(&value.to_string()), LONGEST_VALUE)
            }
            Value::Null => "null".to_owned(),
            _ => "(hidden)".to_owned(),
        };
        self.found.push(Difference {
            write: self.write.to_owned(),
            field: shorten(&self.redactor.scrub(path), LONGEST_VALUE),
            before: before.map(show),
            after: after.map(show),
            is_cosmetic,
        });
    }
}

/// A list whose items name themselves, such as conditions or files, so that one more shifts no other.
fn by_name(items: &[Value]) -> Option<Map<String, Value>> {
    ["path", "type"].into_iter().find_map(|key| {
        let named = items.iter().map(|item| Some((item.get(key)?.as_str()?.to_owned(), item.clone())));
        named.collect::<Option<Map<_, _>>>().filter(|named| named.len() == items.len())
    })
}

/// Boot data in a Secret. Other values are never taken apart: their structure may be the secret.
fn document(path: &str, encoded: &str) -> Option<Value> {
    path.strip_prefix("/data/").filter(|key| !key.contains('/'))?;
    let bytes = STANDARD.decode(encoded).ok()?;
    let mut text = String::new();
    if bytes.starts_with(&[0x1f, 0x8b]) {
        flate2::read::GzDecoder::new(bytes.as_slice())
            .take(LARGEST_DOCUMENT)
            .read_to_string(&mut text)
            .ok()?;
    } else {
        text = String::from_utf8(bytes).ok()?;
    }
    if text.lines().take(2).any(|line| line == "#cloud-config") {
        // To YAML these are comments, but one of them turns templating on.
        let header: Vec<_> = text
            .lines()
            .take(2)
            .filter(|line| line.starts_with("## template") || *line == "#cloud-config")
            .collect();
        let mut members: Map<String, Value> = serde_saphyr::from_str(&text).ok()?;
        members.insert("(header)".to_owned(), header.into());
        return Some(members.into());
    }
    serde_json::from_str(&text).ok().filter(|json: &Value| json.get("ignition").is_some())
}

/// Two writers of one file in a cloud-config differ in its last newline, and in how they lay out YAML.
fn mean_the_same(path: &str, before: Option<&Value>, after: Option<&Value>) -> bool {
    let Some((before, after)) = before.and_then(Value::as_str).zip(after.and_then(Value::as_str)) else {
        return false;
    };
    let parse = |text| serde_saphyr::from_str::<Value>(text).ok();
    path.starts_with("/data/")
        && path.ends_with("/content")
        && (before.trim_end_matches('\n') == after.trim_end_matches('\n')
            || (path.ends_with(".yaml/content")
                && parse(before).is_some_and(|before| Some(before) == parse(after))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn compare(before: Value, after: Value, is_secret: bool) -> Vec<String> {
        let found = differences("w", [Some(&before), Some(&after)], is_secret, &Redactor::default());
        let line = |Difference { field, before, after, is_cosmetic, .. }| {
            let side = |value: Option<String>| value.unwrap_or("-".into());
            format!("{field} {} {}{}", side(before), side(after), if is_cosmetic { " cosmetic" } else { "" })
        };
        found.into_iter().map(line).collect()
    }

    fn secret(text: &str) -> Value {
        json!({"data": {"value": STANDARD.encode(text)}})
    }

    #[test]
    fn only_what_changed_is_shown() {
        let before =
            json!({"a/b": 1, "same": 1, "list": [1, 2], "conditions": [{"type": "B", "status": "x"}]});
        let after = json!({"a/b": 2, "same": 1, "list": [1], "conditions": [{"type": "A"}, {"type": "B", "status": "x"}]});
        assert_eq!(compare(before, after, false), ["/a~1b 1 2", "/conditions/A/type - \"A\"", "/list/1 2 -"]);
    }

    #[test]
    fn a_new_order_or_an_empty_map_is_still_a_difference() {
        let (a, b) = (json!({"path": "a"}), json!({"path": "b"}));
        assert_eq!(compare(json!([a, b]), json!([b, a]), false).len(), 1);
        assert_eq!(compare(json!({}), json!({"a": {}}), false), ["/a - {}"]);
    }

    #[test]
    fn a_secrets_change_is_visible_and_its_values_are_not() {
        assert_eq!(
            compare(secret("token: one"), secret("other: two"), true),
            ["/data/value (hidden) (hidden)"]
        );
        let plain = json!({"stringData": {"k": "one"}, "metadata": {"labels": {"a": "b"}}});
        assert_eq!(
            compare(json!({}), plain, true),
            ["/metadata/labels/a - \"b\"", "/stringData/k - (hidden)"]
        );
    }

    #[test]
    fn boot_data_is_compared_by_structure() {
        let data = |body: &str| secret(&format!("#cloud-config\n{body}"));
        assert_eq!(
            compare(data("runcmd: [a, b]"), data("runcmd: [a, c]"), true),
            ["/data/value/runcmd/1 (hidden) (hidden)"]
        );
        assert_eq!(
            compare(data("runcmd: [a]"), data("runcmd:\n- 'a'"), true),
            ["/data/value (hidden) (hidden) cosmetic"]
        );
        let templated = secret("## template: jinja\n#cloud-config\nruncmd: [a]");
        assert!(compare(templated, data("runcmd: [a]"), true)[0].starts_with("/data/value/(header)"));
        let file = |content| data(&format!("write_files: [{{path: /a.yaml, content: {content:?}}}]"));
        assert!(compare(file("a: [1]"), file("a:\n- 1\n"), true)[0].ends_with("cosmetic"));
        assert!(compare(file("a: [1]"), file("a: [2]"), true)[0].ends_with("(hidden)"));
    }
}
