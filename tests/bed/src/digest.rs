//! SHA-256, in the two forms that tests compare.

use aws_lc_rs::digest::{SHA256, digest};

/// In hex, as `sha256sum` prints it.
pub fn sha256(content: &[u8]) -> String {
    hex::encode(digest(&SHA256, content))
}

/// As registries and the host write it: `sha256:…`.
pub fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", sha256(content))
}
