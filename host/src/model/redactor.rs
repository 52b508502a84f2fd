//! Keeps the Secret values that a pass has handled out of the text that it emits.
//!
//! This catches accidents, such as a panic that prints a password. It cannot stop a plugin that
//! encodes a value on purpose.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Kind, Object, Operation, Write};

/// Shorter values, such as `true` or a port, would blank out ordinary words.
const SHORTEST_VALUE: usize = 6;
/// The lines of a longer value stay recognisable when the text around them is escaped or indented.
const SHORTEST_LINE: usize = 12;
const MOST_LINES: usize = 512;
/// Bytes searched for one pass. This cannot be interrupted, and a guest chooses both factors.
const MOST_WORK: usize = 256 << 20;

#[derive(Default)]
pub struct Redactor(Mutex<Known>);

#[derive(Default)]
struct Known {
    values: HashSet<Arc<str>>,
    /// What is searched for: each value, and its lines.
    pieces: Vec<(Arc<str>, Range<usize>)>,
    work: usize,
}

impl Redactor {
    pub fn learn_object(&self, kind: &Kind, object: &Object) {
        if kind.is_secret()
            && let Some(secret) = object.part(|name| name == "data")
        {
            self.learn_secret(secret.get("data"), None);
        }
    }

    pub fn learn_write(&self, write: &Write) {
        if let Operation::Create(body) | Operation::Apply(body) | Operation::Patch(body) = &write.operation
            && write.target.kind().is_secret()
        {
            self.learn_secret(body.get("data"), body.get("stringData"));
        }
    }

    /// Takes a Secret's `data` and `stringData`, either of which may be absent.
    fn learn_secret(&self, data: Option<&Value>, string_data: Option<&Value>) {
        for encoded in texts(data) {
            self.learn(encoded);
            if let Some(text) = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok())
            {
                self.learn(&text);
            }
        }
        texts(string_data).for_each(|text| self.learn(text));
    }

    pub fn learn(&self, value: &str) {
        let value = value.trim();
        if value.len() < SHORTEST_VALUE {
            return;
        }
        let known = &mut *self.0.lock();
        if known.values.contains(value) {
            return;
        }
        let value = Arc::<str>::from(value);
        let lines =
            value.lines().map(str::trim).filter(|it| (SHORTEST_LINE..value.len()).contains(&it.len()));
        for piece in lines.take(MOST_LINES).chain([&*value]) {
            let start = piece.as_ptr().addr() - value.as_ptr().addr();
            known.pieces.push((value.clone(), start..start + piece.len()));
        }
        known.values.insert(value);
    }

    pub fn scrub(&self, text: &str) -> String {
        let known = &mut *self.0.lock();
        let has_escapes = text.contains('\\');
        let searches = known.pieces.len().saturating_mul(if has_escapes { 3 } else { 1 });
        let work = known.work.saturating_add(searches.saturating_mul(text.len() + 16));
        if work > MOST_WORK {
            return "[withheld: too much to search for Secret values]".to_owned();
        }
        known.work = work;

        // Longest first, so that a value is hidden before any part of it.
        let mut found = BTreeSet::new();
        for (value, range) in known.pieces.iter().filter(|(_, range)| range.len() <= text.len()) {
            let piece = &value[range.clone()];
            let escaped = has_escapes.then(|| escaped_forms(piece)).flatten().into_iter().flatten();
            let forms = escaped.map(Cow::Owned).chain([Cow::Borrowed(piece)]);
            found.extend(forms.filter(|form| text.contains(&**form)).map(|form| (Reverse(form.len()), form)));
        }
        // A mark of one byte, so that no replacement makes the rest of the search longer.
        let hidden = found.iter().fold(text.to_owned(), |text, (_, form)| text.replace(&**form, "\0"));
        if found.is_empty() { hidden } else { hidden.replace('\0', "[redacted]") }
    }

    /// Scrubs the free text of a status. Names and addresses there are data, and stay.
    pub fn scrub_status(&self, status: &mut Value) {
        match status {
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_status(item)),
            Value::Object(members) => {
                for (name, value) in members {
                    match value {
                        Value::String(text) if name == "message" || name == "failureMessage" => {
                            *text = self.scrub(text);
                        }
                        other => self.scrub_status(other),
                    }
                }
            }
            _ => {}
        }
    }
}

/// As Rust and as JSON would quote it, if that changes it.
fn escaped_forms(text: &str) -> Option<[String; 2]> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    (text.contains(|c: char| matches!(c, '"' | '\\') || c.is_control()))
        .then(|| [format!("{text:?}"), Value::from(text).to_string()].map(unquoted))
}

fn texts(map: Option<&Value>) -> impl Iterator<Item = &str> {
    map.and_then(Value::as_object).into_iter().flat_map(|map| map.values()).filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_as_text_as_base64_and_escaped() {
        let redactor = Redactor::default();
        let encoded = STANDARD.encode("pass\"word\n");
        redactor.learn_secret(Some(&json!({"a": encoded})), Some(&json!({"port": "443"})));
        let text = format!("pass\"word, {:?}, {encoded}, 443", "pass\"word");
        assert_eq!(redactor.scrub(&text), "[redacted], \"[redacted]\", [redacted], 443");
    }

    #[test]
    fn a_key_is_hidden_line_by_line() {
        let redactor = Redactor::default();
        let line = "A".repeat(64);
        redactor.learn(&format!("-----BEGIN KEY-----\n{line}\n-----END KEY-----\n"));
        assert_eq!(redactor.scrub(&format!("got {line}\\n")), "got [redacted]\\n");
    }

    #[test]
    fn a_value_of_several_short_lines_is_hidden_however_it_is_escaped() {
        let (redactor, value) = (Redactor::default(), "user: a\tb\npassword: hunter2");
        redactor.learn(value);
        for text in
            [value.to_owned(), format!("{value:?}"), json!(value).to_string(), "password: hunter2".to_owned()]
        {
            assert_eq!(redactor.scrub(&text).trim_matches('"'), "[redacted]");
        }
    }

    #[test]
    fn text_that_would_take_too_long_to_search_is_withheld() {
        let redactor = Redactor::default();
        (0..2000).for_each(|number| redactor.learn(&format!("value-{number}")));
        assert!(redactor.scrub(&"x".repeat(700_000)).starts_with("[withheld"));
        assert_eq!(redactor.scrub("short"), "short");
    }

    #[test]
    fn only_the_messages_of_a_status_are_scrubbed() {
        let redactor = Redactor::default();
        redactor.learn("192.0.2.1");
        let mut status = json!({"address": "192.0.2.1", "conditions": [{"message": "at 192.0.2.1"}]});
        redactor.scrub_status(&mut status);
        assert_eq!(status, json!({"address": "192.0.2.1", "conditions": [{"message": "at [redacted]"}]}));
    }
}
