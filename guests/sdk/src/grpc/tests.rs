use std::cell::RefCell;
use std::rc::Rc;

use serde_json::json;

use super::testing::{open_stream, received, refusal, reply};
use super::*;
use crate::testing::TestHost;
use crate::{ConfigMap, Controller, Next, Plugin};

/// Makes one call in a pass, and returns what was sent and what came of it.
fn exchange<T: 'static>(
    call: fn(&mut Context, &Call) -> Result<T, Failure>,
    response: Response,
) -> (Request, Result<T, Failure>) {
    let (sent, outcome) = (Rc::new(RefCell::new(None)), Rc::new(RefCell::new(None)));
    let (sent_slot, outcome_slot) = (sent.clone(), outcome.clone());
    let reconcile = move |cx: &mut Context, _: &mut ConfigMap| {
        let request = Call::new("https://a.example:1/", "/a.B/C", b"hi").metadata("Node", "n");
        outcome_slot.replace(Some(call(cx, &request.timeout(Duration::from_secs(3)))));
        Ok(Next::Done)
    };
    let mut host = TestHost::new(Plugin::new("calls", "1").controller(Controller::new("map", reconcile)));
    host.on_http(move |request| {
        sent_slot.replace(Some(request.clone()));
        Ok(response.clone())
    });
    host.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}}));
    host.reconcile("ConfigMap", "m");
    (sent.take().unwrap(), outcome.take().unwrap())
}

fn status_of(response: Response) -> Status {
    match exchange(Context::call_unary, response).1 {
        Err(Failure::Status(status)) => status,
        other => panic!("expected a status, got {other:?}"),
    }
}

#[test]
fn a_unary_call_is_framed_and_carries_its_deadline() {
    let (sent, outcome) = exchange(Context::call_unary, reply(&[b"ho".into()]));
    assert_eq!(outcome.unwrap(), b"ho");
    assert_eq!((&*sent.method, &*sent.url, sent.http2), ("POST", "https://a.example:1/a.B/C", true));
    assert_eq!(sent.body, b"\0\0\0\0\x02hi");
    assert_eq!(received(&sent), ("a.B/C", b"hi".into()));
    let headers = ["grpc-timeout", "te", "node"].map(|name| sent.header_value(name).unwrap());
    assert_eq!(headers, ["3000m", "trailers", "n"]);
}

#[test]
fn a_status_is_read_from_the_headers_or_the_trailers() {
    let status = Status::new(Code::Unauthenticated, "100% refusé");
    assert_eq!(status_of(refusal(&status)), status);

    let mut late = reply(&[vec![]]);
    late.trailers.clear();
    let late = late.with_trailer("grpc-status", "6").with_trailer("grpc-message", "5%z %+1 %4");
    assert_eq!(status_of(late), Status::new(Code::AlreadyExists, "5%z %+1 %4"));
    assert_eq!(status_of(Response::new(200).with_header("grpc-status", "99")).code, Code::Unknown);
}

#[test]
fn what_is_not_grpc_is_never_a_success() {
    assert_eq!(status_of(Response::new(503)).code, Code::Unavailable);
    assert_eq!(status_of(Response::new(200).with_body("<html>")).code, Code::Unknown);

    let mut without_status = reply(&[vec![]]);
    without_status.trailers.clear();
    for (response, cause) in [
        (without_status, "without a status"),
        (reply(&[]), "0 replies"),
        (reply(&[vec![], vec![]]), "2 replies"),
        (reply(&[]).with_body(*b"\0\xff\xff\xff\xffa"), "inside a message"),
        (reply(&[]).with_body(*b"\x01\0\0\0\0"), "compressed"),
    ] {
        let status = status_of(response);
        assert!(status.code == Code::Internal && status.message.contains(cause), "{status}");
    }
}

#[test]
fn an_open_stream_yields_its_whole_messages() {
    let mut response = open_stream(&[vec![], b"one".into(), b"two".into()]);
    response.body.pop();
    let (sent, stream) = exchange(Context::call_stream, response);
    assert_eq!(stream.unwrap(), Stream { messages: vec![vec![], b"one".into()], complete: false });
    assert!(sent.partial && sent.header_value("grpc-timeout").is_none());

    assert!(exchange(Context::call_stream, reply(&[])).1.unwrap().complete);
}
