//! YAML and JSON text as values that remember their lines.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::schema::conform;

const DEEPEST: usize = 64;
const MOST_VALUES: usize = 1_000_000;
const MOST_UNDER_ANCHORS: usize = 100_000;

/// A value from a file. Errors about it start with `FILE:LINE`.
pub struct Document {
    pub value: Value,
    file: Arc<str>,
    /// How many of the file's lines come before the text that `lines` counts in.
    offset: u64,
    lines: Lines,
}

#[derive(Default)]
struct Lines {
    line: u64,
    /// By member name or by index.
    parts: HashMap<String, Lines>,
}

impl Document {
    /// Empty documents are left out.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Self>, String> {
        let (name, mut documents, mut offset) = (Arc::<str>::from(file), Vec::new(), 0);
        for mut text in json_values(bytes).unwrap_or_else(|| vec![bytes]) {
            let line_breaks = text.iter().filter(|byte| **byte == b'\n').count() as u64;
            // Numbers and booleans as kubectl reads them. No quoted lines: they might be a Secret's.
            let options = serde_saphyr::options! {
                with_snippet: false,
                legacy_octal_numbers: true,
                budget: serde_saphyr::budget! {
                    max_depth: DEEPEST,
                    max_nodes: MOST_VALUES,
                    max_events: 2 * MOST_VALUES,
                    max_documents: usize::MAX,
                    max_recorded_anchor_events: MOST_UNDER_ANCHORS,
                    enforce_alias_anchor_ratio: false,
                },
            };
            for node in serde_saphyr::read_with_options::<_, Spanned<Node>>(&mut text, options) {
                let Spanned { value: Node(value, parts), referenced, .. } =
                    node.map_err(|error| explain(file, offset, &error))?;
                if !value.is_null() {
                    let lines = Lines { line: referenced.line(), parts };
                    documents.push(Self { value, file: name.clone(), offset, lines });
                }
            }
            offset += line_breaks;
        }
        Ok(documents)
    }

    /// `FILE:LINE` of a part, or of what is nearest to it if it is absent.
    pub fn place(&self, path: &[impl AsRef<str>]) -> String {
        format!("{}:{}", self.file, self.line_of(path))
    }

    fn line_of(&self, path: &[impl AsRef<str>]) -> u64 {
        let mut lines = &self.lines;
        for step in path {
            let Some(part) = lines.parts.get(step.as_ref()) else { break };
            lines = part;
        }
        self.offset + lines.line
    }

    pub fn mistake(&self, path: &[impl AsRef<str>], words: &str) -> String {
        format!("{}: {words}", self.place(path))
    }

    /// Fills in defaults, or gives the mistakes in the order of their lines.
    pub fn conform(&mut self, schema: &Value) -> Result<(), Vec<String>> {
        let mut flaws = conform(schema, &mut self.value);
        flaws.sort_by_key(|flaw| self.line_of(&flaw.path));
        let mistakes: Vec<_> = flaws.iter().map(|flaw| self.mistake(&flaw.path, &flaw.words)).collect();
        if mistakes.is_empty() { Ok(()) } else { Err(mistakes) }
    }

    /// Takes out a member. An absent one is null.
    pub fn take(&mut self, name: &str) -> Self {
        let value = self.value.as_object_mut().and_then(|members| members.remove(name));
        self.part(name, value.unwrap_or_default())
    }

    /// The items, if it is a list.
    pub fn into_items(mut self) -> Vec<Self> {
        let Value::Array(items) = self.value.take() else { return Vec::new() };
        items.into_iter().enumerate().map(|(index, item)| self.part(&index.to_string(), item)).collect()
    }

    fn part(&mut self, step: &str, value: Value) -> Self {
        let lines =
            self.lines.parts.remove(step).unwrap_or(Lines { line: self.lines.line, ..Lines::default() });
        Self { value, file: self.file.clone(), offset: self.offset, lines }
    }
}

/// JSON values one after another, as `jq` prints them. That is the one form of JSON that is not YAML.
fn json_values(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut stream = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    let (mut values, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        values.push(&bytes[std::mem::replace(&mut start, stream.byte_offset())..start]);
    }
    Some(values)
}

fn explain(file: &str, offset: u64, error: &serde_saphyr::Error) -> String {
    use serde_saphyr::budget::BudgetBreach::{Depth, Events, Nodes, RecordedAnchorEvents};
    use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

    let mut root = error.without_snippet();
    while let Error::AliasError { error, .. } = root {
        root = error.without_snippet();
    }
    let cause = match root {
        Error::Budget { breach: Depth { .. }, .. } => format!("it is nested more than {DEEPEST} deep"),
        Error::Budget { breach: Nodes { .. } | Events { .. }, .. } => {
            format!("one document has more than {MOST_VALUES} values")
        }
        Error::Budget { breach: RecordedAnchorEvents { .. }, .. } => {
            format!("its anchors hold more than {MOST_UNDER_ANCHORS} values")
        }
        error => UserMessageFormatter.format_message(error).into_owned(),
    };
    match error.location() {
        Some(location) => format!("{file}:{}: {cause}", offset + location.line()),
        None => format!("{file}: {cause}"),
    }
}

/// A value, and the lines of its parts.
struct Node(Value, HashMap<String, Lines>);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

fn leaf<E>(value: impl Into<Value>) -> Result<Node, E> {
    Ok(Node(value.into(), HashMap::new()))
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        leaf(())
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        leaf(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        leaf(value)
    }

    /// The API server, too, takes `3.0` for a whole number.
    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        if value.fract() == 0.0 && value.abs() < 9e15 { leaf(value as i64) } else { leaf(value) }
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let (mut items, mut lines) = (Vec::new(), HashMap::new());
        while let Some(Spanned { value: Node(item, parts), referenced, .. }) = list.next_element()? {
            lines.insert(items.len().to_string(), Lines { line: referenced.line(), parts });
            items.push(item);
        }
        Ok(Node(items.into(), lines))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let (mut members, mut lines) = (Map::new(), HashMap::new());
        while let Some((name, Node(member, parts))) = map.next_entry::<Spanned<String>, Node>()? {
            lines.insert(name.value.clone(), Lines { line: name.referenced.line(), parts });
            members.insert(name.value, member);
        }
        Ok(Node(members.into(), lines))
    }
}
