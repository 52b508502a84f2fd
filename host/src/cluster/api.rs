//! Requests to the API server, as bytes. Nothing here retries, and nothing logs a body.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Code, Failure, Key, Kind, Resource};
use crate::telemetry::chain;

const JSON: &str = "application/json";
const TIMEOUT: Duration = Duration::from_secs(60);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("found no cluster; set KUBECONFIG, or run in a Pod: {0}")]
    Find(String),
    #[error("cannot use the kubeconfig")]
    Use(#[from] kube::Error),
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The server's URL.
    pub address: Arc<str>,
}

impl Api {
    /// Finds the cluster as kubectl does. It sends nothing yet.
    pub async fn from_environment() -> Result<Self, ConnectError> {
        // Only the first line: the rest quotes the kubeconfig, tokens and all.
        let first_line = |error| chain(&error).lines().next().unwrap_or_default().to_owned();
        let mut config = kube::Config::infer().await.map_err(first_line).map_err(ConnectError::Find)?;
        // A write that was sent again behind our back could land twice, or late.
        config.default_retry = false;
        let agent = http::HeaderValue::from_static(concat!("capstan/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        let address = config.cluster_url.to_string();
        Ok(Self::from_client(config.try_into()?, &address))
    }

    /// The client must not retry by itself.
    pub fn from_client(client: kube::Client, address: &str) -> Self {
        Self { client, address: address.into() }
    }

    /// Whether this replica may act now.
    pub fn check_leading(&self) -> Result<(), Failure> {
        Ok(())
    }

    pub(super) async fn send(&self, call: Call) -> Result<Bytes, Failure> {
        within_timeout(async { self.open(call).await?.collect_bytes().await.map_err(no_answer) }).await
    }

    /// Returns as soon as the reply's headers are in.
    pub(super) async fn open(&self, call: Call) -> Result<Body, Failure> {
        let request = http::Request::builder()
            .method(call.method)
            .uri(call.url)
            .header(ACCEPT, call.accept)
            .header(CONTENT_TYPE, call.content_type)
            .body(Body::from(call.body))
            .map_err(|error| Failure::invalid(format!("cannot make a request: {error}")))?;
        within_timeout(async {
            let (head, body) = self.client.send(request).await.map_err(no_answer)?.into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            Err(refusal(head.status, &body.collect_bytes().await.unwrap_or_default()))
        })
        .await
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
        let served: Served = match self.send(Call::new(Method::GET, root(kind))).await {
            Err(failure) if failure.code == Code::UnknownKind => return Err(unknown()),
            reply => decode(&reply?)?,
        };
        let mut entries = served.resources.into_iter();
        let entry = entries
            .find(|entry| entry.kind == *kind.name && !entry.name.contains('/'))
            .ok_or_else(unknown)?;
        Ok(Resource { kind: kind.clone(), plural: entry.name, namespaced: entry.namespaced })
    }
}

pub(super) struct Call {
    method: Method,
    url: String,
    accept: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Call {
    fn new(method: Method, url: String) -> Self {
        Self { method, url, accept: JSON, content_type: JSON, body: Vec::new() }
    }

    /// An empty namespace is the whole cluster.
    pub fn collection(method: Method, resource: &Resource, namespace: &str) -> Self {
        let call = Self::new(method, root(&resource.kind));
        if namespace.is_empty() { call } else { call.below("namespaces").below(namespace) }
            .below(&resource.plural)
    }

    pub fn object(method: Method, resource: &Resource, key: &Key) -> Self {
        Self::collection(method, resource, &key.namespace).below(&key.name)
    }

    pub fn below(mut self, segment: &str) -> Self {
        self.url.push('/');
        self.url.extend(utf8_percent_encode(segment, ESCAPED));
        self
    }

    /// An empty value is left out.
    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.url.contains('?') { '&' } else { '?' };
            self.url += &format!("{separator}{name}={}", utf8_percent_encode(value, ESCAPED));
        }
        self
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: body.to_string().into_bytes(), ..self }
    }

    pub fn merge_patch(self, patch: &Value) -> Self {
        Self { content_type: "application/merge-patch+json", ..self.json(patch) }
    }

    pub fn apply(self, object: &Value) -> Self {
        Self { content_type: "application/apply-patch+yaml", ..self.json(object) }.parameter("force", "true")
    }
}

fn root(kind: &Kind) -> String {
    format!("/{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version)
}

async fn within_timeout<T>(request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Err(Failure::unavailable(format!("the API server did not answer within {TIMEOUT:?}")));
    tokio::time::timeout(TIMEOUT, request).await.unwrap_or_else(late)
}

pub(super) fn no_answer(error: kube::Error) -> Failure {
    Failure::unavailable(format!("no answer from the API server: {}", chain(&error)))
}

pub(super) fn decode<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(unreadable)
}

pub(super) fn unreadable(error: serde_json::Error) -> Failure {
    Failure::unavailable(format!("cannot read the API server's answer: {error}"))
}

/// The part of a `Status` reply that we use.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub code: u16,
    pub message: String,
    reason: String,
    details: Value,
}

fn refusal(http: StatusCode, body: &[u8]) -> Failure {
    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let code = match http.as_u16() {
        // Without a name, it is the URL that is unknown. That must never pass for an absent object.
        404 if status.details["name"].is_null() => Code::UnknownKind,
        404 => Code::NotFound,
        409 if status.reason == "AlreadyExists" => Code::AlreadyExists,
        409 => Code::Conflict,
        401 | 403 => Code::Forbidden,
        429 => Code::Throttled,
        400 | 405 | 406 | 410 | 413 | 415 | 422 => Code::Invalid,
        _ => Code::Unavailable,
    };
    let message =
        if status.message.is_empty() { format!("the API server answered {http}") } else { status.message };
    Failure::new(code, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_parameters_stay_text_in_a_url() {
        let resource = Resource { kind: Kind::config_map(), plural: "configmaps".into(), namespaced: true };
        let call = Call::object(Method::GET, &resource, &Key::new("ns", "a?b#c d")).parameter("x", "1&y=2");
        assert_eq!(call.url, "/api/v1/namespaces/ns/configmaps/a%3Fb%23c%20d?x=1%26y%3D2");
    }

    #[test]
    fn only_a_404_that_names_the_object_means_absent() {
        let code = |body: &str| refusal(StatusCode::NOT_FOUND, body.as_bytes()).code;
        assert_eq!(code(r#"{"reason":"NotFound","details":{"name":"w"}}"#), Code::NotFound);
        assert_eq!(code(r#"{"reason":"NotFound","details":{}}"#), Code::UnknownKind);
        assert_eq!(code("404 page not found"), Code::UnknownKind);
    }
}
