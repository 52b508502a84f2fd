//! The client's side of mutual TLS, from a talosconfig.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_sdk::Credential;
use capstan_user_data::{Yaml, yaml};

#[derive(Clone, Debug)]
pub struct Credentials {
    pub authority: Credential,
    pub certificate: Credential,
    /// As Talos labels it, `ED25519 PRIVATE KEY`. The host takes any label.
    pub key: Credential,
}

impl Credentials {
    /// Reads the current context. The error completes "the talosconfig", and quotes none of it.
    pub fn parse(talosconfig: &str) -> Result<Self, String> {
        let document = yaml::parse(talosconfig).map_err(|_| "is not YAML")?;
        let context = (document.text_at("context"))
            .and_then(|name| child(child(&document, "contexts")?, name))
            .ok_or("does not have the context that it names")?;
        let pem = |key| {
            let encoded: String = context.text_at(key).unwrap_or_default().split_whitespace().collect();
            let text = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let text = text.filter(|text| text.contains("-----BEGIN "));
            text.map(Credential::text).ok_or_else(|| format!("has no {key} that is base64 of PEM"))
        };
        Ok(Self { authority: pem("ca")?, certificate: pem("crt")?, key: pem("key")? })
    }
}

fn child<'a>(parent: &'a Yaml, key: &str) -> Option<&'a Yaml> {
    let Yaml::Map(map) = parent else { return None };
    map.get(key)
}
