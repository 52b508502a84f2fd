//! A stand-in for a hosted registry, with what Debian's lacks: TLS, tokens, a blob store at another
//! origin, and the referrers API. It serves plain files too.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use capstan_testbed::{ClientAuth, Party, Server, digest_of};
use http::{Request, Response};
use http_body_util::Full;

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
    _servers: Vec<Server>,
}

impl Hub {
    pub async fn start() -> Self {
        let identity = Party::self_signed("127.0.0.1");
        let (state, mut servers) = (Arc::<Mutex<State>>::default(), Vec::new());
        for index in 0..3 {
            let served = state.clone();
            let answer = move |request| ready(served.lock().unwrap().answer(index, request).map(Full::new));
            servers.push(Server::start(Some(identity.server_config(ClientAuth::Off)), answer).await);
            state.lock().unwrap().ports[index] = servers[index].port;
        }
        Self { ca: identity.pem(), state, _servers: servers }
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

impl State {
    fn answer(&mut self, server: usize, request: Request<Bytes>) -> Response<Bytes> {
        let (port, (head, body)) = (self.ports[server], request.into_parts());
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
                self.content.insert(format!("{folder}/{}", digest_of(&body)), body.clone());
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
