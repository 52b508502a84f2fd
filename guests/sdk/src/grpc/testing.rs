//! The server's side, for handlers of [`TestHost::on_http`](crate::testing::TestHost::on_http).

use super::{CONTENT_TYPE, Status, frame, unframe};
use crate::http::{Request, Response};

/// The method that a request calls, such as `grpc.health.v1.Health/Check`, and its message.
pub fn received(request: &Request) -> (&str, Vec<u8>) {
    let method = request.url.splitn(4, '/').nth(3).expect("the URL names a method");
    let (mut messages, _) = unframe(&request.body).expect("the body is gRPC");
    (method, messages.pop().expect("the body holds a message"))
}

/// These messages, and then `OK`.
pub fn reply(messages: &[Vec<u8>]) -> Response {
    with_messages(messages).with_trailer("grpc-status", "0")
}

/// A stream that is still open after these messages.
pub fn open_stream(messages: &[Vec<u8>]) -> Response {
    with_messages(messages).cut_short()
}

/// A call that fails at once.
pub fn refusal(status: &Status) -> Response {
    let escaped: String = status.message.bytes().map(|byte| format!("%{byte:02X}")).collect();
    with_messages(&[])
        .with_header("grpc-status", (status.code as u8).to_string())
        .with_header("grpc-message", escaped)
}

fn with_messages(messages: &[Vec<u8>]) -> Response {
    let body: Vec<_> = messages.iter().flat_map(|message| frame(message)).collect();
    Response::new(200).with_header("content-type", CONTENT_TYPE).with_body(body)
}
