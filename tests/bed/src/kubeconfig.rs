//! How the bed itself reaches an API server.

use anyhow::{Context, Result};

use crate::background;
pub use crate::local::credentials::Endpoint;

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
