//! The proxy that the host's environment names. It is the operator's choice, so it needs no grant.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request};
use http_body_util::Empty;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;
use url::Url;

use super::Tls;
use super::connection::{Route, Stream};
use crate::access::Reach;
use crate::model::{Code, Failure};
use crate::outbound::dial::{Dialer, authority, bare};

/// Behind a proxy, the local resolver may know no outside name, and be slow to say so.
const LOOKUP_TIME: Duration = Duration::from_secs(2);

pub(super) struct Proxy(Intercept);

impl Proxy {
    pub fn for_url(url: &Url) -> Option<Self> {
        static RULES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
        RULES.intercept(&url.origin().ascii_serialization().parse().ok()?).map(Self)
    }

    /// What a proxy may be asked to connect to. It resolves names itself, so it gets a name only if the
    /// name is granted, and else an address that is.
    pub async fn target(route: &Route, dialer: &Dialer) -> Result<String, Failure> {
        let (host, port, reach) = (bare(&route.host), route.port, &route.reach);
        if host.parse::<IpAddr>().is_ok() || reach.check_unresolved(host, port).is_err() {
            let addresses = dialer.permitted(host, port, reach).await?;
            return Ok(authority(&addresses[0].to_string(), port));
        }
        if let Ok(Ok(addresses)) = tokio::time::timeout(LOOKUP_TIME, dialer.resolve(host)).await {
            addresses.into_iter().try_for_each(|address| reach.check(host, address, port))?;
        }
        Ok(route.server())
    }

    pub fn authorization(&self) -> Option<HeaderValue> {
        self.0.basic_auth().cloned()
    }

    pub async fn connect(&self, dialer: &Dialer) -> Result<Stream, Failure> {
        let uri = self.0.uri();
        let (connector, usual_port) = match uri.scheme_str() {
            Some("http") => (None, 80),
            Some("https") => (Some(Tls::default().connector(false)?), 443),
            _ => return Err(Failure::invalid("the host's proxy is neither an http nor an https one")),
        };
        let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(usual_port));
        let connecting = async {
            let stream: Stream = Box::new(dialer.connect(host, port, &Reach::anywhere()).await?);
            let Some(connector) = connector else { return Ok(stream) };
            Ok(Box::new(connector.secure(stream, host, port).await?) as Stream)
        };
        connecting
            .await
            .map_err(|failure: Failure| Failure::new(failure.code, format!("the proxy: {failure}")))
    }

    pub async fn tunnel(&self, target: &str, dialer: &Dialer) -> Result<Stream, Failure> {
        let failed = |cause: &dyn std::fmt::Display| {
            Failure::new(Code::Unreachable, format!("the proxy did not connect to {target}: {cause}"))
        };
        let mut request = Request::connect(target).header(HOST, target);
        if let Some(authorization) = self.authorization() {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(|error| failed(&error))?;

        let stream = TokioIo::new(self.connect(dialer).await?);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(stream).await.map_err(|error| failed(&error))?;
        let mut driver = JoinSet::new();
        driver.spawn(connection.with_upgrades());
        let response = sender.send_request(request).await.map_err(|error| failed(&error))?;
        if !response.status().is_success() {
            return Err(failed(&response.status()));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(|error| failed(&error))?)))
    }
}
