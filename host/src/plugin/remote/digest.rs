//! The SHA-256 that names a piece of content.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Deserialize;

use super::RemoteError;

/// Checked, so that it is safe in a URL.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest {
    hex: String,
}

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        Self { hex: hex::encode(digest(&SHA256, content)) }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::from_hex(text.strip_prefix("sha256:")?)
    }

    pub fn from_hex(hex: &str) -> Option<Self> {
        let is_hex = hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_hex.then(|| Self { hex: hex.to_ascii_lowercase() })
    }

    pub fn hex(&self) -> &str {
        &self.hex
    }

    pub fn check(&self, what: &str, content: &[u8]) -> Result<(), RemoteError> {
        let found = Self::of(content);
        if found == *self {
            return Ok(());
        }
        Err(RemoteError::Digest {
            what: what.to_owned(),
            expected: self.to_string(),
            found: found.to_string(),
        })
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("a digest is not a SHA-256")
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "sha256:{}", self.hex)
    }
}
