//! A guest's `send`.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde_json::{Value, json};

use super::{Client, Outgoing, Tls, Trust};
use crate::model::{Code, Failure};
use crate::outbound::Gate;
use crate::outbound::call::{HttpRequest, Returned, Secrets, TlsRequest, TrustRequest, max_bytes, timeout};
use crate::outbound::deadline::Deadline;

const MOST_HEADERS: usize = 100;

impl Client {
    pub async fn exchange(
        &self,
        (asked, body): (&HttpRequest, Bytes),
        secrets: &Secrets<'_>,
        gate: &Gate<'_>,
        most: u64,
    ) -> Result<Returned, Failure> {
        let method = Method::from_bytes(asked.method.as_bytes())
            .map_err(|_| Failure::invalid(format!("{:?} is not an HTTP method", asked.method)))?;
        let mut request = Outgoing::new(method, &asked.url, header_map(&asked.headers)?, body)?;
        request.tls = asked.tls.as_ref().map(|asked| tls(asked, secrets)).transpose()?.unwrap_or_default();
        (request.http2, request.may_use_proxy) = (asked.http2, asked.proxy);

        let deadline = Deadline::after(timeout(asked.timeout_ms));
        let (mut reply, mut body) = (self.open(request, gate, deadline).await?, Vec::new());
        let complete = match reply.read(&mut body, max_bytes(asked.max_bytes, most), deadline).await {
            Ok(()) => true,
            Err(failure) if asked.partial && failure.code == Code::Timeout => false,
            Err(failure) => return Err(failure),
        };
        let head = json!({
            "status": reply.head.status.as_u16(),
            "headers": pairs(&reply.head.headers),
            "trailers": pairs(&reply.trailers),
            "complete": complete,
        });
        Ok(Returned { body: body.into(), ..Returned::new(&head) })
    }
}

fn header_map(pairs: &[(String, String)]) -> Result<HeaderMap, Failure> {
    if pairs.len() > MOST_HEADERS {
        return Err(Failure::invalid(format!("the request has over {MOST_HEADERS} headers")));
    }
    let parse =
        |(name, value): &(String, String)| match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) => Ok((name, value)),
            (Err(_), _) => Err(Failure::invalid(format!("{name:?} is not a header's name"))),
            (_, Err(_)) => Err(Failure::invalid(format!("the header {name} holds a control character"))),
        };
    pairs.iter().map(parse).collect()
}

fn pairs(headers: &HeaderMap) -> Value {
    let pair = |(name, value): (&HeaderName, &HeaderValue)| {
        json!([name.as_str(), String::from_utf8_lossy(value.as_bytes())])
    };
    headers.iter().map(pair).collect()
}

/// An optional credential that is missing counts as if it had not been named.
fn tls(TlsRequest { identity, trust }: &TlsRequest, secrets: &Secrets) -> Result<Tls, Failure> {
    let identity = match identity.as_ref().map(|it| (it.certificate.value(secrets), it.key.value(secrets))) {
        None | Some((None, None)) => None,
        Some((Some(certificate), Some(key))) => Some((certificate, key)),
        Some(_) => return Err(Failure::invalid("a client certificate and its key are needed together")),
    };
    let trust = trust.as_ref().and_then(|trust| match trust {
        TrustRequest::Ca(ca) => ca.value(secrets).map(Trust::Ca),
        TrustRequest::Pin(pinned) => pinned.value(secrets).map(Trust::Pin),
        TrustRequest::Anyone => Some(Trust::Anyone),
    });
    Ok(Tls { identity, trust: trust.unwrap_or_default() })
}
