//! Requests to an API server, as bytes. Nothing here logs a body, and nothing is sent twice unless
//! the server turned it away with 429.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Method, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, timeout_at};

use super::budget::{Budget, Share};
use super::call::Call;
use super::lease::{Leadership, Rivals};
use super::pace::{Bucket, Holds};
use super::reply::{decode, no_answer, refusal};
use crate::model::{Code, Failure, Kind, Resource};
use crate::telemetry::{chain, metrics};

const TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const WORKLOAD_TIMEOUT: Duration = Duration::from_secs(9);
pub(super) const USER_AGENT: &str = concat!("capstan/", env!("CARGO_PKG_VERSION"));

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("found no cluster; set KUBECONFIG, or run in a Pod: {0}")]
    Find(String),
    #[error("the kubeconfig's token has a line break or another character that cannot be sent")]
    Token,
    #[error("cannot use the kubeconfig")]
    Use(#[from] kube::Error),
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The server's URL.
    pub address: Arc<str>,
    /// Whether its kubeconfig says `as`, which would add that user's groups to a tenant's.
    pub is_impersonating: bool,
    pub(super) leadership: Arc<Leadership>,
    pub(super) rivals: Arc<Rivals>,
    holds: Arc<Holds>,
    /// The tenant's ServiceAccount that it acts as.
    pub(super) user: Option<Arc<str>>,
    pace: Option<Arc<Bucket>>,
    remote: Option<Arc<Remote>>,
}

/// A workload cluster's server, which is not trusted to answer, nor to stop.
pub(super) struct Remote {
    /// Set by a request that got no answer. Until it is cleared, the others fail at once.
    pub outage: Sender<Option<Failure>>,
    /// For replies that are being read.
    pub replies: Arc<Budget>,
}

/// kube panics on a token that is no header value.
pub(super) fn can_send_token(config: &kube::Config) -> bool {
    let user = serde_json::to_value(&config.auth_info).unwrap_or_default();
    user["token"].as_str().is_none_or(|token| http::HeaderValue::from_str(token).is_ok())
}

