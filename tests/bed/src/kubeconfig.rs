//! How a program, or the bed itself, reaches an API server.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::background;

#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub ca_pem: String,
    pub ca_der: Vec<u8>,
}

impl Endpoint {
    pub fn kubeconfig(&self, token: &str) -> String {
        let ca = BASE64_STANDARD.encode(&self.ca_pem);
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": {"server": self.url, "certificate-authority-data": ca}}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        });
        format!("{document:#}\n")
    }

    /// A client that adds no credentials and never retries. Use it on the background runtime.
    pub fn client(&self) -> Result<kube::Client> {
        let mut config = kube::Config::new(self.url.parse()?);
        config.root_cert = Some(vec![self.ca_der.clone()]);
        config.read_timeout = None;
        config.default_retry = false;
        let _runtime = background::enter();
        kube::Client::try_from(config).context("making a Kubernetes client")
    }
}
