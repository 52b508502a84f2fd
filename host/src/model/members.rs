//! JSON objects, read one level at a time. Deeper levels stay text, which is fast and has no depth limit.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub(super) type Members<'a> = BTreeMap<Text<'a>, &'a RawValue>;

/// A string, borrowed unless it has an escape.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// A Kubernetes object and its metadata, taken apart in one reading.
#[derive(Default)]
pub struct Parts<'a> {
    pub(super) metadata: Members<'a>,
    pub(super) rest: Members<'a>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Parts<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Parts::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Parts<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<Text>()? {
            if name.0 == "metadata" {
                self.metadata = map.next_value::<Option<_>>()?.unwrap_or_default();
            } else {
                self.rest.insert(name, map.next_value()?);
            }
        }
        Ok(self)
    }
}
