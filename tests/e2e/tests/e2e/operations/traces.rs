//! Spans, as a stand-in collector on loopback receives them.

use std::future::ready;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use capstan_testbed::{ControlPlane, Host, Server, eventually, fixtures};
use http_body_util::Empty;
use prost::Message;
use serde_json::json;

use super::upstream::ClosedPort;
use crate::host::stage::*;

#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = 1)]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, required, tag = 1)]
    resource: Resource,
    #[prost(message, repeated, tag = 2)]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = 1)]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, repeated, tag = 2)]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Span {
    #[prost(string, tag = 5)]
    name: String,
    #[prost(message, repeated, tag = 9)]
    attributes: Vec<Attribute>,
    #[prost(message, required, tag = 15)]
    status: Status,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = 2)]
    message: String,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(message, required, tag = 2)]
    value: Text,
}

#[derive(Message)]
struct Text {
    #[prost(string, tag = 1)]
    text: String,
}

fn attribute<'a>(attributes: &'a [Attribute], key: &str) -> &'a str {
    attributes.iter().find(|it| it.key == key).map_or("", |it| &it.value.text)
}

type Received = Arc<Mutex<Vec<http::Request<Bytes>>>>;

async fn collector() -> (Server, Received) {
    let received = Received::default();
    let kept = received.clone();
    let server = Server::start(None, move |request| {
        kept.lock().unwrap().push(request);
        ready(http::Response::new(Empty::new()))
    });
    (server.await, received)
}

fn exporting(host: capstan_testbed::HostBuilder, url: &str) -> capstan_testbed::HostBuilder {
    host.env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("OTEL_BSP_SCHEDULE_DELAY", "50").env("NO_PROXY", "*")
}

#[tokio::test]
async fn each_pass_is_a_span_and_a_failed_one_has_its_error_without_secret_values() {
    let (server, received) = collector().await;
    let stage =
        Stage::with(|host| exporting(host, &server.url).env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue"))
            .await;
    stage.api.create(fixtures::secret(&stage.namespace, "s", json!({"k": "hunter2-hunter2"}))).await;
    stage
        .script("leaky", json!([step("get", [secret("s")]), step("panic", [json!("hunter2-hunter2")])]))
        .await;
    let script = stage.script("fine", json!([])).await;
    stage.assert_passes(&script, 2).await;

    let spans_of = |name: &str| -> Vec<Span> {
        let received = received.lock().unwrap();
        let resources = received.iter().flat_map(|it| Export::decode(it.body().clone()).unwrap().resources);
        let resources =
            resources.inspect(|it| assert_eq!(attribute(&it.resource.attributes, "service.name"), "capstan"));
        let spans = resources.flat_map(|it| it.scopes).flat_map(|it| it.spans);
        spans.filter(|span| attribute(&span.attributes, "capstan.object.name") == name).collect()
    };
    let failed = eventually("a failed span", async || {
        spans_of("leaky").into_iter().find(|span| span.status.message.contains("[redacted]"))
    })
    .await;
    assert_eq!(attribute(&failed.attributes, "capstan.result"), "error");
    eventually("both spans", async || spans_of("fine").len() == 2).await;
    let span = spans_of("fine").remove(0);
    let facts = ["plugin", "object.namespace", "result"]
        .map(|key| attribute(&span.attributes, &format!("capstan.{key}")));
    assert_eq!((&*span.name, facts), ("reconcile Script", ["scripted", &stage.namespace, "success"]));

    for request in received.lock().unwrap().iter() {
        assert_eq!(request.uri(), "/v1/traces");
        assert_eq!(request.headers()["x-team"], "blue");
        assert!(!String::from_utf8_lossy(request.body()).contains("hunter2"));
    }
}

#[tokio::test]
async fn a_collector_that_is_away_is_logged_and_holds_nothing_up() {
    let closed = ClosedPort::new();
    let stage = Stage::with(|host| exporting(host, &format!("http://{}", closed.address))).await;
    stage.settle().await;
    stage.host.wait_for_log("the outage", |line| line.message() == "cannot send traces").await;
    stage.settle().await;
    assert!(stage.host.terminate().await.success());
    assert_eq!(stage.host.logs().iter().filter(|line| line.message() == "cannot send traces").count(), 1);
}

#[tokio::test]
async fn a_protocol_that_the_host_does_not_speak_is_refused() {
    let closed = ClosedPort::new();
    let host = exporting(Host::builder(ControlPlane::shared().await), &format!("http://{}", closed.address));
    let host = host.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").spawn().await;
    assert!(!host.wait_for_exit().await.success());
    assert!(host.logs().iter().any(|line| line.text.contains("only http/protobuf")));
}
