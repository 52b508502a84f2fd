//! Signatures that cosign made with a key. No transparency log is consulted: the key is the trust.
//!
//! Nothing that leads to a signature is believed. What counts is a signed text that names the digest.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use serde_json::Value;

use super::RemoteError;
use super::artifact::{Descriptor, Manifest};
use super::digest::Digest;
use super::key::{PublicKey, is_signed};
use super::registry::Registry;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const ANY_BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// What cosign 3 gives as a bundle's type in the index under the fallback tag.
const UNTYPED: &str = "application/vnd.oci.empty.v1+json";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// Sets a signature apart from an attestation, such as a scan's report, made with the same key.
const APPROVAL: &str = "https://sigstore.dev/cosign/sign/v1";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";

/// Of each form. The newest are tried.
const MOST_SIGNATURES: usize = 32;
const LARGEST_SIGNATURE: ByteSize = ByteSize::kib(256);

pub async fn verify_manifest(
    registry: &mut Registry<'_>,
    digest: &Digest,
    keys: &[PublicKey],
) -> Result<(), RemoteError> {
    let mut search = Search { registry, digest, keys, has_seen_one: false, obstacle: None };
    if search.in_bundles().await || search.under_the_tag().await {
        return Ok(());
    }
    Err(search.obstacle.unwrap_or_else(|| match search.has_seen_one {
        true => RemoteError::Untrusted(digest.to_string()),
        false => RemoteError::Unsigned(digest.to_string()),
    }))
}

struct Search<'a, 'r> {
    registry: &'a mut Registry<'r>,
    digest: &'a Digest,
    keys: &'a [PublicKey],
    has_seen_one: bool,
    /// What kept a signature from being looked at. It is the answer only if no other one passes.
    obstacle: Option<RemoteError>,
}

impl Search<'_, '_> {
    /// cosign 3's form: bundles that refer to the manifest.
    async fn in_bundles(&mut self) -> bool {
        let index = match self.registry.referrers(self.digest, BUNDLE).await {
            Ok(index) if !index.manifests().is_empty() => index,
            Err(error) if error.is_transient() => {
                self.obstacle = Some(error);
                return false;
            }
            // Registries that lack the referrers API say so in many ways.
            _ => self.tagged("").await,
        };
        let may_be_one = |entry: &&Descriptor| {
            entry.artifact_type.as_ref().is_none_or(|kind| kind.starts_with(ANY_BUNDLE) || kind == UNTYPED)
        };
        for entry in index.manifests().iter().rev().filter(may_be_one).take(MOST_SIGNATURES) {
            let manifest = self.registry.manifest(&entry.digest).await;
            let manifest = self.note(manifest);
            if let Some(layer) =
                manifest.layers().iter().find(|layer| layer.media_type.starts_with(ANY_BUNDLE))
                && bundle_approves(&self.read(layer).await, self.digest, self.keys)
            {
                return true;
            }
            if self.is_down() {
                break;
            }
        }
        false
    }

    /// cosign 2's form: payloads under the tag `sha256-HEX.sig`, each with its signature as an annotation.
    async fn under_the_tag(&mut self) -> bool {
        for layer in self.tagged(".sig").await.layers().iter().rev().take(MOST_SIGNATURES) {
            if let Some(signature) = layer.annotation(SIGNATURE)
                && payload_approves(&self.read(layer).await, signature, self.digest, self.keys)
            {
                return true;
            }
            if self.is_down() {
                break;
            }
        }
        false
    }

    async fn tagged(&mut self, suffix: &str) -> Manifest {
        let found = self.registry.tagged(&format!("sha256-{}{suffix}", self.digest.hex())).await;
        self.note(found.map(|(_, manifest)| manifest))
    }

    async fn read(&mut self, layer: &Descriptor) -> Vec<u8> {
        self.has_seen_one = true;
        match self.registry.blob(layer, LARGEST_SIGNATURE).await {
            // An attestation can be this large, and a signature cannot.
            Err(RemoteError::TooLarge { .. }) => Vec::new(),
            blob => self.note(blob),
        }
    }

    fn note<T: Default>(&mut self, result: Result<T, RemoteError>) -> T {
        result.unwrap_or_else(|error| {
            if !error.is_absence() && !self.is_down() {
                self.obstacle = Some(error);
            }
            T::default()
        })
    }

    fn is_down(&self) -> bool {
        self.obstacle.as_ref().is_some_and(RemoteError::is_transient)
    }
}

