//! From a file to a plugin that is ready to serve.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use bytesize::ByteSize;

use super::document::{self, DocumentError};
use crate::model::ManifestError;
use crate::reconcile::{AdmitError, Plugin};
use crate::sandbox::{CompileError, Fault, Guest, LinkError, Sandbox};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read it")]
    Read(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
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
    #[error(transparent)]
    Admit(#[from] AdmitError),
}

pub struct Loaded {
    pub plugin: Plugin,
    pub digest: String,
    pub size: ByteSize,
}

pub async fn load(sandbox: &Arc<Sandbox>, path: &Path) -> Result<Loaded, LoadError> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let spec = document::beside(path, &name)?;
    let wasm = read(path, spec.limits.file_size)?;
    let component = sandbox.compile(&name, &wasm, &spec.limits).await?;
    let guest = Guest::link(sandbox.clone(), &component, spec.limits)?;
    let manifest = guest.describe().await?;
    manifest.check()?;
    Ok(Loaded {
        plugin: Plugin { name: name.into(), guest, manifest, grants: spec.grants, settings: spec.settings },
        digest: format!("sha256:{}", hex::encode(digest(&SHA256, &wasm))),
        size: ByteSize(wasm.len() as u64),
    })
}

fn read(path: &Path, limit: ByteSize) -> Result<Vec<u8>, LoadError> {
    // Asked before opening, which would block on a pipe.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(LoadError::NotAFile);
    }
    if metadata.len() > limit.as_u64() {
        return Err(LoadError::TooLarge(limit));
    }
    let mut wasm = Vec::with_capacity(metadata.len() as usize);
    File::open(path)?.take(metadata.len()).read_to_end(&mut wasm)?;
    Ok(wasm)
}
