//! HTTP requests. They are sent at once, and nothing undoes them if the pass then fails.
//!
//! So record the intent first, act in the next pass, make each step safe to repeat, and poll long
//! work with [`Next::After`](crate::Next::After).

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{decode, encode};
use crate::{Context, Credential, Result};

impl Context {
    /// Sends a request to a granted destination. Any status is an answer, not an error.
    pub fn send(&mut self, request: &Request) -> Result<Response> {
        self.imports.send(request)
    }

    /// The addresses that a name has. An address resolves to itself.
    pub fn resolve(&mut self, name: &str) -> Result<Vec<IpAddr>> {
        self.imports.resolve(name)
    }
}

/// A request. `Debug` shows neither its body, its headers' values nor its URL's query.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Request {
    /// Such as `POST`.
    pub method: String,
    /// `http` or `https`, with no user name or password.
    pub url: String,
    /// Names in lower case, and values.
    pub headers: Vec<(String, String)>,
    /// What to send.
    pub body: Vec<u8>,
    /// Whether HTTP/2 is required.
    pub http2: bool,
    /// The client's certificate and key.
    pub identity: Option<Identity>,
    /// Which servers to accept. If none, those that the system's roots vouch for.
    pub trust: Option<Trust>,
    /// Whether the deadline ends the body, and not the call.
    pub partial: bool,
    /// Whether to use the host's proxy.
    pub proxy: bool,
    /// The limit on the whole call. If none, ten seconds.
    pub timeout: Option<Duration>,
    /// The limit on the response's body. If none, 4 MiB.
    pub max_bytes: Option<usize>,
}

/// A TLS client's certificate and private key, in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "as named above")]
pub struct Identity {
    pub certificate: Credential,
    pub key: Credential,
}

/// Which TLS servers to accept. Certificates are in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Trust {
    /// One that chains to one of these certificates, and has the URL's name.
    Ca(Credential),
    /// One that shows one of these very certificates, whatever its name.
    Pin(Credential),
    /// Any.
    Anyone,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            http2: false,
            identity: None,
            trust: None,
            partial: false,
            proxy: false,
            timeout: None,
            max_bytes: None,
        }
    }

    /// A `GET`. It follows up to five redirects.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push(field(name, value));
        self
    }

    /// Sets the body.
    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { body: bytes.into(), ..self }
    }

    /// Sets a JSON body, and a `content-type` unless it has one.
    pub fn json(mut self, value: &impl Serialize) -> Self {
        self.body = json_body(value, &mut self.headers);
        self
    }

    /// Requires HTTP/2.
    pub fn http2(self) -> Self {
        Self { http2: true, ..self }
    }

    /// Shows this certificate to the server.
    pub fn identity(self, certificate: Credential, key: Credential) -> Self {
        Self { identity: Some(Identity { certificate, key }), ..self }
    }

    /// Says which servers to accept, in place of the system's roots.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust: Some(trust), ..self }
    }

    /// At the deadline, returns the body so far. For streams that stay open.
    pub fn partial(self) -> Self {
        Self { partial: true, ..self }
    }

    /// Uses the host's `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub fn through_proxy(self) -> Self {
        Self { proxy: true, ..self }
    }

    /// Limits the whole call.
    pub fn timeout(self, time: Duration) -> Self {
        Self { timeout: Some(time), ..self }
    }

    /// Limits the response's body.
    pub fn max_bytes(self, count: usize) -> Self {
        Self { max_bytes: Some(count), ..self }
    }

    /// The first value of a header.
    pub fn header_value(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }
}

/// A response. `Debug` shows only its status and size. Tests make one with [`Response::new`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names in lower case, and values.
    pub headers: Vec<(String, String)>,
    /// The fields that followed the body.
    pub trailers: Vec<(String, String)>,
    /// What the server sent.
    pub body: Vec<u8>,
    /// False if [`Request::partial`] cut the body short.
    pub complete: bool,
}

impl Response {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }

    /// The first value of a trailer.
    pub fn trailer(&self, name: &str) -> Option<&str> {
        find(&self.trailers, name)
    }

    /// Parses the body. The error quotes none of it.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        decode("the response", &self.body)
    }

    /// A complete response with nothing but a status.
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), trailers: Vec::new(), body: Vec::new(), complete: true }
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push(field(name, value));
        self
    }

    /// Adds a trailer.
    #[must_use]
    pub fn with_trailer(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.trailers.push(field(name, value));
        self
    }

    /// Sets the body.
    #[must_use]
    pub fn with_body(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { body: bytes.into(), ..self }
    }

    /// Sets a JSON body, and a `content-type` unless it has one.
    #[must_use]
    pub fn with_json(mut self, value: &impl Serialize) -> Self {
        self.body = json_body(value, &mut self.headers);
        self
    }

    /// Makes it a stream that was still open at the deadline.
    #[must_use]
    pub fn cut_short(self) -> Self {
        Self { complete: false, ..self }
    }
}

fn field(name: impl Into<String>, value: impl Into<String>) -> (String, String) {
    (name.into().to_ascii_lowercase(), value.into())
}

fn find<'a>(fields: &'a [(String, String)], name: &str) -> Option<&'a str> {
    fields.iter().find(|(its_name, _)| its_name.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}

fn json_body(value: &impl Serialize, headers: &mut Vec<(String, String)>) -> Vec<u8> {
    if find(headers, "content-type").is_none() {
        headers.push(field("content-type", "application/json"));
    }
    encode(value).to_string().into_bytes()
}

/// A URL without the parts that may hold a secret: its user, its query and its fragment.
pub(crate) fn shown(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    [scheme, "://", authority.rsplit('@').next().unwrap_or_default(), path].concat()
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.method).field(&shown(&self.url)).finish_non_exhaustive()
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Response");
        shown.field("status", &self.status).field("bytes", &self.body.len()).finish_non_exhaustive()
    }
}