fn json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

fn payload_approves(payload: &[u8], signature: &str, digest: &Digest, keys: &[PublicKey]) -> bool {
    is_signed(payload, signature, keys) && {
        let claim = &json(payload)["critical"];
        claim["type"] == "cosign container image signature"
            && claim["image"]["docker-manifest-digest"] == digest.to_string()
    }
}

fn bundle_approves(bundle: &[u8], digest: &Digest, keys: &[PublicKey]) -> bool {
    let envelope = &json(bundle)["dsseEnvelope"];
    let Some(payload) = envelope["payload"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok())
    else {
        return false;
    };
    // DSSE's encoding of what is signed. The type is ours, so an envelope of another type fails.
    let signed =
        [format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len()).as_bytes(), &payload].concat();
    is_signed(&signed, envelope["signatures"][0]["sig"].as_str().unwrap_or_default(), keys) && {
        let statement = json(&payload);
        let mut subjects = statement["subject"].as_array().into_iter().flatten();
        statement["predicateType"] == APPROVAL && subjects.any(|it| it["digest"]["sha256"] == digest.hex())
    }
}

/// Checks what `cosign sign-blob --key` made: a signature in base64, or a bundle of either version.
pub fn verify_blob(bytes: &[u8], signature: &str, keys: &[PublicKey]) -> Result<(), RemoteError> {
    let name = || Digest::of(bytes).to_string();
    let signature = signature.trim();
    if signature.is_empty() {
        return Err(RemoteError::Unsigned(name()));
    }
    let bundle = json(signature.as_bytes());
    let bundled = bundle["messageSignature"]["signature"].as_str().or(bundle["base64Signature"].as_str());
    if bundled.is_none() && signature.starts_with('{') {
        return Err(RemoteError::Invalid("the signature is not a bundle from `cosign sign-blob`".into()));
    }
    is_signed(bytes, bundled.unwrap_or(signature), keys)
        .then_some(())
        .ok_or_else(|| RemoteError::Untrusted(name()))
}

#[cfg(test)]
mod tests {
    use rcgen::{KeyPair, SigningKey};
    use serde_json::json;

    use super::*;

    fn sign(key: &KeyPair, message: &str) -> String {
        BASE64_STANDARD.encode(key.sign(message.as_bytes()).unwrap())
    }

    fn trusting(key: &KeyPair) -> [PublicKey; 1] {
        [PublicKey::from_pem(&key.public_key_pem()).unwrap()]
    }

    #[test]
    fn a_blob_passes_with_each_kind_of_key_and_no_other_blob_or_key_does() {
        let stranger = KeyPair::generate().unwrap();
        for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519, &rcgen::PKCS_RSA_SHA256] {
            let key = KeyPair::generate_for(algorithm).unwrap();
            let signature = sign(&key, "code") + "\n";
            verify_blob(b"code", &signature, &trusting(&key)).unwrap();
            assert!(verify_blob(b"coda", &signature, &trusting(&key)).is_err());
            assert!(verify_blob(b"code", &signature, &trusting(&stranger)).is_err());
            assert!(verify_blob(b"code", &signature, &[]).is_err());
        }
    }

    #[test]
    fn an_attestation_or_another_manifests_signature_approves_nothing() {
        let (key, ours, other) = (KeyPair::generate().unwrap(), Digest::of(b"ours"), Digest::of(b"other"));
        let approves = |subject: &Digest, predicate: &str| {
            let payload =
                json!({"subject": [{"digest": {"sha256": subject.hex()}}], "predicateType": predicate})
                    .to_string();
            let signature = sign(&key, &format!("DSSEv1 28 {STATEMENT} {} {payload}", payload.len()));
            let envelope =
                json!({"payload": BASE64_STANDARD.encode(payload), "signatures": [{"sig": signature}]});
            bundle_approves(json!({"dsseEnvelope": envelope}).to_string().as_bytes(), &ours, &trusting(&key))
        };
        assert!(approves(&ours, APPROVAL));
        assert!(!approves(&other, APPROVAL));
        assert!(!approves(&ours, "https://cosign.sigstore.dev/attestation/vuln/v1"));
    }

    #[test]
    fn a_private_key_is_refused_without_being_quoted() {
        let error = PublicKey::from_pem(&KeyPair::generate().unwrap().serialize_pem()).unwrap_err();
        assert_eq!(error.to_string(), "it is a private key; give the public one, cosign.pub");
    }
}
