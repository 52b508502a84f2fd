//! Keys and certificates, all as PEM. The host does the work, twenty times faster than a guest.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::json::{decode, encode};
use crate::{Context, Redacted, Result};

impl Context {
    /// Makes a private key.
    pub fn generate_key(&mut self, algorithm: Algorithm, encoding: Encoding) -> Result<Redacted<String>> {
        self.imports.generate_key(&json!({"algorithm": algorithm, "encoding": encoding})).map(Redacted::new)
    }

    /// Makes a certificate.
    pub fn sign(&mut self, request: &CertificateRequest) -> Result<String> {
        self.imports.sign(&encode(request))
    }

    /// Reads the first certificate in `pem`.
    pub fn inspect(&mut self, pem: &str) -> Result<CertificateInfo> {
        decode("the host's description of a certificate", &self.imports.inspect(pem)?)
    }
}

/// The kind and size of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "standard names")]
pub enum Algorithm {
    #[serde(rename = "rsa-2048")]
    Rsa2048,
    #[serde(rename = "rsa-3072")]
    Rsa3072,
    #[serde(rename = "rsa-4096")]
    Rsa4096,
    EcdsaP256,
    EcdsaP384,
    Ed25519,
}

/// How a private key is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Encoding {
    /// `RSA PRIVATE KEY`, for RSA only.
    Pkcs1,
    /// `PRIVATE KEY`.
    Pkcs8,
}

/// What a certificate's key may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "standard names")]
pub enum Usage {
    DigitalSignature,
    KeyEncipherment,
    CertSign,
    CrlSign,
    ServerAuth,
    ClientAuth,
}

/// A subject or an issuer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Name {
    /// `CN`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_name: Option<String>,
    /// `O`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
}

/// A certificate to make. It is self-signed unless it is given an issuer.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct CertificateRequest {
    key: Redacted<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    issuer: Option<Issuer>,
    subject: Name,
    not_before: i64,
    not_after: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    serial: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ca: Option<Authority>,
    usages: Vec<Usage>,
    dns_names: Vec<String>,
    ip_addresses: Vec<IpAddr>,
}

#[derive(Clone, Debug, Serialize)]
struct Issuer {
    certificate: String,
    key: Redacted<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Authority {
    #[serde(skip_serializing_if = "Option::is_none")]
    path_length: Option<u8>,
}

impl CertificateRequest {
    /// A certificate for this private key, valid between these times.
    pub fn new(key: &Redacted<String>, not_before: Timestamp, not_after: Timestamp) -> Self {
        Self {
            key: key.clone(),
            issuer: None,
            subject: Name::default(),
            not_before: not_before.as_second(),
            not_after: not_after.as_second(),
            serial: None,
            ca: None,
            usages: Vec::new(),
            dns_names: Vec::new(),
            ip_addresses: Vec::new(),
        }
    }

    /// Signs it with this CA.
    pub fn issuer(self, certificate: impl Into<String>, key: &Redacted<String>) -> Self {
        Self { issuer: Some(Issuer { certificate: certificate.into(), key: key.clone() }), ..self }
    }

    /// Sets the subject's `CN`.
    pub fn common_name(mut self, name: impl Into<String>) -> Self {
        self.subject.common_name = Some(name.into());
        self
    }

    /// Sets the subject's `O`.
    pub fn organization(mut self, name: impl Into<String>) -> Self {
        self.subject.organization = Some(name.into());
        self
    }

    /// Sets the serial number, as big-endian bytes. By default it is random.
    pub fn serial(self, bytes: &[u8]) -> Self {
        Self { serial: Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect()), ..self }
    }

    /// Makes it a CA, with a limit on the number of CAs below it or none.
    pub fn ca(self, path_length: Option<u8>) -> Self {
        Self { ca: Some(Authority { path_length }), ..self }
    }

    /// Adds usages.
    pub fn usages(mut self, usages: &[Usage]) -> Self {
        self.usages.extend(usages);
        self
    }

    /// Adds a DNS name.
    pub fn dns_name(mut self, name: impl Into<String>) -> Self {
        self.dns_names.push(name.into());
        self
    }

    /// Adds an IP address.
    pub fn ip_address(mut self, address: IpAddr) -> Self {
        self.ip_addresses.push(address);
        self
    }
}

/// What a certificate says.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CertificateInfo {
    /// Whom it names.
    pub subject: Name,
    /// Who signed it.
    pub issuer: Name,
    /// When it becomes valid.
    #[serde(deserialize_with = "seconds")]
    pub not_before: Timestamp,
    /// When it expires.
    #[serde(deserialize_with = "seconds")]
    pub not_after: Timestamp,
    /// Its serial number, in hex.
    pub serial: String,
    /// Whether it may sign others.
    pub is_ca: bool,
    /// Its alternative DNS names.
    pub dns_names: Vec<String>,
    /// Its alternative IP addresses.
    pub ip_addresses: Vec<IpAddr>,
}

/// "Never expires" is written as the last second of 9999, which is just past `Timestamp::MAX`.
fn seconds<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    let seconds = i64::deserialize(deserializer)?;
    Ok(Timestamp::from_second(seconds).unwrap_or(if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX }))
}
