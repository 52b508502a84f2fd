//! The host's rules for names. Reads check them here too, since they often come from a user's spec,
//! and a namespace of `*` must not widen a list.

use crate::{Error, Result};

pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_path_segment = !matches!(name, "" | "." | "..") && !name.contains(['/', '%']);
    check(is_path_segment && name.len() <= 1024, name, "name")
}

pub(crate) fn check_namespace(namespace: &str) -> Result<()> {
    check(is_dns_label(namespace), namespace, "namespace")
}

pub(crate) fn check_kind(kind: &str) -> Result<()> {
    check(is_dns_label(&kind.to_ascii_lowercase()), kind, "kind")
}

pub(crate) fn check_group(group: &str) -> Result<()> {
    check(group.len() <= 253 && group.split('.').all(is_dns_label), group, "API group")
}

pub(crate) fn check_api_version(api_version: &str) -> Result<()> {
    let version = match api_version.split_once('/') {
        Some((group, version)) => check_group(group).map(|()| version)?,
        None => api_version,
    };
    check(is_dns_label(version), api_version, "API version")
}

fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && text.trim_matches('-') == text
}

fn check(is_valid: bool, text: &str, what: &str) -> Result<()> {
    is_valid.then_some(()).ok_or_else(|| Error::invalid(format!("{text:?} is not a valid {what}")))
}
