//! The `.wasm` files in the plugin folder.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::warn;

use super::document::EXTENSIONS;

pub struct Folder {
    path: PathBuf,
    may_be_empty: bool,
    /// So that each is logged once.
    warnings: BTreeSet<(&'static str, String)>,
}

impl Folder {
    pub fn new(path: PathBuf, may_be_empty: bool) -> Self {
        Self { path, may_be_empty, warnings: BTreeSet::new() }
    }

    /// Each plugin's name and file. `None` if the folder cannot be read.
    pub fn scan(&mut self) -> Option<Vec<(Arc<str>, PathBuf)>> {
        let files = list(&self.path);
        let (mut plugins, mut warnings) = (Vec::new(), BTreeSet::new());
        let ends_in =
            |path: &Path, ends: &[&str]| path.extension().is_some_and(|end| ends.iter().any(|e| end == *e));
        for path in files.iter().flatten() {
            if ends_in(path, &["wasm"]) {
                plugins.push((path.file_stem().unwrap_or_default().to_string_lossy().into(), path.clone()));
            } else if ends_in(path, &EXTENSIONS) && !path.with_extension("wasm").exists() {
                warnings
                    .insert(("ignoring a file with no .wasm of the same name", path.display().to_string()));
            }
        }
        match &files {
            Err(error) => warnings
                .insert(("cannot read the plugin folder", format!("{}: {error}", self.path.display()))),
            Ok(_) if plugins.is_empty() && !self.may_be_empty => {
                warnings.insert(("no .wasm files yet", self.path.display().to_string()))
            }
            Ok(_) => false,
        };
        for (message, path) in warnings.difference(&self.warnings) {
            warn!(path, "{message}");
        }
        self.warnings = warnings;
        files.is_ok().then_some(plugins)
    }
}

/// Editors and ConfigMap volumes keep their own files under hidden names.
fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files =
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
    Ok(files)
}
