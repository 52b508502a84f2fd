//! Serves the plugins in a folder. A bad file is refused by name and stops no other.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::StreamExt;
use tracing::{error, info, warn};

use super::document::EXTENSIONS;
use super::load::{LoadError, Loaded, load};
use crate::reconcile::Reconciler;
use crate::sandbox::Sandbox;
use crate::telemetry::{chain, shorten};

const LOADED_AT_ONCE: usize = 8;

pub struct Folder {
    /// Sorted, so that of two plugins for one kind the same one always wins.
    plugins: Vec<PathBuf>,
}

impl Folder {
    pub fn scan(folder: &Path) -> io::Result<Self> {
        let mut files =
            std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        // Editors and ConfigMap volumes keep their own files under hidden names.
        files.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
        files.sort();
        let ends_in =
            |path: &Path, ends: &[&str]| path.extension().is_some_and(|end| ends.iter().any(|e| end == *e));
        let (plugins, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|path| ends_in(path, &["wasm"]));
        for stray in others.iter().filter(|path| ends_in(path, &EXTENSIONS)) {
            if !plugins.contains(&stray.with_extension("wasm")) {
                warn!(file = stray.display().to_string(), "ignoring a file with no .wasm of the same name");
            }
        }
        if plugins.is_empty() {
            warn!(folder = folder.display().to_string(), "no .wasm files, so there is nothing to run");
        }
        Ok(Self { plugins })
    }

    pub async fn serve(&self, sandbox: &Arc<Sandbox>, reconciler: &Reconciler) {
        let loads = self.plugins.iter().map(|path| async move { (path, load(sandbox, path).await) });
        let mut loads = futures::stream::iter(loads).buffered(LOADED_AT_ONCE);
        let mut started = 0;
        while let Some((path, loaded)) = loads.next().await {
            match loaded.and_then(|loaded| admit(reconciler, loaded)) {
                Ok(()) => started += 1,
                Err(error) => {
                    error!(
                        file = path.display().to_string(),
                        error = shorten(&chain(&error), 2048),
                        "plugin refused"
                    );
                }
            }
        }
        info!(plugins = started, refused = self.plugins.len() - started, "host started");
    }
}

fn admit(reconciler: &Reconciler, Loaded { plugin, digest, .. }: Loaded) -> Result<(), LoadError> {
    let (name, version) = (plugin.name.clone(), shorten(&plugin.manifest.version, 128));
    reconciler.admit(plugin)?;
    info!(plugin = &*name, version, digest, "plugin started");
    Ok(())
}
