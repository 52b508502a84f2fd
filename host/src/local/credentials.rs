//! The throwaway keys and tokens of one control plane.

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::process::Scratch;

/// A host's user. People and tests act as another, so that an audit log tells the two apart.
pub const HOST_USER: &str = "host";

/// How a program reaches an API server.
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
            "current-context": "capstan",
            "clusters": [{"name": "capstan", "cluster": {"server": self.url, "certificate-authority-data": ca}}],
            "users": [{"name": "capstan", "user": {"token": token}}],
            "contexts": [{"name": "capstan", "context": {"cluster": "capstan", "user": "capstan"}}],
        });
        format!("{document:#}\n")
    }
}

pub struct Credentials {
    pub endpoint: Endpoint,
    pub admin_token: String,
    pub host_token: String,
}

impl Credentials {
    /// Also writes the files that the API server's flags name.
    pub fn generate(scratch: &Scratch, port: u16) -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.distinguished_name.push(DnType::CommonName, "capstan-local-ca");
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
        scratch.write("ca.crt", ca.pem())?;
        scratch.write("ca.key", ca.key().serialize_pem())?;

        let key = KeyPair::generate()?;
        let serving = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &ca)?;
        scratch.write("tls.crt", serving.pem())?;
        scratch.write("tls.key", key.serialize_pem())?;

        let service_accounts = KeyPair::generate()?;
        scratch.write("sa.key", service_accounts.serialize_pem())?;
        scratch.write("sa.pub", service_accounts.public_key_pem())?;

        let (admin_token, host_token) = (token()?, token()?);
        let users = [(&admin_token, "admin"), (&host_token, HOST_USER)];
        let rows = users.map(|(token, user)| format!("{token},{user},{user},system:masters\n"));
        scratch.write("tokens.csv", rows.concat())?;

        let endpoint = Endpoint {
            url: format!("https://127.0.0.1:{port}"),
            ca_pem: ca.pem(),
            ca_der: ca.der().to_vec(),
        };
        Ok(Self { endpoint, admin_token, host_token })
    }
}

fn token() -> Result<String> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("the system gave no random bytes"))?;
    Ok(hex::encode(bytes))
}
