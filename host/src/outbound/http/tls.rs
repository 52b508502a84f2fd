//! Who a request says it is, and whom it believes.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::connection::Stream;
use crate::model::{Code, Failure};
use crate::outbound::dial::{authority, bare, unreachable};
use crate::outbound::keys::{KeyError, blocks};

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| rustls::crypto::aws_lc_rs::default_provider().into());
static SYSTEM: LazyLock<Result<rustls_platform_verifier::Verifier, Error>> =
    LazyLock::new(|| rustls_platform_verifier::Verifier::new(PROVIDER.clone()));

/// All in PEM.
#[derive(Clone, Default, PartialEq)]
pub(in crate::outbound) struct Tls {
    /// A certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    pub trust: Trust,
}

#[derive(Clone, Default, PartialEq)]
pub(in crate::outbound) enum Trust {
    #[default]
    System,
    SystemAnd(Vec<u8>),
    Ca(Vec<u8>),
    Pin(Vec<u8>),
    Anyone,
}

impl Tls {
    /// What is left for an origin that a redirect leads to.
    pub(super) fn for_a_stranger(&self) -> Self {
        let trust =
            if matches!(self.trust, Trust::SystemAnd(_)) { self.trust.clone() } else { Trust::System };
        Self { identity: None, trust }
    }

    /// For one connection, so that no session is resumed under another identity.
    pub(super) fn connector(&self, http2: bool) -> Result<Connector, Failure> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| Failure::invalid(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(&self.trust)?));
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let chain = certificates(chain, "client certificate")?;
                let key = blocks(key, "PRIVATE KEY", "client key")?.swap_remove(0);
                let key = PrivateKeyDer::try_from(key).map_err(|_| KeyError::Unreadable("client key"))?;
                builder.with_client_auth_cert(chain, key).map_err(|error| match error {
                    Error::InconsistentKeys(_) => {
                        Failure::invalid("the client key does not belong to the client certificate")
                    }
                    Error::InvalidCertificate(_) => KeyError::Unreadable("client certificate").into(),
                    _ => KeyError::Unreadable("client key").into(),
                })?
            }
        };
        config.alpn_protocols = vec![if http2 { "h2" } else { "http/1.1" }.into()];
        Ok(Connector(Arc::new(config).into()))
    }
}

pub(super) struct Connector(TlsConnector);

impl Connector {
    pub async fn secure(&self, stream: Stream, host: &str, port: u16) -> Result<TlsStream<Stream>, Failure> {
        let name = ServerName::try_from(bare(host).to_owned())
            .map_err(|_| Failure::invalid(format!("no certificate can have the name {host:?}")))?;
        self.0.connect(name, stream).await.map_err(|error| {
            let cause = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(Error::InvalidCertificate(cause)) => match cause {
                    CertificateError::ApplicationVerificationFailure => "it is not the pinned one".to_owned(),
                    CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                        "no trusted CA signed it".to_owned()
                    }
                    other => other.to_string(),
                },
                _ => return unreachable(host, port, format!("the TLS handshake failed: {error}")),
            };
            let server = authority(host, port);
            Failure::new(Code::Untrusted, format!("the certificate of {server} is not trusted: {cause}"))
        })
    }
}

fn certificates(pem: &[u8], what: &'static str) -> Result<Vec<CertificateDer<'static>>, KeyError> {
    Ok(blocks(pem, "CERTIFICATE", what)?.into_iter().map(Into::into).collect())
}

/// Whichever certificate it accepts, the server must still prove that it has the key.
#[derive(Debug)]
enum Verifier {
    System(Option<Arc<WebPkiServerVerifier>>),
    Ca(Arc<WebPkiServerVerifier>),
    Pin(Vec<CertificateDer<'static>>),
    Anyone,
}

impl Verifier {
    fn new(trust: &Trust) -> Result<Self, KeyError> {
        let signed_by = |pem| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(pem, "CA certificate")?);
            let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), PROVIDER.clone());
            builder.build().map_err(|_| KeyError::Unreadable("CA certificate"))
        };
        Ok(match trust {
            Trust::System => Self::System(None),
            Trust::SystemAnd(pem) => Self::System(Some(signed_by(pem)?)),
            Trust::Ca(pem) => Self::Ca(signed_by(pem)?),
            Trust::Pin(pem) => Self::Pin(certificates(pem, "pinned certificate")?),
            Trust::Anyone => Self::Anyone,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let ask = |other: &dyn ServerCertVerifier| {
            other.verify_server_cert(certificate, intermediates, name, ocsp, now)
        };
        // A machine without roots trusts nobody.
        let ask_system = || SYSTEM.as_ref().map_or(Err(CertificateError::UnknownIssuer.into()), |it| ask(it));
        match self {
            Self::System(None) => ask_system(),
            Self::System(Some(ca)) => ask(&**ca).or_else(|error| ask_system().map_err(|_| error)),
            Self::Ca(ca) => ask(&**ca),
            Self::Pin(pinned) if !pinned.contains(certificate) => {
                Err(CertificateError::ApplicationVerificationFailure.into())
            }
            Self::Pin(_) | Self::Anyone => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
