//! A web server on loopback, with the paths of the makers' own servers.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use capstan_testbed::{Server, sha256};
use http_body_util::Full;

pub const CNI: &str =
    "/containernetworking/plugins/releases/download/v1.2.0/cni-plugins-linux-amd64-v1.2.0.tgz";
pub const CRICTL: &str =
    "/kubernetes-sigs/cri-tools/releases/download/v1.24.0/crictl-v1.24.0-linux-amd64.tar.gz";

pub fn kubernetes(version: &str, program: &str) -> String {
    format!("/kubernetes-release/release/{version}/bin/linux/amd64/{program}")
}

pub struct Mirror {
    pub server: Server,
    files: Arc<Mutex<HashMap<String, Bytes>>>,
}

impl Mirror {
    pub async fn start() -> Self {
        let files = Arc::<Mutex<HashMap<String, Bytes>>>::default();
        let served = files.clone();
        let server = Server::start(None, move |request| {
            let file = served.lock().unwrap().get(request.uri().path()).cloned();
            let response = http::Response::builder().status(if file.is_some() { 200 } else { 404 });
            ready(response.body(Full::new(file.unwrap_or_default())).unwrap())
        });
        Self { server: server.await, files }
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
