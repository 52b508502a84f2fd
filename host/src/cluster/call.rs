//! One request to an API server, before it is sent.

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use crate::model::{Failure, Key, Kind, Resource};

const JSON: &str = "application/json";
pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub(super) const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) struct Call {
    pub method: Method,
    url: String,
    accept: &'static str,
    content_type: &'static str,
    body: Bytes,
    /// The calls that one `Retry-After` holds back together. `None` if it is not ours to wait for.
    pub topic: Option<String>,
    /// Whether only the leader may send it.
    pub needs_lease: bool,
}

impl Call {
    pub fn new(method: Method, url: String) -> Self {
        let (topic, needs_lease) = (Some(format!("{method} {url}")), method != Method::GET);
        Self { method, url, accept: JSON, content_type: JSON, body: Bytes::new(), topic, needs_lease }
    }

    pub fn discovery(kind: &Kind) -> Self {
        Self::new(Method::GET, root(kind))
    }

    /// An empty namespace is the whole cluster.
    pub fn collection(method: Method, resource: &Resource, namespace: &str) -> Self {
        let call = Self::new(method, root(&resource.kind)).about(&resource.plural);
        if namespace.is_empty() { call } else { call.below("namespaces").below(namespace) }
            .below(&resource.plural)
    }

    pub fn object(method: Method, resource: &Resource, key: &Key) -> Self {
        Self::collection(method, resource, &key.namespace).below(&key.name)
    }

    fn about(mut self, detail: &str) -> Self {
        self.topic.iter_mut().for_each(|topic| topic.extend([" ", detail]));
        self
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

    /// Narrows a list or a watch to the objects whose field has this value, if there is one.
    pub fn selecting(self, field: &str, value: Option<&str>) -> Self {
        let Some(value) = value else { return self };
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.parameter("fieldSelector", &format!("{field}={value}"))
    }

    pub fn watch(self) -> Self {
        self.about("watch").parameter("watch", "true")
    }

    /// Its 429 is a disruption budget's answer about one Pod, which the plugin should hear at once.
    pub fn eviction(self) -> Self {
        Self { topic: None, ..self.below("eviction") }
    }

    /// For a question that is asked by POST, and for the Lease itself.
    pub fn even_on_standby(self) -> Self {
        Self { needs_lease: false, ..self }
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// Writing to memory cannot fail, and every map's keys are text.
    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: serde_json::to_vec(body).unwrap_or_default().into(), ..self }
    }

    pub fn merge_patch(self, patch: &impl Serialize) -> Self {
        Self { content_type: "application/merge-patch+json", ..self.json(patch) }
    }

    pub fn apply(self, object: &impl Serialize) -> Self {
        Self { content_type: "application/apply-patch+yaml", ..self.json(object) }.parameter("force", "true")
    }

    /// The server adds a ServiceAccount's groups by itself.
    pub fn request(&self, user: Option<&str>) -> Result<http::Request<Body>, Failure> {
        let request = http::Request::builder()
            .method(&self.method)
            .uri(&self.url)
            .header(ACCEPT, self.accept)
            .header(CONTENT_TYPE, self.content_type);
        (user.into_iter().fold(request, |request, user| request.header("impersonate-user", user)))
            .body(Body::from(self.body.clone()))
            .map_err(|error| Failure::invalid(format!("cannot make a request: {error}")))
    }
}

fn root(kind: &Kind) -> String {
    format!("/{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_parameters_stay_text_in_a_url() {
        let resource = Resource { kind: Kind::config_map(), plural: "configmaps".into(), namespaced: true };
        let call = Call::object(Method::GET, &resource, &Key::new("ns", "a?b#c d")).parameter("x", "1&y=2");
        assert_eq!(call.url, "/api/v1/namespaces/ns/configmaps/a%3Fb%23c%20d?x=1%26y%3D2");
        let call = Call::collection(Method::GET, &resource, "").selecting("f", Some("a,g=b"));
        assert_eq!(call.url, "/api/v1/configmaps?fieldSelector=f%3Da%5C%2Cg%5C%3Db");
    }
}
