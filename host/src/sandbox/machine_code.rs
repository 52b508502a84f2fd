//! The disk cache of machine code, by the plugin's digest and the engine's.
//!
//! Its files are run as they are, so the folder must be the host's own. A checksum beside each file
//! catches damage; a damaged file is compiled again.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use aws_lc_rs::digest::{Context, SHA256, digest};
use tempfile::{NamedTempFile, TempDir};
use tracing::warn;
use wasmtime::Engine;
use wasmtime::component::Component;

const UNUSED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(super) struct MachineCode {
    folder: PathBuf,
    engine_digest: u64,
    _temporary: Option<TempDir>,
}

impl MachineCode {
    /// A folder that was named must work. The default one gives way to a temporary one.
    pub fn open(engine: &Engine, named: Option<PathBuf>) -> anyhow::Result<Self> {
        let default = || prepare(&dirs::cache_dir().ok_or(io::ErrorKind::NotFound)?.join("capstan"));
        let (folder, temporary) = match named {
            Some(named) => (
                prepare(&named).with_context(|| format!("cannot use --cache-dir {}", named.display()))?,
                None,
            ),
            None => match default() {
                Ok(folder) => (folder, None),
                Err(error) => {
                    warn!(
                        error = error.to_string(),
                        "no cache folder, so every start compiles; set --cache-dir"
                    );
                    let temporary = TempDir::new().context("nowhere to put machine code; set --cache-dir")?;
                    (prepare(temporary.path())?, Some(temporary))
                }
            },
        };
        remove_unused(&folder);
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { folder, engine_digest: hasher.finish(), _temporary: temporary })
    }

    pub fn entry(&self, wasm: &[u8]) -> Entry<'_> {
        let stem =
            self.folder.join(format!("{}-{:016x}", hex::encode(digest(&SHA256, wasm)), self.engine_digest));
        Entry {
            folder: &self.folder,
            code: stem.with_extension("cwasm"),
            checksum: stem.with_extension("sha256"),
        }
    }
}

/// A subfolder of our own making, since the parent may be a volume that anyone can write to.
fn prepare(parent: &Path) -> io::Result<PathBuf> {
    private_folder(&parent.join("machine-code"))
}

/// Makes a folder that no other user can write to, or checks that it is one.
pub fn private_folder(folder: &Path) -> io::Result<PathBuf> {
    let folder = folder.to_owned();
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let metadata = fs::symlink_metadata(&folder)?;
    if !metadata.is_dir()
        || metadata.uid() != rustix::process::geteuid().as_raw()
        || metadata.mode() & 0o002 != 0
    {
        return Err(io::Error::other(format!("{} is another user's, or open to all", folder.display())));
    }
    NamedTempFile::new_in(&folder)?;
    Ok(folder)
}

fn remove_unused(folder: &Path) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = file
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if age > Some(UNUSED_LIFETIME) {
            let _ = fs::remove_file(file.path());
        }
    }
}

pub(super) struct Entry<'a> {
    folder: &'a Path,
    code: PathBuf,
    checksum: PathBuf,
}

impl Entry<'_> {
    pub fn load(&self, engine: &Engine) -> Option<Component> {
        if fs::read_to_string(&self.checksum).ok()? != checksum(&self.code).ok()? {
            warn!(file = ?self.code, "cached machine code is damaged");
            return None;
        }
        for path in [&self.code, &self.checksum] {
            let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        self.map(engine).ok()
    }

    /// A file for the compiler to write to.
    pub fn begin(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.folder)
    }

    pub fn commit(&self, code: NamedTempFile, engine: &Engine) -> io::Result<wasmtime::Result<Component>> {
        let sum = self.begin()?;
        fs::write(&sum, checksum(code.path())?)?;
        code.persist(&self.code)?;
        sum.persist(&self.checksum)?;
        Ok(self.map(engine))
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check machine code")]
    fn map(&self, engine: &Engine) -> wasmtime::Result<Component> {
        // SAFETY: the file is our own compiler's output, in a folder that other users cannot write
        // to. Files there are replaced by renaming, never changed, so the mapping stays valid.
        unsafe { Component::deserialize_file(engine, &self.code) }
    }
}

fn checksum(path: &Path) -> io::Result<String> {
    let (mut file, mut sum, mut buffer) = (File::open(path)?, Context::new(&SHA256), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(sum.finish())),
            length => sum.update(&buffer[..length]),
        }
    }
}
