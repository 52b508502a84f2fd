//! Secrets that a guest names, so that their values need not enter it.

use serde::{Deserialize, Serialize};

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub secret: String,
    pub key: String,
    pub namespace: Option<String>,
    /// Whether the key may be missing or empty.
    #[serde(default)]
    pub optional: bool,
}
