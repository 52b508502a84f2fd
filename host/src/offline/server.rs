//! A stand-in API server in memory, for the host's own cache and writer to talk to.
//!
//! Its watches stay silent. Nobody else writes here, and the cache learns of its own writes from the replies.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::kinds::Served;
use super::store::{Place, Refusal, Store};
use super::transcript::{Step, Steps, Write};
use crate::model::{Key, Kind};

#[derive(Clone)]
pub struct Server {
    pub store: Arc<Mutex<Store>>,
    /// The kubeconfig Secret, if this is a workload cluster.
    cluster: Option<String>,
    steps: Steps,
}

/// What a URL's path says after the API version.
struct Route<'a> {
    served: &'a Served,
    key: Key,
    subresource: &'a str,
}

impl Server {
    pub fn new(store: Store, cluster: Option<String>, steps: Steps) -> Self {
        Self { store: Arc::new(Mutex::new(store)), cluster, steps }
    }

    pub fn client(&self) -> kube::Client {
        let server = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let (server, (head, body)) = (server.clone(), request.into_parts());
            async move {
                let body = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
                let (status, answer) = server.answer(&head, body);
                let frames = match answer {
                    Some(json) => {
                        stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from(json.to_string())))])
                            .boxed()
                    }
                    None => stream::pending().boxed(),
                };
                let mut response = Response::new(StreamBody::new(frames));
                *response.status_mut() = status;
                Ok::<_, kube::Error>(response)
            }
        });
        kube::Client::new(service, "default")
    }

    /// No JSON stands for a watch.
    fn answer(&self, head: &Parts, body: Value) -> (StatusCode, Option<Value>) {
        let path: Vec<_> =
            head.uri.path().split('/').skip(1).map(|it| percent_decode_str(it).decode_utf8_lossy()).collect();
        let path: Vec<&str> = path.iter().map(|segment| &**segment).collect();
        let query: HashMap<_, _> =
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
        let unknown = (StatusCode::NOT_FOUND, Some(json!({"message": "the server has no such resource"})));
        let (api_version, rest) = match &path[..] {
            ["api", version, rest @ ..] => (version.to_string(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return unknown,
        };
        let kinds = self.store.lock().kinds.clone();
        if rest.is_empty() {
            let entry =
                |it: &Served| json!({"name": it.plural, "kind": *it.kind.name, "namespaced": it.namespaced});
            return (
                StatusCode::OK,
                Some(json!({"resources": kinds.at(&api_version).map(entry).collect::<Value>()})),
            );
        }
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
            _ => ("", rest),
        };
        let Some(served) = kinds.at(&api_version).find(|served| served.plural == rest[0]) else {
            return unknown;
        };
        let name = rest.get(1).copied().or(body["metadata"]["name"].as_str()).unwrap_or_default();
        let route = Route { served, key: Key::new(namespace, name), subresource: rest.get(2).unwrap_or(&"") };

        let result = match head.method {
            Method::GET if query.contains_key("watch") => return (StatusCode::OK, None),
            Method::GET if name.is_empty() => {
                Ok(self.list(&route, query.get("labelSelector").map_or("", |it| it)))
            }
            Method::GET => self.store.lock().get(Place { served, key: &route.key }),
            _ => self.write(head, &route, &body),
        };
        match result {
            Ok(object) => (StatusCode::OK, Some(object)),
            Err(Refusal { status, reason, message }) => {
                (status, Some(json!({"reason": reason, "message": message, "details": {"name": name}})))
            }
        }
    }

    /// The host narrows by `KEY=VALUE` terms alone, and does all other selecting itself.
    fn list(&self, route: &Route, labels: &str) -> Value {
        let store = self.store.lock();
        let mut items = store.list(&route.served.kind, &route.key.namespace);
        for (label, value) in labels.split(',').filter_map(|term| term.split_once('=')) {
            items.retain(|item| item["metadata"]["labels"][label] == value);
        }
        json!({"metadata": {"resourceVersion": store.version.to_string()}, "items": items})
    }

    fn write(&self, head: &Parts, route: &Route, body: &Value) -> Result<Value, Refusal> {
        let Route { served, key, subresource } = route;
        let (place, mut store) = (Place { served, key }, self.store.lock());
        let is_apply = head.headers.get(CONTENT_TYPE).is_some_and(|it| it == "application/apply-patch+yaml");
        let or_status = |kept: Option<Value>| kept.unwrap_or_else(|| json!({"status": "Success"}));
        let refuse = |message| {
            Err(Refusal { status: StatusCode::METHOD_NOT_ALLOWED, reason: "MethodNotAllowed", message })
        };
        let (operation, result) = match (&head.method, *subresource) {
            (&Method::POST, "")
                if served.kind == Kind::event() && body.get("reportingComponent").is_some() =>
            {
                self.steps.add(Step::Write(Write::event(body)));
                return Ok(body.clone());
            }
            (&Method::POST, "") => ("create", store.create(place, body.clone())),
            (&Method::POST, "eviction") => {
                ("evict", store.delete(place, &body["deleteOptions"]["preconditions"]).map(or_status))
            }
            (&Method::DELETE, "") => ("delete", store.delete(place, &body["preconditions"]).map(or_status)),
            (&Method::PATCH, "") if is_apply => ("apply", store.apply(place, body)),
            (&Method::PATCH, "") => ("patch", store.patch(place, body, false)),
            (&Method::PATCH, "status") if served.has_status => {
                ("patch-status", store.patch(place, body, true))
            }
            (&Method::PATCH, "status") => {
                ("patch-status", refuse(format!("{} has no status subresource", served.kind)))
            }
            (method, _) => {
                return refuse(format!("`capstan try` does not serve {method} {}", head.uri.path()));
            }
        };
        let error = result.as_ref().err().map(|refusal| refusal.message.clone());
        self.steps.add(Step::Write(Write::new(
            operation,
            &served.kind,
            key,
            body,
            self.cluster.clone(),
            error,
        )));
        result
    }
}
