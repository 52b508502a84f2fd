//! A signer's public key.

use aws_lc_rs::signature::{self, ParsedPublicKey, UnparsedPublicKey, VerificationAlgorithm};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::RemoteError;

/// cosign 2 hashes with SHA-256 on every curve, and cosign 3 with the curve's own size.
const ALGORITHMS: [&dyn VerificationAlgorithm; 7] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA256_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::RSA_PKCS1_2048_8192_SHA256,
    &signature::ED25519,
];

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey {
    der: Vec<u8>,
}

impl PublicKey {
    pub fn from_pem(text: &str) -> Result<Self, RemoteError> {
        let refuse = |why: &str| Err(RemoteError::Invalid(why.to_owned()));
        if text.contains("PRIVATE KEY") {
            return refuse("it is a private key; give the public one, cosign.pub");
        }
        let der = match &pem::parse_many(text).unwrap_or_default()[..] {
            [block] if block.tag() == "PUBLIC KEY" => block.contents().to_vec(),
            _ => return refuse("it is not one PEM block that starts with -----BEGIN PUBLIC KEY-----"),
        };
        if !ALGORITHMS.iter().any(|algorithm| ParsedPublicKey::new(*algorithm, &der).is_ok()) {
            return refuse("it is not an ECDSA (P-256, P-384, P-521), RSA or Ed25519 public key");
        }
        Ok(Self { der })
    }
}

/// Whether one of the keys made this signature, which is in base64.
pub fn is_signed(message: &[u8], signature: &str, keys: &[PublicKey]) -> bool {
    let Ok(signature) = BASE64_STANDARD.decode(signature.split_whitespace().collect::<String>()) else {
        return false;
    };
    keys.iter().any(|key| {
        ALGORITHMS
            .iter()
            .any(|algorithm| UnparsedPublicKey::new(*algorithm, &key.der).verify(message, &signature).is_ok())
    })
}
