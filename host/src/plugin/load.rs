//! From a file to a version that is ready to serve.

use std::io;
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use bytesize::ByteSize;

use super::document::{self, DocumentError, Spec};
use super::files::read_file;
use crate::model::{Limits, ManifestError};
use crate::reconcile::{Identity, Policy, Version};
use crate::sandbox::{CompileError, Fault, Guest, LinkError, Sandbox};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read it")]
    Read(#[source] io::Error),
    #[error("it is larger than limits.fileSize ({0})")]
    TooLarge(ByteSize),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("its `describe` failed")]
    Describe(#[from] Fault),
    #[error("its manifest is invalid")]
    Manifest(#[from] ManifestError),
}

/// A version before it is compiled.
pub(super) struct Source {
    pub wasm: Vec<u8>,
    pub identity: Identity,
}

impl Source {
    pub fn read(path: &Path, spec: &Spec) -> Result<Self, LoadError> {
        let wasm = read_file(path, spec.limits.file_size).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => LoadError::TooLarge(spec.limits.file_size),
            _ => LoadError::Read(error),
        })?;
        Ok(Self { identity: Identity { digest: digest_of(&wasm), settings: spec.settings.clone() }, wasm })
    }

    pub async fn compile(
        &self,
        sandbox: &Arc<Sandbox>,
        name: &str,
        limits: &Arc<Limits>,
    ) -> Result<Arc<Version>, LoadError> {
        let guest = Guest::link(sandbox.clone(), &sandbox.compile(name, &self.wasm, limits).await?)?;
        let manifest = guest.describe(limits).await?;
        manifest.check()?;
        Ok(Version::new(guest, manifest, self.identity.clone()).into())
    }
}

pub(super) fn digest_of(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, wasm)))
}

/// A file and the document beside it, for a command that runs no host.
pub struct Loaded {
    pub version: Arc<Version>,
    pub policy: Policy,
    pub size: ByteSize,
}

pub async fn load(sandbox: &Arc<Sandbox>, path: &Path) -> Result<Loaded, LoadError> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let (spec, _) = document::beside(path, &name)?;
    let (source, policy) = (Source::read(path, &spec)?, spec.policy());
    let version = source.compile(sandbox, &name, &policy.limits).await?;
    Ok(Loaded { version, policy, size: ByteSize(source.wasm.len() as u64) })
}
