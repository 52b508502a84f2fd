//! How much memory JSON takes once it is parsed.

use serde_json::{Map, Value};

/// What one map costs before it holds anything, and what each member or item adds.
const MAP: usize = 640;
const ITEM: usize = 96;

/// An estimate on the high side, before parsing. A few megabytes of `[{"":0},...]` parse into a gigabyte.
pub fn parsed_weight(json: &[u8]) -> usize {
    let (mut weight, mut in_text, mut escaped) = (json.len(), false, false);
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_text = !in_text,
            b'{' if !in_text => weight += MAP,
            b'[' | b',' if !in_text => weight += ITEM,
            _ => {}
        }
    }
    weight
}

/// The same estimate for a map that has been parsed.
pub(super) fn map_weight(map: &Map<String, Value>) -> usize {
    MAP + map.iter().map(|(name, value)| ITEM + name.len() + value_weight(value)).sum::<usize>()
}

fn value_weight(value: &Value) -> usize {
    match value {
        Value::Object(map) => map_weight(map),
        Value::Array(items) => items.iter().map(|item| ITEM + value_weight(item)).sum(),
        Value::String(text) => text.len(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_weighs_and_text_that_looks_like_it_does_not() {
        assert_eq!(parsed_weight(br#""{,\"[{""#), 8);
        assert_eq!(parsed_weight(br#"["\\",{}]"#), 9 + 2 * ITEM + MAP);
    }
}