impl Api {
    /// Finds the cluster as kubectl does. It sends nothing yet.
    pub async fn from_environment() -> Result<Self, ConnectError> {
        // Only the first line: the rest quotes the kubeconfig, tokens and all.
        let first_line = |error| chain(&error).lines().next().unwrap_or_default().to_owned();
        let mut config = kube::Config::infer().await.map_err(first_line).map_err(ConnectError::Find)?;
        can_send_token(&config).then_some(()).ok_or(ConnectError::Token)?;
        // A write that was sent again behind our back could land twice, or late.
        config.default_retry = false;
        config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(USER_AGENT)));
        let address = config.cluster_url.to_string();
        let is_impersonating =
            config.auth_info.impersonate.is_some() || config.auth_info.impersonate_groups.is_some();
        Ok(Self { is_impersonating, ..Self::from_client(config.try_into()?, &address) })
    }

    /// The client must not retry by itself.
    pub fn from_client(client: kube::Client, address: &str) -> Self {
        let (leadership, rivals, holds, user, pace, remote) = Default::default();
        let address = address.into();
        Self { client, address, is_impersonating: false, leadership, rivals, holds, user, pace, remote }
    }

    /// Another user on the same connections. The server throttles each user apart.
    pub(super) fn acting_as(&self, user: Arc<str>, pace: Arc<Bucket>) -> Self {
        Self { user: Some(user), pace: Some(pace), holds: Arc::default(), ..self.clone() }
    }

    /// A workload cluster, under the same lease and at the same pace.
    pub(super) fn elsewhere(&self, client: kube::Client, remote: Arc<Remote>) -> Self {
        Self { client, remote: Some(remote), user: None, holds: Arc::default(), ..self.clone() }
    }

    /// The Pod's namespace, or that of the kubeconfig's context.
    pub(super) fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Whether this replica may act now.
    pub fn check_leading(&self) -> Result<(), Failure> {
        self.leadership.check()
    }

    pub async fn until_leading(&self) {
        self.leadership.begun().await;
    }

    pub(super) fn check_answering(&self) -> Result<(), Failure> {
        self.remote.as_ref().and_then(|remote| remote.outage.borrow().clone()).map_or(Ok(()), Err)
    }

    /// Whether the server answers at all. This is sent in an outage too.
    pub(super) async fn probe(&self) -> bool {
        let call = Call::new(Method::GET, "/version".to_owned());
        matches!(tokio::time::timeout(self.timeout(), self.exchange(&call)).await, Ok(Ok(_)))
    }

    pub(super) async fn send(&self, call: Call) -> Result<Bytes, Failure> {
        let (body, deadline) = self.request(&call).await?;
        self.before(deadline, self.collect(body)).await
    }

    /// Returns as soon as the reply's headers are in.
    pub(super) async fn open(&self, call: Call) -> Result<Body, Failure> {
        self.request(&call).await.map(|(body, _)| body)
    }

    /// Where the bytes of a reply are counted while they are held, if they are.
    pub(super) fn room_for_reply(&self) -> Option<Share> {
        self.remote.as_ref().map(|remote| remote.replies.share())
    }

    fn timeout(&self) -> Duration {
        if self.remote.is_some() { WORKLOAD_TIMEOUT } else { TIMEOUT }
    }

    /// Gives the body of a success, and the time by which it is due.
    async fn request(&self, call: &Call) -> Result<(Body, Instant), Failure> {
        let patience = Instant::now() + self.timeout() / 4;
        loop {
            self.check_answering()?;
            if let Some(topic) = &call.topic {
                self.holds.wait(topic, patience).await?;
            }
            if let Some(pace) = &self.pace {
                pace.take(1).await;
            }
            // After every wait, and last.
            if call.needs_lease {
                self.check_leading()?;
            }
            let deadline = Instant::now() + self.timeout();
            let reply = self.before(deadline, self.exchange(call)).await;
            if self.remote.is_none() {
                metrics::api_request(&self.address, &call.method, reply.as_ref().ok().map(Response::status));
            }
            let (head, body) = reply?.into_parts();
            if head.status.is_success() {
                return Ok((body, deadline));
            }
            let body = self.before(deadline, self.collect(body)).await.unwrap_or_default();
            let is_held = call.topic.as_ref().is_some_and(|topic| self.holds.note(topic, &head.headers));
            if !is_held || head.status != StatusCode::TOO_MANY_REQUESTS {
                return Err(self.with_remedy(refusal(head.status, &body)));
            }
        }
    }

    async fn exchange(&self, call: &Call) -> Result<Response<Body>, Failure> {
        self.client.send(call.request(self.user.as_deref())?).await.map_err(no_answer)
    }

    async fn collect(&self, mut body: Body) -> Result<Bytes, Failure> {
        let Some(mut room) = self.room_for_reply() else {
            return body.collect_bytes().await.map_err(no_answer);
        };
        let mut bytes = BytesMut::new();
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(no_answer)?.into_data().unwrap_or_default();
            room.add(data.len())?;
            bytes.extend_from_slice(&data);
        }
        Ok(bytes.freeze())
    }

    async fn before<T>(
        &self,
        deadline: Instant,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late = || format!("the API server did not answer within {:?}", self.timeout());
        let result = timeout_at(deadline, step).await.unwrap_or_else(|_| Err(Failure::unavailable(late())));
        if let (Err(failure), Some(remote)) = (&result, &self.remote)
            && matches!(failure.code, Code::Unavailable | Code::Denied)
        {
            remote.outage.send_replace(Some(failure.clone()));
        }
        result
    }

    fn with_remedy(&self, mut failure: Failure) -> Failure {
        if let Some(user) = self.user.as_ref().filter(|_| failure.code == Code::Forbidden) {
            if failure.message.contains(&format!("{user:?} cannot")) {
                failure.message += "; bind a Role with that right to the ServiceAccount";
            } else if failure.message.contains("cannot impersonate") {
                failure.message += "; the host needs that right to run tenants' plugins";
            }
        }
        failure
    }

    pub(super) async fn discover(&self, kind: &Kind) -> Result<Resource, Failure> {
        #[derive(Deserialize)]
        struct Served {
            resources: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            name: String,
            kind: String,
            namespaced: bool,
        }

        let unknown = || Failure::new(Code::UnknownKind, format!("the API server does not serve {kind}"));
        let served: Served = match self.send(Call::discovery(kind)).await {
            Err(failure) if failure.code == Code::UnknownKind => return Err(unknown()),
            reply => decode(&reply?)?,
        };
        let mut entries = served.resources.into_iter();
        let entry = entries
            .find(|entry| entry.kind == *kind.name && !entry.name.contains('/') && entry.name.len() < 256)
            .ok_or_else(unknown)?;
        Ok(Resource { kind: kind.clone(), plural: entry.name, namespaced: entry.namespaced })
    }
}
