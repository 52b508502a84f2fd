//! YAML that survives Jinja and a YAML 1.1 parser.
//!
//! General serializers fall short here. They write YAML 1.2, fold long lines, and cannot be told
//! that one brace must be hidden from Jinja while the next must not be escaped at all.

mod bare;
mod emit;
mod parse;
mod scalar;

pub use bare::Bare;
pub use parse::{Error, parse};

use crate::Text;

/// A YAML value. Maps keep their order, and their keys are always literal.
#[derive(Clone, Debug, PartialEq)]
pub enum Yaml {
    Null,
    Bool(bool),
    Integer(i64),
    Text(Text),
    Bare(Bare),
    Binary(Vec<u8>),
    List(Vec<Yaml>),
    Map(Map),
}

impl Yaml {
    pub fn list<T: Into<Yaml>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// A parsed scalar as it was written.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text.as_str()),
            Self::Bare(bare) => Some(bare.as_str()),
            _ => None,
        }
    }

    /// The scalar under a key, if this is a map.
    pub fn text_at(&self, key: &str) -> Option<&str> {
        let Self::Map(map) = self else { return None };
        map.get(key)?.as_str()
    }
}

/// A YAML mapping, and so also a document.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(Vec<(String, Yaml)>);

impl Map {
    /// Sets a key. One that is already there keeps its place.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Yaml>) {
        let (key, value) = (key.into(), value.into());
        match self.0.iter_mut().find(|(existing, _)| *existing == key) {
            Some((_, slot)) => *slot = value,
            None => self.0.push((key, value)),
        }
    }

    pub fn insert_some(&mut self, key: impl Into<String>, value: Option<impl Into<Yaml>>) {
        if let Some(value) = value {
            self.insert(key, value);
        }
    }

    /// Sets a key unless the value is null, false, zero or empty.
    pub fn insert_nonempty(&mut self, key: impl Into<String>, value: impl Into<Yaml>) {
        let value = value.into();
        let empty = match &value {
            Yaml::Null => true,
            Yaml::Bool(value) => !value,
            Yaml::Integer(value) => *value == 0,
            Yaml::Text(text) => text.as_str().is_empty(),
            Yaml::Bare(_) => false,
            Yaml::Binary(bytes) => bytes.is_empty(),
            Yaml::List(items) => items.is_empty(),
            Yaml::Map(map) => map.is_empty(),
        };
        if !empty {
            self.insert(key, value);
        }
    }

    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.0.iter().find(|(existing, _)| existing == key).map(|(_, value)| value)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The document. Its only Jinja tags are those of its live strings, so it can itself be the
    /// [live](Text::Live) content of a file and its literal strings stay literal.
    pub fn render(&self) -> String {
        emit::document(self)
    }
}

impl IntoIterator for Map {
    type Item = (String, Yaml);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<K: Into<String>, V: Into<Yaml>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut map = Self::default();
        pairs.into_iter().for_each(|(key, value)| map.insert(key, value));
        map
    }
}

impl<T: Into<Text>> From<T> for Yaml {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

impl From<bool> for Yaml {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Yaml {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<Map> for Yaml {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}
