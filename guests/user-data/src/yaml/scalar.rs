//! Chooses how to write one string.
//!
//! Every style parses back to the same text. They differ in what Jinja sees first:
//!
//! - Double quotes can hide a brace as `\x7b`, but would spoil a tag that holds `"` or `\`.
//! - A block shows everything as it is, and an expression's result may hold quotes. But it is
//!   held together by white space, which statements and `{{-` remove.

use std::ops::Range;

use crate::text::{Text, openings};

/// Words that some YAML parser takes for a boolean, a null or a number.
const RESERVED: [&str; 12] =
    ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];

pub(super) fn key(key: &str) -> String {
    if is_plain(key) { key.to_owned() } else { quoted(key, &[]) }
}

/// Writes the string and ends the line. The lines of a block start at `column`.
pub(super) fn write(out: &mut String, text: &Text, column: usize) {
    let (tags, text) = (text.tags(), text.as_str());
    if is_plain(text) {
        out.extend([text, "\n"]);
    } else if suits_block(text, &tags) {
        block(out, text, column);
    } else {
        out.extend([&quoted(text, &tags), "\n"]);
    }
}

/// Numbers, dates, `~`, `=`, `<<` and all indicators are ruled out by the first character.
pub(super) fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"{#".contains(&byte))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !RESERVED.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// False for what YAML 1.1 forbids, or reads as a line break or a byte order mark.
fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn needs_escape(c: char) -> bool {
    matches!(c, '"' | '\\') || !is_printable(c)
}

/// The braces that Jinja would act on and must not.
fn stray_openings(text: &str, tags: &[Range<usize>]) -> impl Iterator<Item = usize> {
    openings(text).map(|(start, _)| start).filter(|start| {
        !tags.get(tags.partition_point(|tag| tag.end <= *start)).is_some_and(|tag| tag.contains(start))
    })
}

fn suits_block(text: &str, tags: &[Range<usize>]) -> bool {
    let possible = !text.trim().is_empty()
        && text.chars().all(|c| is_printable(c) || matches!(c, '\n' | '\t'))
        && stray_openings(text, tags).next().is_none();
    if tags.is_empty() {
        return possible && text.contains('\n');
    }
    let mut tags = tags.iter().map(|tag| &text[tag.clone()]);
    let keeps_space = |tag: &str| tag.starts_with("{{") && !tag.starts_with("{{-") && !tag.ends_with("-}}");
    possible && (tags.clone().all(keeps_space) || tags.any(|tag| tag.contains(needs_escape)))
}

fn block(out: &mut String, text: &str, column: usize) {
    out.push('|');
    // The first line shows the indentation only if it starts with fixed, visible text.
    if text.starts_with([' ', '\t', '\n', '{']) {
        out.push('2');
    }
    let body = text.strip_suffix('\n').unwrap_or(text);
    let keeps_blank_lines = body.ends_with('\n');
    if keeps_blank_lines {
        out.push('+');
    } else if body.len() == text.len() {
        out.push('-');
    }
    out.push('\n');
    for line in body.split('\n') {
        if !line.is_empty() {
            out.extend(std::iter::repeat_n(' ', column));
        }
        out.extend([line, "\n"]);
    }
    // cloud-init's Jinja drops the line break after a statement or comment. Give it a spare one.
    if body.ends_with("%}") || body.ends_with("#}") {
        out.push('\n');
    }
}

fn quoted(text: &str, tags: &[Range<usize>]) -> String {
    let mut hidden = stray_openings(text, tags).peekable();
    let mut out = String::from('"');
    for (at, c) in text.char_indices() {
        match c {
            '{' if hidden.next_if_eq(&at).is_some() => out.push_str("\\x7b"),
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            c if is_printable(c) => out.push(c),
            c => out.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    out.push('"');
    out
}
