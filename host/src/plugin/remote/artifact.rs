//! The Wasm OCI artifact, as the CNCF lays it out: a manifest, a config, and one `application/wasm` layer.

use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::RemoteError;
use super::digest::Digest;
use crate::model;
use crate::telemetry::shorten;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
/// What tools wrote before the layout was agreed.
const OLDER_LAYERS: [&str; 2] =
    ["application/vnd.wasm.content.layer.v1+wasm", "application/vnd.module.wasm.content.layer.v1+wasm"];

/// A manifest has layers, and an index has manifests.
#[derive(Default, Deserialize)]
pub struct Manifest {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    pub artifact_type: Option<String>,
    annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    architecture: String,
}

impl Descriptor {
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(name).map(String::as_str)
    }
}

impl Manifest {
    pub fn parse(json: &[u8]) -> Result<Self, RemoteError> {
        serde_json::from_slice(json).map_err(|error| {
            let cause = shorten(&error.to_string(), 200);
            RemoteError::Malformed(format!("the registry's answer is not an OCI manifest: {cause}"))
        })
    }

    pub fn layers(&self) -> &[Descriptor] {
        self.layers.as_deref().unwrap_or_default()
    }

    pub fn manifests(&self) -> &[Descriptor] {
        self.manifests.as_deref().unwrap_or_default()
    }

    /// If this is an index, its entry for Wasm.
    pub fn wasm_platform(&self) -> Result<Option<&Descriptor>, RemoteError> {
        let is_wasm =
            |entry: &&Descriptor| entry.platform.as_ref().is_some_and(|it| it.architecture == "wasm");
        match (self.manifests(), &self.manifests().iter().filter(is_wasm).collect::<Vec<_>>()[..]) {
            ([], _) => Ok(None),
            ([only], _) => Ok(Some(only)),
            (_, [only]) => Ok(Some(only)),
            (_, found) => Err(RemoteError::Malformed(format!(
                "it is an index with {} entries for the architecture wasm; name one by its digest",
                found.len()
            ))),
        }
    }

    pub fn wasm_layer(&self) -> Result<&Descriptor, RemoteError> {
        let is_wasm =
            |layer: &&Descriptor| layer.media_type == LAYER || OLDER_LAYERS.contains(&&*layer.media_type);
        if let [only] = self.layers().iter().filter(is_wasm).collect::<Vec<_>>()[..] {
            return Ok(only);
        }
        let types: Vec<_> = self.layers().iter().map(|layer| &layer.media_type).collect();
        Err(RemoteError::Malformed(format!(
            "it is not a Wasm artifact, which has one layer of type {LAYER}: its layers are {}",
            shorten(&format!("{types:?}"), 200)
        )))
    }
}

/// A plugin, ready to push.
pub struct Artifact {
    pub(super) blobs: [Bytes; 2],
    pub(super) manifest: Bytes,
}

impl Artifact {
    /// It is dated 1970, so that the same file has the same digest, and a signature outlasts a second push.
    pub fn new(wasm: Vec<u8>, plugin: &model::Manifest, [imports, exports]: [Vec<String>; 2]) -> Self {
        let layer = Digest::of(&wasm).to_string();
        let config = json!({
            "created": Timestamp::UNIX_EPOCH,
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [layer],
            "component": {"imports": imports, "exports": exports},
        })
        .to_string();
        let mut annotations = json!({"org.opencontainers.image.version": plugin.version});
        if let Some(description) = &plugin.description {
            annotations["org.opencontainers.image.description"] = json!(description);
        }
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": {"mediaType": CONFIG, "digest": Digest::of(config.as_bytes()).to_string(), "size": config.len()},
            "layers": [{
                "mediaType": LAYER,
                "digest": layer,
                "size": wasm.len(),
                // The file's name for `oras pull`, which skips a layer that has none.
                "annotations": {"org.opencontainers.image.title": format!("{}.wasm", plugin.name)},
            }],
            "annotations": annotations,
        });
        Self { blobs: [wasm.into(), config.into()], manifest: manifest.to_string().into() }
    }

    pub fn holds(&self, digest: &str) -> bool {
        Digest::of(&self.blobs[0]).to_string() == digest
    }
}
