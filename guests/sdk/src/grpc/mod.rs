//! gRPC over [`http`](crate::http): unary calls, and server streams up to a deadline.
//!
//! Messages are bytes, so any protobuf library will do. They are never compressed.

use std::fmt;
use std::time::Duration;

use crate::http::{Request, Response, Trust};
use crate::{Context, Credential, Error};

const CONTENT_TYPE: &str = "application/grpc";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// The longest number that `grpc-timeout` may hold.
const MAX_TIMEOUT_MILLIS: u128 = 99_999_999;

impl Context {
    /// Makes a unary call, and returns the reply. The server is told the deadline.
    pub fn call_unary(&mut self, call: &Call) -> Result<Vec<u8>, Failure> {
        let millis = call.0.timeout.unwrap_or(DEFAULT_TIMEOUT).as_millis().clamp(1, MAX_TIMEOUT_MILLIS);
        let response = self.send(&call.0.clone().header("grpc-timeout", format!("{millis}m")))?;
        match <[_; 1]>::try_from(read(&response)?.messages) {
            Ok([message]) => Ok(message),
            Err(messages) => Err(malformed(format!("a unary call got {} replies", messages.len())).into()),
        }
    }

    /// Reads a server stream until it ends or the deadline passes. The latter is no failure.
    pub fn call_stream(&mut self, call: &Call) -> Result<Stream, Failure> {
        // Told the deadline, the server would reset the stream just before the host stops reading.
        Ok(read(&self.send(&call.0.clone().partial())?)?)
    }
}

/// One call. `Debug` shows only where it goes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call(Request);

impl Call {
    /// A call of `method`, such as `grpc.health.v1.Health/Check`, at `origin`, such as `https://a.example:443`.
    pub fn new(origin: &str, method: &str, message: &[u8]) -> Self {
        let url = format!("{}/{}", origin.trim_end_matches('/'), method.trim_start_matches('/'));
        let request = Request::new("POST", url).header("content-type", CONTENT_TYPE).header("te", "trailers");
        Self(request.http2().body(frame(message)))
    }

    /// Adds an entry of metadata.
    pub fn metadata(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self(self.0.header(name, value))
    }

    /// Shows this certificate to the server.
    pub fn identity(self, certificate: Credential, key: Credential) -> Self {
        Self(self.0.identity(certificate, key))
    }

    /// Says which servers to accept, in place of the system's roots.
    pub fn trust(self, trust: Trust) -> Self {
        Self(self.0.trust(trust))
    }

    /// Uses the host's `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub fn through_proxy(self) -> Self {
        Self(self.0.through_proxy())
    }

    /// Sets the deadline. The default is ten seconds.
    pub fn timeout(self, time: Duration) -> Self {
        Self(self.0.timeout(time))
    }

    /// Limits all the replies together. The default is 4 MiB.
    pub fn max_bytes(self, count: usize) -> Self {
        Self(self.0.max_bytes(count))
    }
}

/// What a server stream gave. `Debug` shows no message.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stream {
    /// The whole messages, in order.
    pub messages: Vec<Vec<u8>>,
    /// False if it was still open at the deadline.
    pub complete: bool,
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Stream");
        shown.field("messages", &self.messages.len()).field("complete", &self.complete).finish()
    }
}

/// Why a call failed. `?` turns it into an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// No answer came. The code says whether the call may have happened.
    #[error(transparent)]
    Transport(#[from] Error),
    /// The answer was not `OK`, or was not gRPC.
    #[error(transparent)]
    Status(#[from] Status),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Transport(error) => error,
            Failure::Status(status) => Self::new("grpc", status.to_string()),
        }
    }
}

/// A status other than `OK`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code:?}: {message}")]
#[non_exhaustive]
pub struct Status {
    /// For programs.
    pub code: Code,
    /// The server's text, which may change from call to call.
    pub message: String,
}

impl Status {
    /// A status with this code and text.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

/// The standard status codes, without `OK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "standard names")]
pub enum Code {
    Cancelled = 1,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
}

impl Code {
    fn parse(number: &str) -> Self {
        use Code::*;
        #[rustfmt::skip]
        const ALL: [Code; 16] = [
            Cancelled, Unknown, InvalidArgument, DeadlineExceeded, NotFound, AlreadyExists, PermissionDenied,
            ResourceExhausted, FailedPrecondition, Aborted, OutOfRange, Unimplemented, Internal, Unavailable,
            DataLoss, Unauthenticated,
        ];
        ALL.into_iter().find(|&code| number.parse() == Ok(code as u8)).unwrap_or(Unknown)
    }

    /// For an answer that has no status, as a proxy's.
    fn of_http(status: u16) -> Self {
        match status {
            400 => Self::Internal,
            401 => Self::Unauthenticated,
            403 => Self::PermissionDenied,
            404 => Self::Unimplemented,
            429 | 502..=504 => Self::Unavailable,
            _ => Self::Unknown,
        }
    }
}

fn read(response: &Response) -> Result<Stream, Status> {
    // A call that fails at once has its status among the headers.
    let field = |name| response.trailer(name).or_else(|| response.header(name));
    let status = field("grpc-status");
    if let Some(number) = status.filter(|&number| number != "0") {
        return Err(Status::new(Code::parse(number), unescape(field("grpc-message").unwrap_or_default())));
    }
    let is_grpc = response.header("content-type").is_some_and(|type_| type_.starts_with(CONTENT_TYPE));
    if response.status != 200 || !is_grpc {
        let message = format!("the answer is not gRPC, and has the HTTP status {}", response.status);
        return Err(Status::new(Code::of_http(response.status), message));
    }
    let (messages, rest) = unframe(&response.body)?;
    match (response.complete, status, rest) {
        (true, None, _) => Err(malformed("the answer ended without a status")),
        (true, _, [_, ..]) => Err(malformed("the answer ended inside a message")),
        (complete, ..) => Ok(Stream { messages, complete }),
    }
}

fn frame(message: &[u8]) -> Vec<u8> {
    // A guest's whole memory is smaller than this.
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX);
    [&[0][..], &length.to_be_bytes(), message].concat()
}

/// The whole messages, and what follows them.
fn unframe(mut body: &[u8]) -> Result<(Vec<Vec<u8>>, &[u8]), Status> {
    let mut messages = Vec::new();
    while let Some(([flag, length @ ..], rest)) = body.split_first_chunk::<5>() {
        if *flag != 0 {
            return Err(malformed("a message is compressed, which was not asked for"));
        }
        let Some((message, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize) else {
            break;
        };
        messages.push(message.to_vec());
        body = rest;
    }
    Ok((messages, body))
}

/// Percent-decodes. As the protocol asks, what is not an escape is kept.
fn unescape(text: &str) -> String {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let [first, tail @ ..] = rest {
        rest = tail;
        if let (b'%', [high, low, after @ ..]) = (first, tail)
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            bytes.push((high * 16 + low) as u8);
            rest = after;
        } else {
            bytes.push(*first);
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn malformed(what: impl Into<String>) -> Status {
    Status::new(Code::Internal, what)
}

#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

#[cfg(test)]
mod tests;
