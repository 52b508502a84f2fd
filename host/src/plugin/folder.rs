//! Serves the plugins in a folder, as they come and go. A bad file stops no other.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::document::EXTENSIONS;
use super::saved::Shelf;
use super::supervisor::Supervisor;
use super::{DataDir, PluginStatus};
use crate::outbound::Outbound;
use crate::reconcile::Reconciler;
use crate::sandbox::Sandbox;

const TICK: Duration = Duration::from_millis(200);

/// What all supervisors work with.
pub struct Host {
    pub outbound: Arc<Outbound>,
    pub sandbox: Arc<Sandbox>,
    pub reconciler: Arc<Reconciler>,
    pub data: DataDir,
    /// A job has finished.
    pub stirred: Arc<Notify>,
}

impl Host {
    pub fn new(
        sandbox: Arc<Sandbox>,
        reconciler: Arc<Reconciler>,
        outbound: Arc<Outbound>,
        data: DataDir,
    ) -> Arc<Self> {
        Arc::new(Self { sandbox, reconciler, outbound, data, stirred: Arc::default() })
    }
}

pub struct Plugins {
    path: PathBuf,
    host: Arc<Host>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In order of name, so that of two plugins for one kind the same one wins at every start.
    supervisors: BTreeMap<Arc<str>, Supervisor>,
    /// So that each is logged once.
    warnings: BTreeSet<(&'static str, String)>,
    has_started: bool,
}

impl Plugins {
    pub fn open(host: Arc<Host>, path: PathBuf, _tenants: bool) -> Self {
        let folder = Self { path, host, state: Mutex::default() };
        let mut state = folder.state.lock();
        if folder.scan(&mut state, true) {
            // These were removed while no host ran, and must not come back with a namesake.
            let plugins = folder.host.data.plugins();
            let saved = list(&plugins).unwrap_or_default();
            let names = saved.iter().filter_map(|path| path.file_name()?.to_str());
            for name in names.filter(|name| !state.supervisors.contains_key(*name)) {
                Shelf::new(&plugins, name).forget_versions();
            }
        }
        drop(state);
        folder
    }

    /// Ticks until it is dropped. They touch the disk, so they stay off the threads that run passes.
    pub async fn serve(self: Arc<Self>) -> tokio::task::JoinError {
        loop {
            let folder = self.clone();
            if let Err(panic) = tokio::task::spawn_blocking(move || folder.tick()).await {
                return panic;
            }
            let _ = tokio::time::timeout(TICK, self.host.stirred.notified()).await;
        }
    }

    /// Whether every plugin that was there at the start is loaded or refused.
    pub fn has_started(&self) -> bool {
        self.state.lock().has_started
    }

    pub fn status(&self) -> Vec<PluginStatus> {
        self.state.lock().supervisors.values().map(Supervisor::status).collect()
    }

    fn tick(&self) {
        let mut state = self.state.lock();
        self.scan(&mut state, false);
        let (now, mut may_start) = (Instant::now(), true);
        let has_started = state.has_started;
        state.supervisors.retain(|_, supervisor| {
            let stays = supervisor.tick(now, may_start);
            may_start &= has_started || !supervisor.is_starting();
            stays
        });
        if !has_started && !state.supervisors.values().any(Supervisor::is_busy) {
            state.has_started = true;
            info!(files = state.supervisors.len(), "host started");
        }
    }

    /// Gives each new `.wasm` a supervisor. False if the folder cannot be read.
    fn scan(&self, state: &mut State, at_start: bool) -> bool {
        let files = list(&self.path);
        let mut warnings = BTreeSet::new();
        let ends_in =
            |path: &Path, ends: &[&str]| path.extension().is_some_and(|end| ends.iter().any(|e| end == *e));
        for path in files.iter().flatten() {
            if ends_in(path, &["wasm"]) {
                let name: Arc<str> = path.file_stem().unwrap_or_default().to_string_lossy().into();
                let supervise = || Supervisor::new(self.host.clone(), name.clone(), path, at_start);
                state.supervisors.entry(name.clone()).or_insert_with(supervise);
            } else if ends_in(path, &EXTENSIONS) && !path.with_extension("wasm").exists() {
                warnings
                    .insert(("ignoring a file with no .wasm of the same name", path.display().to_string()));
            }
        }
        match &files {
            Err(error) => warnings
                .insert(("cannot read the plugin folder", format!("{}: {error}", self.path.display()))),
            Ok(_) if state.supervisors.is_empty() => {
                warnings.insert(("no .wasm files yet", self.path.display().to_string()))
            }
            Ok(_) => false,
        };
        for (message, path) in warnings.difference(&state.warnings) {
            warn!(path, "{message}");
        }
        state.warnings = warnings;
        files.is_ok()
    }
}

/// Editors and ConfigMap volumes keep their own files under hidden names.
fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files =
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
    Ok(files)
}
