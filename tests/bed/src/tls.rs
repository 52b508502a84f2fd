//! Certificates for a test's servers and clients.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SignatureAlgorithm};
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

/// A key, and a certificate for one DNS name or IP address.
pub struct Party {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

/// Which client certificates a server takes: a party's own, or those that it has issued.
#[derive(Clone, Copy)]
pub enum ClientAuth<'a> {
    Off,
    Optional(&'a Party),
    Required(&'a Party),
}

impl Party {
    fn new(name: &str, algorithm: &'static SignatureAlgorithm, is_ca: IsCa, issuer: Option<&Self>) -> Self {
        let (key, mut params) =
            (KeyPair::generate_for(algorithm).unwrap(), CertificateParams::new([name.into()]).unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = is_ca;
        let certificate = match issuer {
            Some(ca) => params.signed_by(&key, &Issuer::from_ca_cert_der(&ca.der(), &ca.key).unwrap()),
            None => params.self_signed(&key),
        };
        Self { certificate: certificate.unwrap(), key }
    }

    pub fn authority(name: &str) -> Self {
        Self::new(name, &rcgen::PKCS_ED25519, IsCa::Ca(BasicConstraints::Unconstrained), None)
    }

    /// As a container daemon makes one for itself.
    pub fn self_signed(name: &str) -> Self {
        Self::new(name, &rcgen::PKCS_ECDSA_P384_SHA384, IsCa::ExplicitNoCa, None)
    }

    pub fn issue(&self, name: &str) -> Self {
        Self::new(name, &rcgen::PKCS_ED25519, IsCa::ExplicitNoCa, Some(self))
    }

    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    pub fn der(&self) -> CertificateDer<'static> {
        self.certificate.der().clone()
    }

    pub fn key_pem(&self) -> String {
        self.key.serialize_pem()
    }

    /// For serving as this party, with TLS 1.3 only.
    pub fn server_config(&self, client_auth: ClientAuth) -> ServerConfig {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let trusting = |party: &Self| {
            let mut roots = RootCertStore::empty();
            roots.add(party.der()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        };
        let verifier = match client_auth {
            ClientAuth::Off => WebPkiClientVerifier::no_client_auth(),
            ClientAuth::Optional(party) => trusting(party).allow_unauthenticated().build().unwrap(),
            ClientAuth::Required(party) => trusting(party).build().unwrap(),
        };
        ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![self.der()], self.key.serialize_der().try_into().unwrap())
            .unwrap()
    }
}
