//! Plugins in registries and on web servers, and their signatures.
//!
//! Every request goes through [`Fetcher`], so it obeys the same destination rules as a plugin's.

mod artifact;
mod cosign;
mod digest;
mod error;
mod file;
mod key;
mod login;
mod reference;
mod registry;
mod token;

use bytesize::ByteSize;

pub use self::artifact::Artifact;
pub use self::cosign::verify_blob;
pub use self::error::RemoteError;
pub use self::file::{get, unpack};
pub use self::key::PublicKey;
pub use self::login::with_helpers;
use self::reference::Reference;
use self::registry::{Intent, Registry};
use crate::access::Reach;
use crate::outbound::Fetcher;

/// Where an artifact is. It has no `Debug`, since it holds passwords.
#[derive(Clone)]
pub struct Oci {
    pub reference: String,
    pub plain_http: bool,
    pub ca: Option<Vec<u8>>,
    /// A `.dockerconfigjson`.
    pub docker_config: Option<Vec<u8>>,
}

pub struct Pulled {
    pub wasm: Vec<u8>,
    /// The reference by manifest digest.
    pub pinned: String,
}

/// A reference's registry and path, spelled the one way in which policies compare them.
pub fn repository(reference: &str) -> Result<String, RemoteError> {
    Ok(Reference::parse(reference)?.repository())
}

/// The reference by manifest digest. One that has a digest already costs no request.
pub async fn resolve(fetcher: &Fetcher, oci: &Oci, reach: &Reach) -> Result<String, RemoteError> {
    let reference = Reference::parse(&oci.reference)?;
    let digest = match &reference.digest {
        Some(digest) => digest.clone(),
        None => {
            Registry::new(fetcher, oci, &reference, reach, Intent::Pull)?.resolve(reference.tag()).await?
        }
    };
    Ok(reference.pinned(&digest))
}

/// With `keys`, the plugin is fetched only once one of them is seen to have signed its manifest.
pub async fn pull(
    fetcher: &Fetcher,
    oci: &Oci,
    reach: &Reach,
    most: ByteSize,
    keys: &[PublicKey],
) -> Result<Pulled, RemoteError> {
    let reference = Reference::parse(&oci.reference)?;
    let mut registry = Registry::new(fetcher, oci, &reference, reach, Intent::Pull)?;
    let (digest, manifest) = match &reference.digest {
        Some(digest) => (digest.clone(), registry.manifest(digest).await?),
        None => registry.tagged(reference.tag()).await?,
    };
    if !keys.is_empty() {
        cosign::verify_manifest(&mut registry, &digest, keys).await?;
    }
    let manifest = match manifest.wasm_platform()? {
        Some(entry) => registry.manifest(&entry.digest).await?,
        None => manifest,
    };
    let wasm = registry.blob(manifest.wasm_layer()?, most).await?;
    Ok(Pulled { wasm, pinned: reference.pinned(&digest) })
}

/// Gives the reference by manifest digest. The tag moves last, so a broken push changes nothing.
pub async fn push(fetcher: &Fetcher, oci: &Oci, artifact: Artifact) -> Result<String, RemoteError> {
    let reference = Reference::parse(&oci.reference)?;
    if reference.digest.is_some() {
        return Err(reference::malformed(
            &oci.reference,
            "push to a tag; the digest follows from the content",
        ));
    }
    let reach = Reach::anywhere();
    let mut registry = Registry::new(fetcher, oci, &reference, &reach, Intent::Push)?;
    for blob in artifact.blobs {
        registry.put_blob(blob).await?;
    }
    Ok(reference.pinned(&registry.put_manifest(reference.tag(), artifact.manifest).await?))
}
