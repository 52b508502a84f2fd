//! A request that is fit to send.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, LOCATION, TRANSFER_ENCODING, UPGRADE, USER_AGENT};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use super::Tls;
use crate::model::{Code, Failure};

const AGENT: HeaderValue = HeaderValue::from_static(concat!("capstan/", env!("CARGO_PKG_VERSION")));

pub(in crate::outbound) struct Outgoing {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub tls: Tls,
    pub http2: bool,
    /// Whether the proxy variables apply.
    pub may_use_proxy: bool,
}

impl Outgoing {
    pub fn new(method: Method, url: &str, mut headers: HeaderMap, body: Bytes) -> Result<Self, Failure> {
        // These would open a tunnel past the grants, or echo the proxy's password.
        if [Method::CONNECT, Method::TRACE].iter().any(|it| it.as_str().eq_ignore_ascii_case(method.as_str()))
        {
            return Err(Failure::invalid(format!("the method {method} is not supported")));
        }
        // A body must end where the host says that it does, or its rest could pass for another request.
        if let Some(name) = [TRANSFER_ENCODING, UPGRADE].iter().find(|name| headers.contains_key(*name)) {
            return Err(Failure::invalid(format!("the header {name} is not supported")));
        }
        if headers.get_all(CONTENT_LENGTH).iter().any(|length| *length != *body.len().to_string()) {
            return Err(Failure::invalid("the header content-length is not the body's length"));
        }
        headers.entry(USER_AGENT).or_insert(AGENT);
        let url = usable(Url::parse(url), "the URL")?;
        Ok(Self { method, url, headers, body, tls: Tls::default(), http2: false, may_use_proxy: false })
    }

    pub fn host_and_port(&self) -> (&str, u16) {
        (self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or_default())
    }

    /// Its URL, without the query.
    pub fn place(&self) -> &str {
        &self.url[..url::Position::AfterPath]
    }

    /// Whether sending it twice, or elsewhere, changes nothing.
    pub(super) fn only_reads(&self) -> bool {
        [Method::GET, Method::HEAD].contains(&self.method)
    }

    /// Becomes the request that a redirect calls for. False if the response is the answer.
    pub(super) fn follow(&mut self, response: &Parts) -> Result<bool, Failure> {
        let is_redirect = self.only_reads() && matches!(response.status.as_u16(), 301..=303 | 307 | 308);
        let Some(location) = response.headers.get(LOCATION).filter(|_| is_redirect) else { return Ok(false) };
        let location = String::from_utf8_lossy(location.as_bytes());
        let next = usable(self.url.join(&location), "the URL of a redirect")?;
        if (self.url.scheme(), next.scheme()) == ("https", "http") {
            return Err(Failure::new(Code::Untrusted, "a redirect from https to plain http is not followed"));
        }
        if next.origin() != self.url.origin() {
            self.headers = HeaderMap::from_iter([(USER_AGENT, AGENT)]);
            (self.body, self.tls) = (Bytes::new(), self.tls.for_a_stranger());
        }
        self.url = next;
        Ok(true)
    }
}

/// No error repeats the URL, which may hold a token.
fn usable(url: Result<Url, url::ParseError>, what: &str) -> Result<Url, Failure> {
    match url {
        Err(error) => Err(Failure::invalid(format!("{what} is not valid: {error}"))),
        Ok(url) if !["http", "https"].contains(&url.scheme()) => {
            Err(Failure::invalid(format!("{what} is neither http nor https")))
        }
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(Failure::invalid(format!("{what} holds a user name or password")))
        }
        Ok(url) => Ok(url),
    }
}
