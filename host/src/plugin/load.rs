//! From a file to a version that is ready to serve.

use std::io;
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use bytesize::ByteSize;

use super::document::{self, DocumentError, Spec};
use super::files::read_file;
use super::library::Library;
use crate::model::ManifestError;
use crate::reconcile::{Identity, Policy, Version};
use crate::sandbox::{CompileError, Fault, LinkError, Sandbox};
use serde_json::{Map, Value};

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
    #[error("its manifest is larger than a tenant's may be ({0})")]
    LargeManifest(ByteSize),
    #[error("its manifest's rules are too long, or spell out more than {0} actions")]
    AsksTooMuch(usize),
}

impl LoadError {
    /// Whether the same file may load later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Compile(CompileError::OverQuota | CompileError::Io(_)))
    }
}

/// The content of a `.wasm` file.
pub(super) struct Wasm {
    pub bytes: Arc<Vec<u8>>,
    pub digest: String,
}

impl Wasm {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: digest_of(&bytes), bytes: bytes.into() }
    }
}

/// A version before it is compiled.
pub(super) struct Source {
    pub wasm: Wasm,
    pub settings: Map<String, Value>,
}

impl Source {
    pub fn read(path: &Path, spec: &Spec) -> Result<Self, LoadError> {
        let bytes = read_file(path, spec.limits.file_size).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => LoadError::TooLarge(spec.limits.file_size),
            _ => LoadError::Read(error),
        })?;
        Ok(Self { wasm: Wasm::new(bytes), settings: spec.settings.clone() })
    }

    pub fn identity(&self) -> Identity {
        Identity { digest: self.wasm.digest.clone(), settings: self.settings.clone() }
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
    let version = Library::new(sandbox.clone()).load(&source, &name, &policy).await?;
    Ok(Loaded { version, policy, size: ByteSize(source.wasm.bytes.len() as u64) })
}
