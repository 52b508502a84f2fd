//! A stand-in for a workload cluster's server that misbehaves. The URL's first segment says how.

use std::convert::Infallible;

use bytes::Bytes;
use capstan_testbed::Server;
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::StreamBody;
use hyper::body::Frame;

use super::*;

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

async fn answer(request: http::Request<Bytes>) -> http::Response<Body> {
    let (vice, path) = request.uri().path()[1..].split_once('/').unwrap();
    let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
    let once = |value: Value| stream::iter([Bytes::from(value.to_string())]).boxed();
    let chunks = match (vice, path, is_watch) {
        ("silent", ..) => std::future::pending().await,
        (_, "api/v1", _) => {
            once(json!({"resources": [{"name": "nodes", "kind": "Node", "namespaced": false}]}))
        }
        ("endless-body", ..) | ("endless-event", _, true) => {
            stream::repeat(Bytes::from(vec![b' '; 1 << 20])).boxed()
        }
        ("endless-list", ..) => {
            let padding = "x".repeat(4 << 20);
            let item =
                format!(r#"{{"metadata": {{"name": "n", "resourceVersion": "1"}}, "spec": "{padding}"}}"#);
            stream::iter([format!(r#"{{"metadata": {{"continue": "more"}}, "items": [{item}]}}"#).into()])
                .boxed()
        }
        _ => once(json!({"metadata": {"resourceVersion": "1"}, "items": []})),
    };
    http::Response::new(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).boxed()))
}

#[tokio::test]
async fn a_server_that_never_answers_or_never_stops_is_an_error_value() {
    let (stage, server) = (stage_with_network(json!({})).await, Server::start(None, answer).await);
    let template = kubeconfig_at(stage.proxy.kubeconfig());
    let mut readers = Vec::new();
    for (vice, code) in [
        ("silent", "unavailable"),
        ("endless-body", "too-large"),
        ("endless-event", "too-large"),
        ("endless-list", "too-large"),
    ] {
        let mut kubeconfig = template.clone();
        kubeconfig["clusters"][0]["cluster"]["server"] = json!(format!("{}/{vice}", server.url));
        kubeconfig["users"][0]["user"] = json!({});
        store_kubeconfig(&stage, vice, &kubeconfig).await;
        readers.push((stage.script(vice, json!([get_node(vice, "n")])).await, code));
    }
    for (reader, code) in readers {
        stage.expect(&reader, "/0/code", json!(code)).await;
    }
    // If each of these waited for the server again, the pass would run out of time.
    let live = with(with(node("n"), cluster("silent")), json!({"live": true}));
    let answers = stage.answers_to("again", json!(vec![step("get", [live]); 20])).await;
    assert!(answers.as_array().unwrap().iter().all(|answer| answer["code"] == "unavailable"), "{answers}");
}
