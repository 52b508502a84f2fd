//! Serves plugins as they come and go: a folder's, and the cluster's. A bad one stops no other.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::info;

use super::folder::Folder;
use super::precedence::Taken;
use super::resource::Catalog;
use super::saved::Shelf;
use super::supervisor::Supervisor;
use super::{Host, PluginStatus};

const TICK: Duration = Duration::from_millis(200);
/// Hundreds of jobs that end together need no tick each.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub struct Plugins {
    host: Arc<Host>,
    catalog: Option<Catalog>,
    state: Mutex<State>,
    has_started: AtomicBool,
}

struct State {
    folder: Option<Folder>,
    supervisors: BTreeMap<Arc<str>, Supervisor>,
    has_cleared_shelves: bool,
}

impl Plugins {
    /// With `resources`, it also serves ClusterPlugins and Plugins.
    pub fn open(host: Arc<Host>, path: Option<PathBuf>, resources: bool) -> Self {
        let folder = path.map(|path| Folder::new(path, resources));
        let mut state = State { folder, supervisors: BTreeMap::new(), has_cleared_shelves: false };
        if state.follow_folder(&host, true) {
            // These were removed while no host ran, and must not come back with a namesake.
            let saved = Shelf::all_in(&host.data.plugins()).into_iter();
            saved
                .filter(|(name, _)| !state.supervisors.contains_key(&**name))
                .for_each(|(_, shelf)| shelf.forget_versions());
        }
        let catalog = resources.then(|| Catalog::start(&host));
        Self { host, catalog, state: Mutex::new(state), has_started: AtomicBool::new(false) }
    }

    /// Ticks until it is dropped. They touch the disk, so they stay off the threads that run passes.
    pub async fn serve(self: Arc<Self>) -> tokio::task::JoinError {
        loop {
            let plugins = self.clone();
            if let Err(panic) = tokio::task::spawn_blocking(move || plugins.tick()).await {
                return panic;
            }
            tokio::time::sleep(SHORTEST_PAUSE).await;
            let _ = tokio::time::timeout(TICK - SHORTEST_PAUSE, self.host.stirred.notified()).await;
        }
    }

    /// Whether every plugin of the operator's that was there at the start is loaded or refused.
    pub fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    pub fn status(&self) -> Vec<PluginStatus> {
        self.state.lock().supervisors.values().map(Supervisor::status).collect()
    }

    fn tick(&self) {
        let mut state = self.state.lock();
        state.follow_folder(&self.host, false);
        let is_listed = self.catalog.as_ref().is_none_or(|catalog| state.follow_catalog(&self.host, catalog));

        let (now, mut taken, has_started) = (Instant::now(), Taken::default(), self.has_started());
        let mut by_standing: Vec<_> = state.supervisors.iter_mut().collect();
        by_standing.sort_by(|(_, a), (_, b)| a.standing.cmp(&b.standing));
        let mut removed = Vec::new();
        for (name, supervisor) in by_standing {
            if !supervisor.tick(now, &mut taken) {
                removed.push(name.clone());
            } else if supervisor.is_starting() && (!has_started || supervisor.namespace.is_some()) {
                taken.leave_undecided(supervisor.namespace.clone());
            }
        }
        for name in removed {
            state.supervisors.remove(&name);
            self.host.stirred.notify_one();
        }

        // No tenant can keep the host from being ready.
        let mut operators = state.supervisors.values().filter(|supervisor| supervisor.namespace.is_none());
        if !has_started && is_listed && !operators.any(Supervisor::is_busy) {
            self.has_started.store(true, Relaxed);
            info!(files = state.supervisors.len(), "host started");
        }
    }
}

impl State {
    /// Gives each new `.wasm` a supervisor. False if the folder cannot be read.
    fn follow_folder(&mut self, host: &Arc<Host>, at_start: bool) -> bool {
        let Some(files) = self.folder.as_mut().and_then(Folder::scan) else { return false };
        for (name, path) in files {
            let supervise = || Supervisor::for_file(host.clone(), name.clone(), &path, at_start);
            self.supervisors.entry(name.clone()).or_insert_with(supervise);
        }
        true
    }

    /// Hands each resource to its supervisor. False until the cluster has been asked for them.
    fn follow_catalog(&mut self, host: &Arc<Host>, catalog: &Catalog) -> bool {
        let Some(orders) = catalog.orders() else { return catalog.has_tried() };
        for (name, supervisor) in &mut self.supervisors {
            supervisor.receive(orders.get(name));
        }
        for (name, order) in orders.iter() {
            let supervise = || Supervisor::for_resource(host.clone(), catalog.courier.clone(), order.clone());
            self.supervisors.entry(name.clone()).or_insert_with(supervise);
        }
        if !std::mem::replace(&mut self.has_cleared_shelves, true) {
            let is_gone = |uid: &str| orders.values().all(|order| *order.object.uid != *uid);
            let saved = Shelf::all_in(&host.data.resources()).into_iter();
            saved.filter(|(uid, _)| is_gone(uid)).for_each(|(_, shelf)| shelf.remove());
        }
        true
    }
}
