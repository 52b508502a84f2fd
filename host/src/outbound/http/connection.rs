//! One HTTP/1.1 or HTTP/2 connection, and the route that it was checked for.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use url::{Position, Url};

use super::proxy::Proxy;
use super::{Outgoing, Tls};
use crate::access::Reach;
use crate::model::Failure;
use crate::outbound::deadline::Deadline;
use crate::outbound::dial::{Dialer, authority, unreachable};

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub(super) type Stream = Box<dyn Duplex>;

type Message = Request<Full<Bytes>>;

/// Two requests share a connection only if all of this is equal.
#[derive(PartialEq)]
pub(super) struct Route {
    pub host: String,
    pub port: u16,
    /// `None` for plain HTTP.
    pub tls: Option<Tls>,
    pub http2: bool,
    pub is_proxied: bool,
    pub reach: Reach,
}

impl Route {
    pub fn server(&self) -> String {
        authority(&self.host, self.port)
    }
}

pub(super) struct Connection {
    sender: Sender,
    /// Set if the other end is a proxy that reads each request: where to it is told to send them.
    forwarding: Option<(String, Option<HeaderValue>)>,
    _driver: JoinSet<hyper::Result<()>>,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Connection {
    pub async fn open(
        route: &Route,
        proxy: Option<&Proxy>,
        dialer: &Dialer,
        deadline: Deadline,
    ) -> Result<Self, Failure> {
        let Route { host, port, reach, .. } = route;
        let connector = route.tls.as_ref().map(|tls| tls.connector(route.http2)).transpose()?;
        let mut forwarding = None;
        let connecting = async {
            let Some(proxy) = proxy else {
                return Ok(Box::new(dialer.connect(host, *port, reach).await?) as Stream);
            };
            let target = Proxy::target(route, dialer).await?;
            if route.tls.is_some() || route.http2 {
                return proxy.tunnel(&target, dialer).await;
            }
            forwarding = Some((target, proxy.authorization()));
            proxy.connect(dialer).await
        };
        let mut stream = deadline.bound_connecting((host, *port), connecting).await?;

        let handshakes = async {
            if let Some(connector) = connector {
                let secured = connector.secure(stream, host, *port).await?;
                if route.http2 && secured.get_ref().1.alpn_protocol() != Some(b"h2") {
                    return Err(unreachable(host, *port, "it does not offer HTTP/2"));
                }
                stream = Box::new(secured);
            }
            let (stream, mut driver) = (TokioIo::new(stream), JoinSet::new());
            let failed = |error| unreachable(host, *port, error);
            let sender = if route.http2 {
                let (sender, connection) =
                    http2::handshake(TokioExecutor::new(), stream).await.map_err(failed)?;
                driver.spawn(connection);
                Sender::Http2(sender)
            } else {
                let (sender, connection) = http1::handshake(stream).await.map_err(failed)?;
                driver.spawn(connection);
                Sender::Http1(sender)
            };
            Ok(Self { sender, forwarding, _driver: driver })
        };
        deadline.bound(&route.server(), handshakes).await
    }

    pub async fn is_usable(&mut self) -> bool {
        match &mut self.sender {
            Sender::Http1(sender) => sender.ready().await.is_ok(),
            Sender::Http2(sender) => sender.ready().await.is_ok(),
        }
    }

    /// The request as this connection's other end expects it.
    pub fn phrase(&self, Outgoing { method, url, headers, body, .. }: &Outgoing) -> Result<Message, Failure> {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = match (&self.sender, &self.forwarding) {
            (Sender::Http2(_), _) => url[..Position::AfterQuery].parse::<Uri>(),
            (_, Some((target, _))) => format!("http://{target}{path}").parse(),
            (_, None) => path.parse(),
        };
        let mut message = Request::new(Full::new(body.clone()));
        *message.uri_mut() =
            target.map_err(|error| Failure::invalid(format!("the URL is unusable: {error}")))?;
        (*message.method_mut(), *message.headers_mut()) = (method.clone(), headers.clone());

        if let Sender::Http1(_) = self.sender {
            let headers = message.headers_mut();
            if !headers.contains_key(HOST) {
                headers.insert(HOST, host_header(url)?);
            }
            // Some servers refuse these methods without a length, even if it is zero.
            if [Method::POST, Method::PUT, Method::PATCH].contains(method) {
                headers.insert(CONTENT_LENGTH, body.len().into());
            }
            if let Some((_, Some(authorization))) = &self.forwarding {
                headers.insert(PROXY_AUTHORIZATION, authorization.clone());
            }
        }
        Ok(message)
    }

    pub async fn send(&mut self, message: Message) -> Result<Response<Incoming>, TrySendError<Message>> {
        match &mut self.sender {
            Sender::Http1(sender) => sender.try_send_request(message).await,
            Sender::Http2(sender) => sender.try_send_request(message).await,
        }
    }
}

fn host_header(url: &Url) -> Result<HeaderValue, Failure> {
    let host = &url[Position::BeforeHost..Position::AfterPort];
    host.parse().map_err(|_| Failure::invalid(format!("{host:?} is not a host")))
}
