//! The host's own HTTP requests, such as those to a registry.

use std::time::Duration;

use bytes::Bytes;

use super::deadline::Deadline;
use super::http::{Client, Outgoing, Trust};
use crate::access::Reach;
use crate::model::Failure;

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Fetcher(Client);

pub struct Fetch<'a> {
    pub request: http::Request<Bytes>,
    pub reach: &'a Reach,
    /// Certificates in PEM to trust beside the system's roots.
    pub ca: Option<&'a [u8]>,
    pub timeout: Duration,
    pub max_bytes: u64,
}

impl Fetcher {
    pub fn new() -> Self {
        Self::default()
    }

    /// Any status is an answer. `GET` and `HEAD` follow redirects, and another origin gets no headers.
    /// The response's extensions hold the `Url` that answered.
    pub async fn fetch(&self, fetch: Fetch<'_>) -> Result<http::Response<Bytes>, Failure> {
        let ((head, body), deadline) = (fetch.request.into_parts(), Deadline::after(fetch.timeout));
        let mut request = Outgoing::new(head.method, &head.uri.to_string(), head.headers, body)?;
        request.tls.trust = fetch.ca.map_or(Trust::System, |ca| Trust::SystemAnd(ca.to_vec()));
        request.may_use_proxy = true;

        let mut reply = self.0.open(request, &|| Ok(fetch.reach.clone()), deadline).await?;
        let mut body = Vec::new();
        reply.read(&mut body, fetch.max_bytes, deadline).await?;
        Ok(http::Response::from_parts(reply.head, body.into()))
    }
}
