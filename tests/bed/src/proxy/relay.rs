//! The proxy's connections.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::stream::{self, BoxStream, StreamExt};
use http::header::{ACCEPT_ENCODING, CONNECTION, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::{Response, StatusCode};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::{Request, Shared, Switches};

/// Chunks of one watch that wait side by side, so that their delays do not add up.
const MOST_DELAYED: usize = 4096;

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        if let Ok((socket, _)) = listener.accept().await {
            connections.spawn(serve_connection(socket, shared.clone()));
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn serve_connection(socket: TcpStream, shared: Arc<Shared>) {
    let _ = socket.set_nodelay(true);
    let refusals = shared.switches.borrow().refusals;
    shared.traffic().open_connections += 1;
    // An error from `forward` closes the connection with no reply.
    let service = service_fn(|request| forward(request, shared.clone()));
    tokio::select! {
        biased;
        () = shared.until(|switches| switches.refusing || switches.refusals > refusals) => {}
        _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service) => {}
    }
    shared.traffic().open_connections -= 1;
}

async fn forward(incoming: http::Request<Incoming>, shared: Arc<Shared>) -> Result<Response<Chunks>> {
    let (mut head, mut incoming) = incoming.into_parts();
    let mut body = Vec::new();
    while let Some(chunk) = next_chunk(&mut incoming).await? {
        body.extend_from_slice(&chunk);
    }
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
        arrived: Instant::now(),
    };
    let fate = admit(&request, &shared);
    if let Some(seconds) = fate.retry_after {
        let reply = Response::builder().status(StatusCode::TOO_MANY_REQUESTS).header(RETRY_AFTER, seconds);
        return Ok(reply.body(Chunks(stream::empty().boxed()))?);
    }
    if fate.held {
        shared.until(|switches| switches.request_releases > fate.request_releases).await;
    }

    // Without compression, watch events can be read on their way.
    for header in [HOST, CONNECTION, TRANSFER_ENCODING, ACCEPT_ENCODING] {
        head.headers.remove(header);
    }
    let response = shared.upstream.send(http::Request::from_parts(head, body.into())).await?;
    if fate.reply_dropped {
        shared.traffic().dropped_replies += 1;
        bail!("the reply is dropped");
    }

    let (mut head, body) = response.into_parts();
    head.headers.remove(TRANSFER_ENCODING);
    let chunks = if request.is_watch() {
        shared.traffic().expired_watches += usize::from(head.status == StatusCode::GONE);
        let resource = request.path.rsplit('/').next().unwrap_or_default().to_owned();
        let watch = Watch { body, resource, watch_cuts: fate.watch_cuts, unread: Vec::new(), shared };
        let events = stream::try_unfold(watch, Watch::next);
        match fate.delay {
            Some(delay) => events.map(move |event| after(delay, event)).buffered(MOST_DELAYED).boxed(),
            None => events.boxed(),
        }
    } else {
        stream::iter([Ok(body.collect_bytes().await?)]).boxed()
    };
    Ok(Response::from_parts(head, Chunks(chunks)))
}

async fn after<T>(delay: Duration, value: T) -> T {
    tokio::time::sleep(delay).await;
    value
}

/// What is to happen to a request, and the switches' counts at its arrival.
struct Fate {
    held: bool,
    reply_dropped: bool,
    retry_after: Option<u32>,
    delay: Option<Duration>,
    request_releases: u64,
    watch_cuts: u64,
}

fn admit(request: &Request, shared: &Shared) -> Fate {
    let mut traffic = shared.traffic();
    traffic.requests.push(request.clone());
    let held = traffic.requests_to_hold.as_mut().is_some_and(|filter| filter(request));
    if held {
        traffic.held_requests.push(request.clone());
    }
    let matched = traffic.replies_to_drop.iter_mut().position(|filter| filter(request));
    let reply_dropped = matched.map(|index| traffic.replies_to_drop.remove(index)).is_some();
    let matched = traffic.requests_to_throttle.iter_mut().position(|(filter, _)| filter(request));
    let retry_after = matched.map(|index| traffic.requests_to_throttle.remove(index).1);
    let delay =
        traffic.watches_to_delay.as_mut().and_then(|(filter, delay)| filter(request).then_some(*delay));
    let Switches { request_releases, watch_cuts, .. } = *shared.switches.borrow();
    Fate { held, reply_dropped, retry_after, delay, request_releases, watch_cuts }
}

struct Watch {
    body: kube::client::Body,
    resource: String,
    watch_cuts: u64,
    /// The start of an event whose line has not ended yet.
    unread: Vec<u8>,
    shared: Arc<Shared>,
}

impl Watch {
    async fn next(mut self) -> Result<Option<(Bytes, Self)>> {
        let Self { body, resource, watch_cuts, shared, .. } = &mut self;
        let released = async {
            let chunk = next_chunk(body).await;
            shared.until(|switches| !switches.held_resources.contains(resource)).await;
            chunk
        };
        let chunk = tokio::select! {
            biased;
            () = shared.until(|switches| switches.watch_cuts > *watch_cuts) => bail!("the watch is cut"),
            chunk = released => chunk?,
        };
        Ok(chunk.map(|chunk| {
            self.count_expiry(&chunk);
            (chunk, self)
        }))
    }

    fn count_expiry(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.unread.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unread);
                if line.starts_with(br#"{"type":"ERROR""#) {
                    let event: Value = serde_json::from_slice(&line).unwrap_or_default();
                    self.shared.traffic().expired_watches += usize::from(event["object"]["code"] == 410);
                }
            }
        }
    }
}

async fn next_chunk<B: Body<Data = Bytes> + Unpin>(body: &mut B) -> Result<Option<Bytes>, B::Error> {
    let frame = poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)).await.transpose()?;
    Ok(frame.and_then(|frame| frame.into_data().ok()))
}

struct Chunks(BoxStream<'static, Result<Bytes>>);

impl Body for Chunks {
    type Data = Bytes;
    type Error = anyhow::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.0.poll_next_unpin(cx).map_ok(Frame::data)
    }
}
