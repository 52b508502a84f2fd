//! How the bed itself reaches an API server.

use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use crate::api::expect;
pub use crate::local::credentials::Endpoint;
use crate::{Api, background};

impl Api {
    /// For the kubeconfig that `capstan dev` writes.
    pub fn from_kubeconfig(path: &Path) -> Self {
        let read = || {
            let file: Value = serde_json::from_slice(&std::fs::read(path)?)?;
            let text = |pointer| file.pointer(pointer).and_then(Value::as_str).context(pointer);
            let ca = BASE64_STANDARD.decode(text("/clusters/0/cluster/certificate-authority-data")?)?;
            let ca_der = CertificateDer::from_pem_slice(&ca)?.to_vec();
            let url = text("/clusters/0/cluster/server")?.to_owned();
            Self::new(&Endpoint { url, ca_pem: String::from_utf8(ca)?, ca_der }, text("/users/0/user/token")?)
        };
        expect(read())
    }
}

impl Endpoint {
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
