//! JSON helpers: decoding that never quotes a value, and merge patches.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// Parses `bytes`, naming them `what` in the error.
pub(crate) fn decode<'a, T: Deserialize<'a>>(what: &str, bytes: &'a [u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| unreadable(what, &error))
}

/// Serde quotes the offending value, which may be a secret. This keeps only what the type says.
pub(crate) fn unreadable(what: &str, error: &serde_json::Error) -> Error {
    const MISMATCHES: [&str; 5] =
        ["invalid type", "invalid value", "invalid length", "unknown variant", "unknown field"];
    let text = error.to_string();
    let cause = match text.rsplit_once(", expected ") {
        _ if text.starts_with("missing field") => text.clone(),
        Some((_, wanted)) if MISMATCHES.iter().any(|kind| text.starts_with(kind)) => {
            format!("expected {wanted}")
        }
        _ => format!("a malformed value at line {} column {}", error.line(), error.column()),
    };
    Error::invalid(format!("cannot read {what}: {cause}"))
}

/// Panics if the type is not JSON at all, such as a map with structs for keys. That is a bug in
/// the plugin, and the trap applies nothing.
pub(crate) fn encode(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_else(|_| panic!("a value cannot be represented as JSON"))
}

/// The merge patch (RFC 7386) that turns `before` into `after`, or none if they are equal.
pub(crate) fn merge_patch(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let patch: Map<_, _> = (new.keys().chain(removed))
        .filter_map(|key| Some((key.clone(), merge_patch(&before[key], &after[key])?)))
        .collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_patch_holds_only_what_changed() {
        let before = json!({"same": 1, "gone": 2, "map": {"a": 1, "b": 2}, "list": [1, 2]});
        let after = json!({"same": 1, "new": 3, "map": {"a": 1, "b": 3}, "list": [1]});
        let patch = json!({"gone": null, "new": 3, "map": {"b": 3}, "list": [1]});
        assert_eq!(merge_patch(&before, &after), Some(patch));
        assert_eq!(merge_patch(&before, &before), None);
    }

    #[test]
    fn a_decoding_error_does_not_quote_the_value() {
        let error = decode::<u32>("the port", br#""hunter2, expected hunter3""#).unwrap_err();
        assert!(error.message().starts_with("cannot read the port: expected u32"), "{error}");
        let error = decode::<crate::Timestamp>("the time", br#""hunter2""#).unwrap_err();
        assert!(!error.message().contains("hunter"), "{error}");
    }
}
