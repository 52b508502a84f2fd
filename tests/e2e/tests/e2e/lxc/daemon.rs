//! The mock daemon, served on loopback with mutual TLS.

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use capstan_testbed::{ClientAuth, Party, Server};
use http_body_util::Full;
use serde_json::{Value, json};

use super::mock::Mock;

/// Sees each request, as `METHOD URL`, after it has taken effect. True means that no reply is sent.
type Hook = Box<dyn FnMut(&Mock, &str) -> bool + Send>;

/// A mock of Incus whose operations end at once. It lasts until it is dropped.
pub struct MockDaemon {
    shared: Arc<Shared>,
    identity: Value,
    _server: Server,
}

struct Shared {
    mock: Mutex<Mock>,
    hook: Mutex<Hook>,
}

impl MockDaemon {
    pub async fn start() -> Self {
        let mut mock = Mock::new("incus");
        mock.seconds = 0;
        let shared = Arc::new(Shared { mock: mock.into(), hook: Mutex::new(Box::new(|_, _| false)) });
        // Like a real daemon's, the certificate does not name the address.
        let [daemon, client] = ["daemon", "client"].map(Party::self_signed);
        let (tls, served) = (daemon.server_config(ClientAuth::Required(&client)), shared.clone());
        let server = Server::start(Some(tls), move |request| served.clone().answer(request)).await;
        let identity = json!({
            "server": server.url,
            "server-crt": daemon.pem(),
            "client-crt": client.pem(),
            "client-key": client.key_pem(),
        });
        Self { shared, identity, _server: server }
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

impl Shared {
    fn current(&self) -> MutexGuard<'_, Mock> {
        let mut mock = self.mock.lock().unwrap();
        mock.advance_to(jiff::Timestamp::now().as_second());
        mock
    }

    async fn answer(self: Arc<Self>, request: http::Request<Bytes>) -> http::Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let headers: Vec<_> = head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
            .collect();
        let (status, body) =
            self.current().answer(head.method.as_str(), &head.uri.to_string(), &headers, &body);
        let is_withheld =
            self.hook.lock().unwrap()(&self.current(), &format!("{} {}", head.method, head.uri));
        if is_withheld {
            return std::future::pending().await;
        }
        http::Response::builder().status(status).body(body.into()).unwrap()
    }
}
