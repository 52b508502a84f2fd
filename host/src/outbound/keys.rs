//! Keys and certificates. These are CPU-bound, and twenty times slower inside a guest.

use std::net::IpAddr;

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, RsaKeySize, SanType,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509Name};

use crate::model::Failure;

/// No key or chain comes near this, and the work on one cannot be interrupted.
const LARGEST_PEM: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    algorithm: Algorithm,
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Algorithm {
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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Pkcs1,
    Pkcs8,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SignRequest {
    key: String,
    issuer: Option<Authority>,
    subject: Name,
    not_before: i64,
    not_after: i64,
    serial: Option<String>,
    ca: Option<Constraints>,
    #[serde(default)]
    usages: Vec<Usage>,
    #[serde(default)]
    dns_names: Vec<String>,
    #[serde(default)]
    ip_addresses: Vec<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Authority {
    certificate: String,
    key: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Name {
    #[serde(skip_serializing_if = "Option::is_none")]
    common_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    organization: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Constraints {
    path_length: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Usage {
    DigitalSignature,
    KeyEncipherment,
    CertSign,
    CrlSign,
    ServerAuth,
    ClientAuth,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CertificateFacts {
    subject: Name,
    issuer: Name,
    not_before: i64,
    not_after: i64,
    serial: String,
    is_ca: bool,
    dns_names: Vec<String>,
    ip_addresses: Vec<IpAddr>,
}

/// No variant repeats its input, which may be a key.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the {0} is not PEM of the right kind, or is too large")]
    NotPem(&'static str),
    #[error("the {0} is damaged, encrypted or of an unsupported type")]
    Unreadable(&'static str),
    #[error("only an RSA key has a PKCS#1 encoding")]
    NotRsa,
    #[error("the issuer's key does not belong to its certificate")]
    IssuerMismatch,
    #[error("notBefore and notAfter must be in order, between the years 1970 and 9999")]
    Validity,
    #[error("the serial is not hex of at most 20 bytes")]
    Serial,
    #[error("{0:?} is not an IP address")]
    Address(String),
    #[error(transparent)]
    Crypto(#[from] rcgen::Error),
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Self {
        Failure::invalid(error.to_string())
    }
}

pub fn generate(request: &KeyRequest) -> Result<String, KeyError> {
    let rsa = |size| KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size);
    let key = match request.algorithm {
        Algorithm::Rsa2048 => rsa(RsaKeySize::_2048),
        Algorithm::Rsa3072 => rsa(RsaKeySize::_3072),
        Algorithm::Rsa4096 => rsa(RsaKeySize::_4096),
        Algorithm::EcdsaP256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
        Algorithm::EcdsaP384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384),
        Algorithm::Ed25519 => KeyPair::generate_for(&rcgen::PKCS_ED25519),
    }?;
    if request.encoding != Some(Encoding::Pkcs1) {
        return Ok(key.serialize_pem());
    }
    if key.algorithm() != &rcgen::PKCS_RSA_SHA256 {
        return Err(KeyError::NotRsa);
    }
    let wrapper =
        pkcs8::PrivateKeyInfo::try_from(key.serialized_der()).map_err(|_| KeyError::Unreadable("new key"))?;
    let block = Pem::new("RSA PRIVATE KEY", wrapper.private_key);
    Ok(pem::encode_config(&block, EncodeConfig::new().set_line_ending(LineEnding::LF)))
}

pub fn sign(request: &SignRequest) -> Result<String, KeyError> {
    let key = private_key(&request.key, "key")?;
    let mut params = parameters(request)?;
    let Some(authority) = &request.issuer else { return Ok(params.self_signed(&key)?.pem()) };

    let der = first_block(&authority.certificate, "CERTIFICATE", "issuer's certificate")?;
    let signing_key = private_key(&authority.key, "issuer's key")?;
    let certificate = parse_certificate(&der)?;
    if *certificate.public_key().subject_public_key.data != *signing_key.public_key_raw() {
        return Err(KeyError::IssuerMismatch);
    }
    // An identifier that the issuer's certificate lacks would keep verifiers from finding it.
    let identifier =
        certificate.get_extension_unique(&x509_parser::oid_registry::OID_X509_EXT_SUBJECT_KEY_IDENTIFIER);
    params.use_authority_key_identifier_extension = matches!(identifier, Ok(Some(_)));
    Ok(params.signed_by(&key, &Issuer::from_ca_cert_der(&der.as_slice().into(), signing_key)?)?.pem())
}

fn parameters(request: &SignRequest) -> Result<CertificateParams, KeyError> {
    if !(0..request.not_after).contains(&request.not_before) {
        return Err(KeyError::Validity);
    }
    let time = |seconds| OffsetDateTime::from_unix_timestamp(seconds).map_err(|_| KeyError::Validity);
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (time(request.not_before)?, time(request.not_after)?);
    params.serial_number = Some(serial(request.serial.as_deref())?.into());

    params.distinguished_name = DistinguishedName::new();
    let Name { common_name, organization } = &request.subject;
    for (attribute, value) in [(DnType::OrganizationName, organization), (DnType::CommonName, common_name)] {
        value.as_deref().inspect(|value| params.distinguished_name.push(attribute, *value));
    }
    params.is_ca = request.ca.as_ref().map_or(IsCa::ExplicitNoCa, |ca| {
        IsCa::Ca(ca.path_length.map_or(BasicConstraints::Unconstrained, BasicConstraints::Constrained))
    });
    for usage in &request.usages {
        match usage {
            Usage::DigitalSignature => params.key_usages.push(KeyUsagePurpose::DigitalSignature),
            Usage::KeyEncipherment => params.key_usages.push(KeyUsagePurpose::KeyEncipherment),
            Usage::CertSign => params.key_usages.push(KeyUsagePurpose::KeyCertSign),
            Usage::CrlSign => params.key_usages.push(KeyUsagePurpose::CrlSign),
            Usage::ServerAuth => params.insert_extended_key_usage(ExtendedKeyUsagePurpose::ServerAuth),
            Usage::ClientAuth => params.insert_extended_key_usage(ExtendedKeyUsagePurpose::ClientAuth),
        }
    }
    for name in &request.dns_names {
        params.subject_alt_names.push(SanType::DnsName(name.as_str().try_into()?));
    }
    for address in &request.ip_addresses {
        let address = address.parse().map_err(|_| KeyError::Address(address.clone()))?;
        params.subject_alt_names.push(SanType::IpAddress(address));
    }
    Ok(params)
}

fn serial(stated: Option<&str>) -> Result<Vec<u8>, KeyError> {
    let Some(digits) = stated else {
        let mut random = vec![0; 16];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| rcgen::Error::RingUnspecified)?;
        return Ok(random);
    };
    let padded = if digits.len() % 2 == 1 { format!("0{digits}") } else { digits.to_owned() };
    hex::decode(padded).ok().filter(|bytes| (1..=20).contains(&bytes.len())).ok_or(KeyError::Serial)
}

pub fn inspect(certificate: &str) -> Result<CertificateFacts, KeyError> {
    let der = first_block(certificate, "CERTIFICATE", "certificate")?;
    let certificate = parse_certificate(&der)?;
    let name = |name: &X509Name| Name {
        common_name: name.iter_common_name().find_map(|value| value.as_str().ok()).map(str::to_owned),
        organization: name.iter_organization().find_map(|value| value.as_str().ok()).map(str::to_owned),
    };
    let (mut dns_names, mut ip_addresses) = (Vec::new(), Vec::new());
    let alternatives =
        certificate.subject_alternative_name().map_err(|_| KeyError::Unreadable("certificate"))?;
    for alternative in alternatives.iter().flat_map(|extension| &extension.value.general_names) {
        match *alternative {
            GeneralName::DNSName(name) => dns_names.push(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                ip_addresses.extend(<[u8; 4]>::try_from(bytes).map(IpAddr::from));
                ip_addresses.extend(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            }
            _ => {}
        }
    }
    Ok(CertificateFacts {
        subject: name(certificate.subject()),
        issuer: name(certificate.issuer()),
        not_before: certificate.validity().not_before.timestamp(),
        not_after: certificate.validity().not_after.timestamp(),
        serial: certificate.serial.to_str_radix(16),
        is_ca: certificate.is_ca(),
        dns_names,
        ip_addresses,
    })
}

fn parse_certificate(der: &[u8]) -> Result<X509Certificate<'_>, KeyError> {
    X509Certificate::from_der(der)
        .map(|(_, certificate)| certificate)
        .map_err(|_| KeyError::Unreadable("certificate"))
}

fn private_key(text: &str, what: &'static str) -> Result<KeyPair, KeyError> {
    KeyPair::try_from(first_block(text, "PRIVATE KEY", what)?).map_err(|_| KeyError::Unreadable(what))
}

fn first_block(text: &str, label_end: &str, what: &'static str) -> Result<Vec<u8>, KeyError> {
    Ok(blocks(text.as_bytes(), label_end, what)?.swap_remove(0))
}

/// At least one. Skips other blocks, such as the parameters that OpenSSL writes before an EC key.
pub(super) fn blocks(text: &[u8], label_end: &str, what: &'static str) -> Result<Vec<Vec<u8>>, KeyError> {
    let all = Some(text).filter(|text| text.len() <= LARGEST_PEM).and_then(|text| pem::parse_many(text).ok());
    let fitting = all.into_iter().flatten().filter(|block| block.tag().ends_with(label_end));
    let blocks: Vec<_> = fitting.map(Pem::into_contents).collect();
    if blocks.is_empty() { Err(KeyError::NotPem(what)) } else { Ok(blocks) }
}

#[cfg(test)]
mod tests;
