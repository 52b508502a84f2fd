//! A Talos CA. Every key is Ed25519.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    PKCS_ED25519,
};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::OrganizationName, "talos");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate_for(&PKCS_ED25519).unwrap()).unwrap())
    }

    /// It refuses a client without a certificate from this CA.
    pub fn server(&self, address: IpAddr) -> ServerTlsConfig {
        let params = CertificateParams::new([address.to_string()]).unwrap();
        let (certificate, key) = self.issue(params, ExtendedKeyUsagePurpose::ServerAuth);
        ServerTlsConfig::new()
            .identity(Identity::from_pem(certificate, key))
            .client_ca_root(Certificate::from_pem(self.0.pem()))
    }

    /// As the bootstrap provider writes it, with Talos's own label on the key.
    pub fn talosconfig(&self) -> String {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::OrganizationName, "os:admin");
        let (certificate, key) = self.issue(params, ExtendedKeyUsagePurpose::ClientAuth);
        let key = key.replace("PRIVATE KEY", "ED25519 PRIVATE KEY");
        let [ca, crt, key] = [self.0.pem(), certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        format!(
            "context: demo\ncontexts:\n    demo:\n        endpoints: []\n        ca: {ca}\n        crt: {crt}\n        key: {key}\n"
        )
    }

    fn issue(&self, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> (String, String) {
        params.extended_key_usages = vec![usage];
        let key = KeyPair::generate_for(&PKCS_ED25519).unwrap();
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }
}
