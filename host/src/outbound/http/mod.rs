//! An HTTP client that asks for leave before every request, those of redirects too.

mod connection;
mod exchange;
mod outgoing;
mod proxy;
mod reply;
mod tls;

use self::connection::{Connection, Route};
pub(super) use self::outgoing::Outgoing;
use self::proxy::Proxy;
pub(super) use self::reply::Reply;
pub(super) use self::tls::{Tls, Trust};
use super::Gate;
use super::deadline::Deadline;
use super::dial::Dialer;
use super::pool::Pool;
use crate::model::Failure;

const MOST_REDIRECTS: usize = 5;

#[derive(Clone, Default)]
pub(super) struct Client {
    pub dialer: Dialer,
    idle: Pool<Route, Connection>,
}

impl Client {
    /// The deadline holds until the response's head has come.
    pub async fn open(
        &self,
        mut request: Outgoing,
        gate: &Gate<'_>,
        deadline: Deadline,
    ) -> Result<Reply, Failure> {
        let mut reply = self.send(&request, gate, deadline).await?;
        let mut redirects = 0;
        while request.follow(&reply.head)? {
            let redirected = |Failure { code, message }| {
                Failure::new(code, format!("after a redirect from {}: {message}", reply.server))
            };
            redirects += 1;
            if redirects > MOST_REDIRECTS {
                return Err(redirected(Failure::invalid(format!(
                    "there are over {MOST_REDIRECTS} in a row"
                ))));
            }
            reply = self.send(&request, gate, deadline).await.map_err(redirected)?;
        }
        reply.head.extensions.insert(request.url);
        Ok(reply)
    }

    pub fn close_idle(&self) {
        self.idle.clear();
    }

    async fn send(&self, request: &Outgoing, gate: &Gate<'_>, deadline: Deadline) -> Result<Reply, Failure> {
        let (host, port) = request.host_and_port();
        let proxy = request.may_use_proxy.then(|| Proxy::for_url(&request.url)).flatten();
        loop {
            let route = Route {
                host: host.to_owned(),
                port,
                tls: (request.url.scheme() == "https").then(|| request.tls.clone()),
                http2: request.http2,
                is_proxied: proxy.is_some(),
                reach: gate()?,
            };
            let server = route.server();
            let (mut connection, is_reused) = match self.idle.take(&route) {
                Some(connection) => (connection, true),
                None => (Connection::open(&route, proxy.as_ref(), &self.dialer, deadline).await?, false),
            };
            let is_usable = deadline.bound(&server, async { Ok(connection.is_usable().await) }).await?;
            // Connecting takes time, in which the plugin may have lost its leave.
            if (is_reused && !is_usable) || gate()? != route.reach {
                continue;
            }
            let message = connection.phrase(request)?;
            match deadline.bound(&server, async { Ok(connection.send(message).await) }).await? {
                Ok(response) => return Ok(Reply::new(response, self.idle.clone(), route, connection)),
                // The server may have closed an idle connection just then. What it may have got is not resent.
                Err(error) if is_reused && (error.message().is_some() || request.only_reads()) => {}
                Err(error) => return Err(reply::broken(&server, &error.into_error())),
            }
        }
    }
}
