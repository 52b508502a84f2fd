//! The two built-in kinds that nearly every controller uses.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ObjectMeta, Resource, Result};

/// A Secret. `Debug` shows only its name and keys.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Secret {
    /// Its `metadata`.
    pub metadata: ObjectMeta,
    /// Its `type`. Empty means `Opaque`.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub type_: String,
    data: BTreeMap<String, Base64>,
}

impl Secret {
    /// An empty Secret.
    pub fn new(metadata: ObjectMeta) -> Self {
        Self { metadata, ..Self::default() }
    }

    /// Sets its `type`.
    #[must_use]
    pub fn of_type(self, type_: impl Into<String>) -> Self {
        Self { type_: type_.into(), ..self }
    }

    /// Sets a key.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.data.insert(key.into(), Base64(value.into()));
        self
    }

    /// Its keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.data.keys().map(String::as_str)
    }

    /// The value of a key.
    pub fn bytes(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(|value| value.0.as_slice())
    }

    /// The value of a key, which must be UTF-8.
    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.bytes(key).map(str::from_utf8).transpose().map_err(|_| {
            Error::invalid(format!("key {key:?} of Secret {} is not UTF-8 text", self.metadata.name))
        })
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Secret"))
            .field("name", &self.metadata.name)
            .field("keys", &self.data.keys())
            .finish_non_exhaustive()
    }
}

impl Resource for Secret {
    const API_VERSION: &'static str = "v1";
    const KIND: &'static str = "Secret";
    const PLURAL: &'static str = "secrets";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

/// A ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConfigMap {
    /// Its `metadata`.
    pub metadata: ObjectMeta,
    /// Its text values.
    pub data: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    binary_data: BTreeMap<String, Base64>,
}

impl ConfigMap {
    /// An empty ConfigMap.
    pub fn new(metadata: ObjectMeta) -> Self {
        Self { metadata, ..Self::default() }
    }

    /// Sets a key.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.data.insert(key.into(), value.into());
        self
    }

    /// The value of a key of `data` or `binaryData`.
    pub fn bytes(&self, key: &str) -> Option<&[u8]> {
        let binary = || self.binary_data.get(key).map(|value| value.0.as_slice());
        self.data.get(key).map(String::as_bytes).or_else(binary)
    }
}

impl Resource for ConfigMap {
    const API_VERSION: &'static str = "v1";
    const KIND: &'static str = "ConfigMap";
    const PLURAL: &'static str = "configmaps";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, PartialEq, Eq)]
struct Base64(Vec<u8>);

impl fmt::Debug for Base64 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Go writes an empty value as null.
        let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
        STANDARD.decode(text).map(Self).map_err(|_| serde::de::Error::custom("not base64"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_shows_no_value_in_debug_output_or_errors() {
        let secret = Secret::new(ObjectMeta::named("login")).with("password", &b"hunter2\xff"[..]);
        assert_eq!(format!("{secret:?}"), r#"Secret { name: "login", keys: ["password"], .. }"#);
        let error = secret.text("password").unwrap_err();
        assert_eq!(error.message(), r#"key "password" of Secret login is not UTF-8 text"#);
    }

    #[test]
    fn a_null_value_reads_as_empty() {
        let secret: Secret = serde_json::from_str(r#"{"data": {"a": null, "b": "aGk="}}"#).unwrap();
        assert_eq!((secret.text("a"), secret.text("b")), (Ok(Some("")), Ok(Some("hi"))));
    }
}
