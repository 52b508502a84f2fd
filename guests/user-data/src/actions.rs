//! What a cloud-config asks for, to be carried out on a machine that has no cloud-init.

use crate::encoding::{from_base64, gunzip};
use crate::yaml::{self, Yaml};

/// The `write_files` and `runcmd` of a cloud-config. It may hold secrets, so it has no `Debug`.
pub struct Actions {
    /// In the document's order.
    pub list: Vec<Action>,
    /// The other top-level keys that have a value.
    pub ignored: Vec<String>,
}

pub enum Action {
    Write {
        path: String,
        /// Decoded.
        content: Vec<u8>,
        mode: u32,
        owner: String,
        append: bool,
    },
    /// A script for a shell.
    Script(String),
    /// A program and its arguments.
    Program(Vec<String>),
}

/// None of these quotes the document, except for a file's path.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not valid YAML")]
    Yaml,
    #[error("it is not a cloud-config with write_files or runcmd")]
    Format,
    #[error("{0} is not a list")]
    NotAList(&'static str),
    #[error("entry {0} of write_files has no absolute path")]
    Path(usize),
    #[error("the permissions of {0} are not an octal mode")]
    Mode(String),
    #[error("the content of {0} is not text in its encoding, or that is not base64, gzip or gzip+base64")]
    Content(String),
    #[error("entry {0} of runcmd is neither text nor a list of words")]
    Command(usize),
}

impl Actions {
    /// Takes a cloud-config, compressed or not. Jinja is not evaluated.
    pub fn parse(data: &[u8]) -> Result<Self, Error> {
        let unpacked = gunzip(data);
        let text = str::from_utf8(unpacked.as_deref().unwrap_or(data)).map_err(|_| Error::Yaml)?;
        let Yaml::Map(document) = yaml::parse(text).map_err(|_| Error::Yaml)? else {
            return Err(Error::Format);
        };
        let mut actions = Self { list: Vec::new(), ignored: Vec::new() };
        for (key, value) in document {
            let (key, read): (_, fn(_, &_) -> _) = match (key.as_str(), &value) {
                (_, Yaml::Null) => continue,
                ("write_files", _) => ("write_files", file),
                ("runcmd", _) => ("runcmd", command),
                _ => {
                    actions.ignored.push(key);
                    continue;
                }
            };
            let Yaml::List(entries) = value else { return Err(Error::NotAList(key)) };
            for (number, entry) in (1..).zip(&entries) {
                actions.list.push(read(number, entry)?);
            }
        }
        if actions.list.is_empty() { Err(Error::Format) } else { Ok(actions) }
    }
}

fn file(number: usize, entry: &Yaml) -> Result<Action, Error> {
    let field = |key| entry.text_at(key).map(str::trim).filter(|text| !text.is_empty());
    let (Yaml::Map(map), Some(path)) = (entry, field("path").filter(|path| path.starts_with('/'))) else {
        return Err(Error::Path(number));
    };
    let digits = field("permissions").unwrap_or("0644").trim_start_matches("0o");
    let mode = u32::from_str_radix(digits, 8).ok().filter(|mode| *mode <= 0o7777);
    let content = decode(map.get("content"), &field("encoding").unwrap_or_default().to_ascii_lowercase());
    let is_true = |word: &str| ["true", "yes", "on"].iter().any(|yes| word.eq_ignore_ascii_case(yes));
    Ok(Action::Write {
        path: path.into(),
        content: content.ok_or_else(|| Error::Content(path.into()))?,
        mode: mode.ok_or_else(|| Error::Mode(path.into()))?,
        owner: field("owner").unwrap_or("root:root").into(),
        append: field("append").is_some_and(is_true),
    })
}

fn decode(content: Option<&Yaml>, encoding: &str) -> Option<Vec<u8>> {
    let stored = match content {
        None | Some(Yaml::Null) => return Some(Vec::new()),
        Some(Yaml::Binary(bytes)) => bytes.as_slice(),
        Some(other) => other.as_str()?.as_bytes(),
    };
    let base64 = || from_base64(str::from_utf8(stored).ok()?);
    match encoding {
        "" | "text/plain" => Some(stored.into()),
        "b64" | "base64" => base64(),
        "gz" | "gzip" => gunzip(stored),
        "gz+b64" | "gz+base64" | "gzip+b64" | "gzip+base64" => gunzip(&base64()?),
        _ => None,
    }
}

fn command(number: usize, entry: &Yaml) -> Result<Action, Error> {
    // No process can be given a NUL.
    let word = |node: &Yaml| node.as_str().filter(|text| !text.contains('\0')).map(str::to_owned);
    let action = match entry {
        Yaml::List(words) if !words.is_empty() => {
            words.iter().map(word).collect::<Option<_>>().map(Action::Program)
        }
        script => word(script).map(Action::Script),
    };
    action.ok_or(Error::Command(number))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::{base64, gzip};

    #[test]
    fn every_encoding_is_undone() {
        let packed = base64(&gzip(b"a\0b"));
        for entry in [
            format!("encoding: base64, content: {}", base64(b"a\0b")),
            format!("encoding: GZIP+base64, content: {packed}"),
            format!("encoding: gzip, content: !!binary {packed}"),
        ] {
            let actions = Actions::parse(format!("write_files: [{{path: /a, {entry}}}]").as_bytes()).unwrap();
            assert!(matches!(&actions.list[..], [Action::Write { content, .. }] if content == b"a\0b"));
        }
    }

    #[test]
    fn the_order_is_kept_and_other_keys_are_named() {
        let text = "runcmd: [a b, [c, 1]]\nusers: [x]\nntp:\n\
                    write_files: [{path: /a, permissions: 0600, append: true}]";
        let actions = Actions::parse(&gzip(text.as_bytes())).unwrap();
        assert_eq!(actions.ignored, ["users"]);
        assert!(matches!(&actions.list[..], [
            Action::Script(script),
            Action::Program(words),
            Action::Write { mode: 0o600, append: true, owner, .. },
        ] if script == "a b" && words == &["c", "1"] && owner == "root:root"));
    }

    #[test]
    fn a_fault_is_named_without_the_text_around_it() {
        for (text, error) in [
            ("runcmd: [hunter2", Error::Yaml),
            (r#"{"ignition": {"version": "3.4.0"}}"#, Error::Format),
            ("runcmd: hunter2", Error::NotAList("runcmd")),
            ("runcmd: [a, {hunter2: b}]", Error::Command(2)),
            ("write_files: [{path: a}]", Error::Path(1)),
            ("write_files: [{path: /a, permissions: rw}]", Error::Mode("/a".into())),
            ("write_files: [{path: /a, encoding: b64, content: hunter2!}]", Error::Content("/a".into())),
        ] {
            assert_eq!(Actions::parse(text.as_bytes()).err(), Some(error));
        }
    }
}
