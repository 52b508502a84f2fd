//! Keeps the Secret values that a pass has handled out of the text that it emits.
//!
//! This catches accidents, such as a panic that prints a password. It cannot stop a plugin that
//! encodes a value on purpose.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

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
pub struct Redactor {
    /// Longest first, so that a value is hidden before any part of it.
    values: Mutex<BTreeSet<(Reverse<usize>, String)>>,
    work: AtomicUsize,
}

impl Redactor {
    pub fn learn_object(&self, kind: &Kind, object: &Object) {
        if kind.is_secret()
            && let Some(secret) = object.value()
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
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
        let mut values = self.values.lock();
        for text in lines.take(MOST_LINES).chain([value]) {
            let mut forms = vec![text.to_owned()];
            if text.contains(|c: char| matches!(c, '"' | '\\') || c.is_control()) {
                let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
                forms.extend([format!("{text:?}"), Value::from(text).to_string()].map(unquoted));
            }
            values.extend(forms.into_iter().map(|form| (Reverse(form.len()), form)));
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        let values = self.values.lock();
        let work = values.len().saturating_mul(text.len() + 16);
        if self.work.load(Ordering::Relaxed).saturating_add(work) > MOST_WORK {
            return "[withheld: too much to search for Secret values]".to_owned();
        }
        self.work.fetch_add(work, Ordering::Relaxed);
        // A mark of one byte, so that no replacement makes the rest of the search longer.
        let hide = |text: String, (_, value): &(_, String)| {
            if text.contains(value) { text.replace(value, "\0") } else { text }
        };
        let hidden = values.iter().fold(text.to_owned(), hide);
        if hidden == text { hidden } else { hidden.replace('\0', "[redacted]") }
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
