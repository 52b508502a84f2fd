//! A web server on loopback, with the paths of the makers' own servers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

pub const CNI: &str =
    "/containernetworking/plugins/releases/download/v1.2.0/cni-plugins-linux-amd64-v1.2.0.tgz";
pub const CRICTL: &str =
    "/kubernetes-sigs/cri-tools/releases/download/v1.24.0/crictl-v1.24.0-linux-amd64.tar.gz";

pub fn kubernetes(version: &str, program: &str) -> String {
    format!("/kubernetes-release/release/{version}/bin/linux/amd64/{program}")
}

pub fn sha256(content: &[u8]) -> String {
    hex::encode(digest(&SHA256, content))
}

pub struct Mirror {
    pub port: u16,
    files: Arc<Mutex<HashMap<String, Bytes>>>,
}

impl Mirror {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mirror = Self { port: listener.local_addr().unwrap().port(), files: Arc::default() };
        let files = mirror.files.clone();
        let service = service_fn(move |request: http::Request<_>| {
            let file = files.lock().unwrap().get(request.uri().path()).cloned();
            let response = http::Response::builder().status(if file.is_some() { 200 } else { 404 });
            async { Ok::<_, Infallible>(response.body(Full::new(file.unwrap_or_default())).unwrap()) }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        mirror
    }

    /// Serves a file, and its sum in each place where some maker puts it.
    pub fn publish(&self, path: &str, content: impl Into<Bytes>) {
        let (content, (folder, name)) = (content.into(), path.rsplit_once('/').unwrap());
        let sum = sha256(&content);
        self.put(&format!("{path}.sha256"), sum.clone());
        let lists = [&format!("{name}.sha256sum"), "runc.sha256sum", "sha256sum-amd64.txt"];
        for list in lists {
            self.put(&format!("{folder}/{list}"), format!("{sum}  {name}\n"));
        }
        self.put(path, content);
    }

    pub fn put(&self, path: &str, content: impl Into<Bytes>) {
        self.files.lock().unwrap().insert(path.into(), content.into());
    }
}
