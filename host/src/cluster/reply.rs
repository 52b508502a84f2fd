//! What an API server's answers mean.

use std::error::Error;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::{Code, Failure};
use crate::telemetry::{chain, shorten};

const LONGEST_MESSAGE: usize = 16 << 10;

pub(super) fn no_answer(error: kube::Error) -> Failure {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    match causes.find_map(|cause| cause.downcast_ref::<Failure>()) {
        // A workload cluster's name has resolved to an address outside the grants.
        Some(failure) if failure.code == Code::Denied => failure.clone(),
        _ => Failure::unavailable(format!("no answer from the API server: {}", chain(&error))),
    }
}

pub(super) fn decode<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(unreadable)
}

pub(super) fn unreadable(error: serde_json::Error) -> Failure {
    let error = shorten(&error.to_string(), 256);
    Failure::unavailable(format!("cannot read the API server's answer: {error}"))
}

/// The part of a `Status` reply that we use.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub code: u16,
    message: String,
    reason: String,
    details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    name: Option<String>,
}

impl Status {
    pub fn message(&self) -> String {
        shorten(&self.message, LONGEST_MESSAGE)
    }
}

pub(super) fn refusal(http: StatusCode, body: &[u8]) -> Failure {
    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let code = match http.as_u16() {
        404 if status.details.as_ref().is_some_and(|details| details.name.is_some()) => Code::NotFound,
        // Without a name, it is the URL that is unknown. That must never pass for an absent object.
        404 => Code::UnknownKind,
        409 if status.reason == "AlreadyExists" => Code::AlreadyExists,
        409 => Code::Conflict,
        401 | 403 => Code::Forbidden,
        429 => Code::Throttled,
        400 | 405 | 406 | 410 | 413 | 415 | 422 => Code::Invalid,
        _ => Code::Unavailable,
    };
    let message =
        if status.message.is_empty() { format!("the API server answered {http}") } else { status.message() };
    Failure::new(code, message)
}

/// One page of a list.
#[derive(Deserialize)]
pub(super) struct Page<'a> {
    pub metadata: Position,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

/// The metadata of a list or a bookmark.
#[derive(Deserialize)]
pub(super) struct Position {
    #[serde(default, rename = "resourceVersion")]
    version: String,
    #[serde(default, rename = "continue")]
    pub next: String,
}

impl Position {
    pub fn version(&self) -> Result<u64, Failure> {
        let not_a_number =
            |_| Failure::invalid(format!("resourceVersion {:?} is not a number", shorten(&self.version, 64)));
        self.version.parse().map_err(not_a_number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_404_that_names_the_object_means_absent() {
        let code = |body: &str| refusal(StatusCode::NOT_FOUND, body.as_bytes()).code;
        assert_eq!(code(r#"{"reason":"NotFound","details":{"name":"w"}}"#), Code::NotFound);
        assert_eq!(code(r#"{"reason":"NotFound","details":{}}"#), Code::UnknownKind);
        assert_eq!(code("404 page not found"), Code::UnknownKind);
    }
}
