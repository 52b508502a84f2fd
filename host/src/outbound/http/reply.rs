//! A response whose body is still to be read.

use bytes::Bytes;
use bytesize::ByteSize;
use http::HeaderMap;
use http::response::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::connection::{Connection, Route};
use crate::model::{Code, Failure};
use crate::outbound::deadline::Deadline;
use crate::outbound::pool::Pool;
use crate::telemetry::chain;

pub(in crate::outbound) struct Reply {
    pub head: Parts,
    pub trailers: HeaderMap,
    /// Its host and port.
    pub server: String,
    body: Incoming,
    /// Until the body ends. A reply that is dropped sooner closes its connection.
    borrowed: Option<(Pool<Route, Connection>, Route, Connection)>,
}

impl Reply {
    pub(super) fn new(
        response: http::Response<Incoming>,
        pool: Pool<Route, Connection>,
        route: Route,
        connection: Connection,
    ) -> Self {
        let ((head, body), server) = (response.into_parts(), route.server());
        Self { head, body, server, trailers: HeaderMap::new(), borrowed: Some((pool, route, connection)) }
    }

    /// How long the rest of the body is, if the server said.
    pub fn length(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    /// `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = self.body.frame().await {
            match frame.map_err(|error| broken(&self.server, &error))?.into_data() {
                Ok(data) => return Ok(Some(data)),
                Err(frame) => self.trailers = frame.into_trailers().unwrap_or_default(),
            }
        }
        if let Some((pool, route, connection)) = self.borrowed.take() {
            pool.put(route, connection);
        }
        Ok(None)
    }

    /// After a failure, `body` holds what came before it.
    pub async fn read(&mut self, body: &mut Vec<u8>, most: u64, deadline: Deadline) -> Result<(), Failure> {
        let server = self.server.clone();
        let check = |length: u64| {
            if length <= most {
                return Ok(());
            }
            Err(Failure::new(Code::TooLarge, format!("the answer of {server} is over {}", ByteSize(most))))
        };
        check(self.length().unwrap_or_default())?;
        let reading = async {
            while let Some(chunk) = self.chunk().await? {
                check((body.len() + chunk.len()) as u64)?;
                body.extend_from_slice(&chunk);
            }
            Ok(())
        };
        deadline.bound(&server, reading).await
    }
}

pub(super) fn broken(server: &str, error: &hyper::Error) -> Failure {
    Failure::unavailable(format!("the connection to {server} broke: {}", chain(error)))
}
