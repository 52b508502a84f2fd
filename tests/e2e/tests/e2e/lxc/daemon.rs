//! The mock daemon, served on loopback with mutual TLS.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::mock::Mock;

/// Sees each request, as `METHOD URL`, after it has taken effect. True means that no reply is sent.
type Hook = Box<dyn FnMut(&Mock, &str) -> bool + Send>;

/// A mock of Incus whose operations end at once. It lasts until it is dropped.
pub struct MockDaemon {
    shared: Arc<Shared>,
    identity: Value,
    task: JoinHandle<()>,
}

struct Shared {
    mock: Mutex<Mock>,
    hook: Mutex<Hook>,
}

impl MockDaemon {
    pub async fn start() -> Self {
        // Like a real daemon's, the certificate does not name the address.
        let [server, client] =
            ["daemon", "client"].map(|name| generate_simple_self_signed([name.to_owned()]).unwrap());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let identity = json!({
            "server": format!("https://{}", listener.local_addr().unwrap()),
            "server-crt": server.cert.pem(),
            "client-crt": client.cert.pem(),
            "client-key": client.signing_key.serialize_pem(),
        });
        let mut mock = Mock::new("incus");
        mock.seconds = 0;
        let shared = Arc::new(Shared { mock: mock.into(), hook: Mutex::new(Box::new(|_, _| false)) });
        let task = tokio::spawn(serve(listener, acceptor(&server, &client), shared.clone()));
        Self { shared, identity, task }
    }

    /// The `stringData` of an identity Secret.
    pub fn identity(&self) -> Value {
        self.identity.clone()
    }

    pub fn mock(&self) -> MutexGuard<'_, Mock> {
        self.shared.current()
    }

    pub fn withhold_replies(&self, hook: impl FnMut(&Mock, &str) -> bool + Send + 'static) {
        *self.shared.hook.lock().unwrap() = Box::new(hook);
    }
}

impl Drop for MockDaemon {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    fn current(&self) -> MutexGuard<'_, Mock> {
        let mut mock = self.mock.lock().unwrap();
        mock.advance_to(jiff::Timestamp::now().as_second());
        mock
    }

    async fn answer(&self, request: http::Request<Incoming>) -> http::Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let Ok(body) = body.collect().await else { return std::future::pending().await };
        let headers: Vec<_> = head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
            .collect();
        let (status, body) =
            self.current().answer(head.method.as_str(), &head.uri.to_string(), &headers, &body.to_bytes());
        let is_withheld =
            self.hook.lock().unwrap()(&self.current(), &format!("{} {}", head.method, head.uri));
        if is_withheld {
            return std::future::pending().await;
        }
        http::Response::builder().status(status).body(body.into()).unwrap()
    }
}

fn acceptor(server: &CertifiedKey<KeyPair>, client: &CertifiedKey<KeyPair>) -> TlsAcceptor {
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone());
    let config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(
            vec![server.cert.der().clone()],
            server.signing_key.serialize_der().try_into().unwrap(),
        );
    Arc::new(config.unwrap()).into()
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let (acceptor, shared) = (acceptor.clone(), shared.clone());
        connections.spawn(async move {
            let _ = socket.set_nodelay(true);
            let Ok(stream) = acceptor.accept(socket).await else { return };
            let service = service_fn(|request| async { Ok::<_, Infallible>(shared.answer(request).await) });
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}
