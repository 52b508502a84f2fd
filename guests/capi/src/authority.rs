//! A cluster's certificate authorities, each in a Secret.

use std::time::Duration;

use capstan_sdk::pki::{Algorithm, CertificateRequest, Encoding, Usage};
use capstan_sdk::{Context, Redacted, Secret};

use crate::{Cluster, Halt, Step, secret_text};

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// Machines whose clocks are a little behind must accept a new CA.
const CLOCK_SKEW: Duration = Duration::from_mins(5);
const LIFETIME: Duration = Duration::from_hours(3650 * 24);

/// A CA, as PEM. One that a user supplied is copied as text and never parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authority {
    /// Its certificate.
    pub certificate: String,
    /// Its private key, unless the user keeps that elsewhere.
    pub key: Option<Redacted<String>>,
}

impl Authority {
    /// The CA in this Secret, or none if there is no such Secret.
    pub fn read(cx: &mut Context, name: &str) -> Step<Option<Self>> {
        let Some(secret) = cx.get::<Secret>(name)? else { return Ok(None) };
        let value = |key| {
            let is_set = secret.bytes(key).is_some_and(|value| !value.is_empty());
            is_set.then(|| secret_text(&secret, key).map(String::from)).transpose()
        };
        let incomplete = || Halt::invalid("InvalidSecret", format!("Secret {name} has no {CERTIFICATE}"));
        Ok(Some(Self {
            certificate: value(CERTIFICATE)?.ok_or_else(incomplete)?,
            key: value(KEY)?.map(Redacted::new),
        }))
    }

    /// Makes a CA as the core would, and stages its Secret. The Cluster owns that, so that it
    /// outlives every Machine.
    ///
    /// Stage whatever holds a copy afterwards. If another CA got there first, the plan then stops
    /// here, and the next pass reads that one.
    pub fn create(cx: &mut Context, cluster: &Cluster, name: &str) -> Step<Self> {
        let key = cx.generate_key(Algorithm::Rsa2048, Encoding::Pkcs1)?;
        let request = CertificateRequest::new(&key, cx.now() - CLOCK_SKEW, cx.now() + LIFETIME)
            .common_name("kubernetes")
            .serial(&[0])
            .ca(Some(0))
            .usages(&[Usage::DigitalSignature, Usage::KeyEncipherment, Usage::CertSign]);
        let certificate = cx.sign(&request)?;
        cx.create(
            &cluster.new_secret(name, cluster).with(CERTIFICATE, &*certificate).with(KEY, &**key.expose()),
        );
        Ok(Self { certificate, key: Some(key) })
    }

    /// [`read`](Self::read), or else [`create`](Self::create).
    pub fn read_or_create(cx: &mut Context, cluster: &Cluster, name: &str) -> Step<Self> {
        Self::read(cx, name)?.map_or_else(|| Self::create(cx, cluster, name), Ok)
    }
}
