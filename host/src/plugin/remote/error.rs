//! Why a plugin could not be fetched or published. No message holds a password or a token.

use bytesize::ByteSize;
use http::StatusCode;

use crate::model::{Code, Failure};

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    /// A reference, URL, key or login that cannot be used as it is written.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Request(#[from] Failure),
    #[error("{server} answered {status} for {what}{detail}")]
    Answer { server: String, what: String, status: StatusCode, detail: String },
    /// An answer that is not what the protocol or the artifact's layout calls for.
    #[error("{0}")]
    Malformed(String),
    #[error("{what} has the digest {found}, not {expected}")]
    Digest { what: String, expected: String, found: String },
    #[error("{what} is larger than {most}")]
    TooLarge { what: String, most: ByteSize },
    #[error("it is not signed: {0} has no cosign signature")]
    Unsigned(String),
    #[error("no signature of {0} was made for it by a trusted key")]
    Untrusted(String),
}

impl RemoteError {
    /// Whether it says something about the moment, and nothing about the plugin.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Request(failure) => failure.code.is_transient(),
            Self::Answer { status, .. } => status.is_server_error() || matches!(status.as_u16(), 408 | 429),
            _ => false,
        }
    }

    pub(super) fn is_absence(&self) -> bool {
        matches!(self, Self::Answer { status: StatusCode::NOT_FOUND, .. })
    }

    /// For a request whose answer may have at most `most` bytes.
    pub(super) fn of_request(failure: Failure, what: &str, most: ByteSize) -> Self {
        match failure.code {
            Code::TooLarge => Self::TooLarge { what: what.to_owned(), most },
            _ => Self::Request(failure),
        }
    }
}
