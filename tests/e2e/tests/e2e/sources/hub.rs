//! A stand-in for a hosted registry, with what Debian's lacks: TLS, tokens, a blob store at another
//! origin, and the referrers API. It serves plain files too.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::{PASSWORD, basic};

const TOKEN: &str = "a-token";

#[derive(Default)]
pub struct State {
    /// The registry's, the token service's and the blob store's.
    pub ports: [u16; 3],
    /// By path.
    pub content: HashMap<String, Bytes>,
    /// The port and the `authorization` of each request.
    pub logins: Vec<(u16, String)>,
    /// Whether the blob store asks for a login, with a token service of its own.
    pub store_challenges: bool,
}

pub struct Hub {
    pub ca: String,
    pub state: Arc<Mutex<State>>,
    _tasks: JoinSet<()>,
}

pub fn sha256(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, content)))
}

impl Hub {
    pub async fn start() -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        let tls =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap(),
        ));
        let (state, mut tasks) = (Arc::<Mutex<State>>::default(), JoinSet::new());
        for index in 0..3 {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            state.lock().unwrap().ports[index] = listener.local_addr().unwrap().port();
            tasks.spawn(accept(listener, tls.clone(), state.clone()));
        }
        Self { ca: identity.cert.pem(), state, _tasks: tasks }
    }

    pub fn ports(&self) -> [u16; 3] {
        self.state.lock().unwrap().ports
    }

    pub fn registry(&self) -> String {
        format!("127.0.0.1:{}", self.ports()[0])
    }

    pub fn put(&self, path: &str, content: impl Into<Bytes>) {
        self.state.lock().unwrap().content.insert(path.to_owned(), content.into());
    }

    /// Gives a URL that needs no login.
    pub fn host_file(&self, name: &str, content: &[u8]) -> String {
        self.put(&format!("/{name}"), content.to_vec());
        format!("https://127.0.0.1:{}/{name}", self.ports()[2])
    }
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, state: Arc<Mutex<State>>) {
    let (port, mut connections) = (listener.local_addr().unwrap().port(), JoinSet::new());
    loop {
        let (handshake, state) = (tls.accept(listener.accept().await.unwrap().0), state.clone());
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (state, (head, body)) = (state.clone(), request.into_parts());
            async move {
                let body = body.collect().await?.to_bytes();
                Ok::<_, hyper::Error>(state.lock().unwrap().answer(port, &head, body).map(Full::new))
            }
        });
        connections.spawn(async move {
            if let Ok(stream) = handshake.await {
                let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}

impl State {
    fn answer(&mut self, port: u16, head: &Parts, body: Bytes) -> Response<Bytes> {
        let login = head.headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        self.logins.push((port, login.to_owned()));
        let ([_, tokens, store], path) = (self.ports, head.uri.path());
        let bare = |status: u16| Response::builder().status(status).body(Bytes::new()).unwrap();
        let with = |status: u16, name: &str, value: String| {
            Response::builder().status(status).header(name, value).body(Bytes::new()).unwrap()
        };
        let challenge = |port| {
            with(
                401,
                "www-authenticate",
                format!(r#"Bearer realm="https://127.0.0.1:{port}/token",service="hub""#),
            )
        };
        let found =
            self.content.get(path).map_or_else(|| bare(404), |content| Response::new(content.clone()));
        match head.method.as_str() {
            _ if port == tokens && login == format!("Basic {}", basic(PASSWORD)) => {
                Response::new(format!(r#"{{"token": "{TOKEN}"}}"#).into())
            }
            // A careless server, which repeats what it was sent.
            _ if port == tokens => Response::builder().status(401).body(login.to_owned().into()).unwrap(),
            _ if port == store && self.store_challenges => challenge(store),
            _ if port == store => found,
            _ if login != format!("Bearer {TOKEN}") => challenge(tokens),
            "POST" => with(202, "location", format!("{path}1?state=a%3D")),
            "PUT" => {
                let (folder, _) = path.trim_end_matches("/1").rsplit_once('/').unwrap();
                self.content.insert(format!("{folder}/{}", sha256(&body)), body.clone());
                self.content.insert(path.to_owned(), body);
                bare(201)
            }
            _ if path.contains("/blobs/") => {
                with(307, "location", format!("https://127.0.0.1:{store}{path}?pass=1"))
            }
            _ => found,
        }
    }
}
