//! Further versions of a plugin, made from its built file without a compiler.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tokio::sync::Mutex;

use crate::api::expect;
use crate::process::Scratch;
use crate::{Cli, compile_cache, digest_of, plugin_path};

/// The content of a `.wasm` file.
#[derive(Clone)]
pub struct Wasm(Vec<u8>);

impl From<Vec<u8>> for Wasm {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl Wasm {
    /// A guest as it was built. See [`plugin_path`].
    pub fn built(name: &str) -> Self {
        Self(fs::read(plugin_path(name)).expect("reading a built guest"))
    }

    /// Overwrites text, wherever it occurs, with text of the same length, so that no offset moves.
    pub fn patched(mut self, old: &str, new: &str) -> Self {
        assert_eq!(old.len(), new.len(), "{old:?} and {new:?} differ in length");
        let places = self.0.windows(old.len()).enumerate().filter(|(_, window)| *window == old.as_bytes());
        let places: Vec<_> = places.map(|(place, _)| place).collect();
        assert!(!places.is_empty(), "{old:?} does not occur in the guest");
        for place in places {
            self.0[place..][..new.len()].copy_from_slice(new.as_bytes());
        }
        self
    }

    /// Appends an empty custom section, which changes the digest and nothing else.
    pub fn tagged(mut self, tag: &str) -> Self {
        assert!(tag.len() < 127, "the section's size must fit in one byte of LEB128");
        self.0.extend([0, tag.len() as u8 + 1, tag.len() as u8]);
        self.0.extend(tag.bytes());
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// As the host shows it: `sha256:…`.
    pub fn digest(&self) -> String {
        digest_of(&self.0)
    }

    /// Puts it in the shared compile cache.
    pub async fn compiled(self) -> Self {
        self.compile_into(&compile_cache()).await;
        self
    }

    /// Compiles it once in this process, so that tests that start together do not each compile it.
    pub async fn compile_into(&self, cache: &Path) {
        static COMPILED: Mutex<BTreeSet<(PathBuf, String)>> = Mutex::const_new(BTreeSet::new());
        let mut compiled = COMPILED.lock().await;
        if compiled.insert((cache.to_owned(), self.digest())) {
            let scratch = expect(Scratch::new());
            let file = expect(scratch.write("plugin.wasm", &self.0));
            // Its verdict does not matter: some test guests are meant to be refused.
            Cli::new("inspect").arg(file).option("--cache-dir", cache).run().await;
        }
    }
}
