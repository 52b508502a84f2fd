//! Reads YAML that a user wrote, without deciding what its unquoted words mean.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Bare, Map, Yaml, scalar};
use crate::Text;
use crate::encoding::from_base64;

const MAX_DEPTH: usize = 64;
/// Aliases multiply a document, so its size is counted as they are expanded. A node costs its
/// text and `NODE_COST`.
const BUDGET: usize = 4 << 20;
const NODE_COST: usize = 128;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("a key is not text; a value that starts with {{{{ needs quotes")]
    ComplexKey,
    #[error("the key {0:?} is given twice")]
    DuplicateKey(String),
    #[error("the YAML tag {0:?} is not supported")]
    Tag(String),
    #[error("a !!binary value is not base64")]
    Binary,
    #[error("<< must be given a map or a list of maps")]
    Merge,
    #[error("an alias refers to nothing, or to a node that holds it")]
    Alias,
    #[error("there is more than one YAML document")]
    SeveralDocuments,
    #[error("the YAML is too large or too deeply nested")]
    TooLarge,
}

/// Parses one document. Aliases and merge keys are expanded, and every string is
/// [live](Text::Live). Empty text is null.
pub fn parse(text: &str) -> Result<Yaml, Error> {
    let mut reader = Reader { parser: Parser::new_from_str(text), anchors: BTreeMap::new(), spent: 0 };
    let document = reader.node(0)?.unwrap_or(Yaml::Null);
    match reader.node(0)? {
        None | Some(Yaml::Null) => Ok(document),
        Some(_) => Err(Error::SeveralDocuments),
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchor's node and what it cost.
    anchors: BTreeMap<usize, (Yaml, usize)>,
    spent: usize,
}

impl Reader<'_> {
    /// The next node, or `None` at the end of the collection or of the text.
    fn node(&mut self, depth: usize) -> Result<Option<Yaml>, Error> {
        if depth > MAX_DEPTH {
            return Err(Error::TooLarge);
        }
        let spent_before = self.spent;
        self.spend(NODE_COST)?;
        let (node, anchor) = loop {
            let Some(event) = self.parser.next() else { return Ok(None) };
            match event.map_err(|error| Error::Syntax(error.to_string()))?.0 {
                Event::Scalar(text, style, anchor, tag) => {
                    self.spend(text.len())?;
                    break (leaf(&text, style, tag.as_deref())?, anchor);
                }
                Event::SequenceStart(_, anchor, tag) => {
                    expect_tag(tag.as_deref(), "seq")?;
                    let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                    break (Yaml::List(items.collect::<Result<_, _>>()?), anchor);
                }
                Event::MappingStart(_, anchor, tag) => {
                    expect_tag(tag.as_deref(), "map")?;
                    break (self.map(depth + 1)?.into(), anchor);
                }
                Event::Alias(anchor) => {
                    let (node, cost) = self.anchors.get(&anchor).cloned().ok_or(Error::Alias)?;
                    self.spend(cost)?;
                    if depth + height(&node) > MAX_DEPTH {
                        return Err(Error::TooLarge);
                    }
                    return Ok(Some(node));
                }
                Event::UnresolvedAlias(_) => return Err(Error::Alias),
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
                _ => {}
            }
        };
        if anchor != 0 {
            let cost = self.spent - spent_before;
            self.spend(cost)?;
            self.anchors.insert(anchor, (node.clone(), cost));
        }
        Ok(Some(node))
    }

    fn map(&mut self, depth: usize) -> Result<Map, Error> {
        let (mut map, mut merged) = (Map::default(), Vec::new());
        while let Some(key) = self.node(depth)? {
            let value = self.node(depth)?.unwrap_or(Yaml::Null);
            match (key.as_str().ok_or(Error::ComplexKey)?, value) {
                ("<<", Yaml::List(maps)) => merged.extend(maps),
                ("<<", value) => merged.push(value),
                (key, _) if map.get(key).is_some() => return Err(Error::DuplicateKey(key.into())),
                (key, value) => map.0.push((key.into(), value)),
            }
        }
        for source in merged {
            let Yaml::Map(source) = source else { return Err(Error::Merge) };
            for (key, value) in source {
                if map.get(&key).is_none() {
                    map.0.push((key, value));
                }
            }
        }
        Ok(map)
    }

    fn spend(&mut self, cost: usize) -> Result<(), Error> {
        self.spent += cost;
        if self.spent > BUDGET { Err(Error::TooLarge) } else { Ok(()) }
    }
}

fn height(node: &Yaml) -> usize {
    let below = match node {
        Yaml::List(items) => items.iter().map(height).max(),
        Yaml::Map(map) => map.0.iter().map(|(_, value)| height(value)).max(),
        _ => None,
    };
    below.map_or(0, |below| below + 1)
}

fn expect_tag(tag: Option<&Tag>, expected: &str) -> Result<(), Error> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema_tag(expected) => Err(Error::Tag(tag.original())),
        _ => Ok(()),
    }
}

fn leaf(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Yaml, Error> {
    if tag.is_some_and(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() == Some("binary")) {
        return from_base64(text).map(Yaml::Binary).ok_or(Error::Binary);
    }
    expect_tag(tag, "str")?;
    let unquoted = style == ScalarStyle::Plain && tag.is_none();
    // All that a number, a boolean or a date is made of, and none of it can break a document.
    let may_be_typed = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+-.: ".contains(&byte))
        && text.bytes().any(|byte| byte.is_ascii_alphanumeric())
        && !text.ends_with(':');
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" if unquoted => Yaml::Null,
        _ if unquoted && may_be_typed && !scalar::is_plain(text) => Yaml::Bare(Bare(text.into())),
        _ => Text::live(text).into(),
    })
}
