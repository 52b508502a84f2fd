//! A web server with good and bad manners, which is also a proxy to other loopback ports.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ::http::{HeaderMap, Method, Request, Response};
use bytes::Bytes;
use capstan_testbed::{ClientAuth, Party};
use futures::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

#[derive(Clone, Debug)]
pub struct Hit {
    /// The method and the target.
    pub line: String,
    pub headers: HeaderMap,
    pub connection: usize,
    /// The client's certificate.
    pub client: Option<Vec<u8>>,
}

#[derive(Default)]
struct State {
    hits: Mutex<Vec<Hit>>,
    /// For each connection, whether it is open.
    connections: Mutex<Vec<bool>>,
    is_released: watch::Sender<bool>,
}

pub struct Web {
    pub port: u16,
    scheme: &'static str,
    state: Arc<State>,
    _task: JoinSet<()>,
}

impl Web {
    pub async fn start() -> Self {
        Self::with(None).await
    }

    /// It takes clients of `clients_of`, and those with no certificate.
    pub async fn secure(identity: &Party, clients_of: &Party) -> Self {
        let mut config = identity.server_config(ClientAuth::Optional(clients_of));
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        Self::with(Some(config)).await
    }

    async fn with(tls: Option<rustls::ServerConfig>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<State>::default());
        let (scheme, mut task) = (if tls.is_some() { "https" } else { "http" }, JoinSet::new());
        task.spawn(accept(listener, tls.map(|config| Arc::new(config).into()), state.clone()));
        Self { port, scheme, state, _task: task }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://127.0.0.1:{}{path}", self.scheme, self.port)
    }

    pub fn url_by_name(&self, path: &str) -> String {
        self.url(path).replacen("127.0.0.1", "localhost", 1)
    }

    pub fn hits(&self) -> Vec<Hit> {
        self.state.hits.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.hits().into_iter().map(|hit| hit.line).collect()
    }

    pub fn connections(&self) -> Vec<bool> {
        self.state.connections.lock().unwrap().clone()
    }

    /// Lets the requests under `/held` go on.
    pub fn release(&self) {
        self.state.is_released.send_replace(true);
    }
}

/// The body of `/file/SIZE`.
pub fn file(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index % 251) as u8).collect()
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<State>) {
    let mut connections = JoinSet::new();
    for number in 0.. {
        let (stream, tls, state) = (listener.accept().await.unwrap().0, tls.clone(), state.clone());
        state.connections.lock().unwrap().push(true);
        connections.spawn(async move {
            match tls {
                None => serve(stream, number, None, &state).await,
                Some(tls) => {
                    if let Ok(stream) = tls.accept(stream).await {
                        let client = stream.get_ref().1.peer_certificates().map(|chain| chain[0].to_vec());
                        serve(stream, number, client, &state).await;
                    }
                }
            }
            state.connections.lock().unwrap()[number] = false;
        });
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: usize,
    client: Option<Vec<u8>>,
    state: &Arc<State>,
) {
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let (line, headers) = (format!("{} {}", request.method(), request.uri()), request.headers().clone());
        state.hits.lock().unwrap().push(Hit { line, headers, connection, client: client.clone() });
        answer(request, state.is_released.subscribe())
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    // So that the same request gets the same answer.
    builder.http1().auto_date_header(false);
    let _ = builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
}

type Body = UnsyncBoxBody<Bytes, Infallible>;

async fn answer(
    request: Request<Incoming>,
    mut is_released: watch::Receiver<bool>,
) -> io::Result<Response<Body>> {
    let whole = |bytes: Vec<u8>| Full::from(bytes).boxed_unsync();
    let data = |bytes: &'static [u8]| Ok(Frame::data(Bytes::from_static(bytes)));
    let (uri, mut response) = (request.uri().clone(), Response::builder().header("x-served-by", "web"));
    if request.method() == Method::CONNECT {
        let mut target = TcpStream::connect(("127.0.0.1", uri.port_u16().unwrap())).await?;
        tokio::spawn(async move {
            let mut client = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            tokio::io::copy_bidirectional(&mut client, &mut target).await
        });
        return Ok(Response::new(whole(Vec::new())));
    }
    if uri.path().starts_with("/held/") {
        let _ = is_released.wait_for(|is_released| *is_released).await;
    }
    let body = match uri.path().trim_start_matches("/held") {
        "/hang-up" => return Err(io::Error::other("hanging up")),
        "/missing" => {
            response = response.status(404);
            whole(b"no such thing".into())
        }
        path @ ("/redirect" | "/loop") => {
            response = response.status(302).header("location", uri.query().unwrap_or(path));
            whole(Vec::new())
        }
        "/endless" => StreamBody::new(stream::repeat_with(move || data(&[b'x'; 8192]))).boxed_unsync(),
        "/drip" => {
            let drip = move |()| async move {
                tokio::time::sleep(Duration::from_millis(50)).await;
                data(b"x")
            };
            StreamBody::new(stream::repeat(()).then(drip)).boxed_unsync()
        }
        "/stream" => StreamBody::new(stream::iter([data(b"so far")]).chain(stream::pending())).boxed_unsync(),
        "/trailers" => {
            let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 7.into())]);
            StreamBody::new(stream::iter([data(b"message"), Ok(Frame::trailers(trailers))])).boxed_unsync()
        }
        path => match path.strip_prefix("/file/") {
            Some(size) => whole(file(size.parse().unwrap())),
            None => whole(request.collect().await.map_err(io::Error::other)?.to_bytes().into()),
        },
    };
    Ok(response.body(body).unwrap())
}
