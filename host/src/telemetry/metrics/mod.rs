//! Prometheus metrics, under controller-runtime's names where the meaning is the same.
//!
//! Recording adds to atomics. Labels are put on only when the page is asked for.

mod controller;
mod page;
mod process;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};

use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;

pub use controller::{Controller, Waiting};
pub use page::Page;

/// Those of two versions. A plugin that keeps changing its kinds must not grow the page for ever.
const MOST_CONTROLLERS: usize = 256;

type Request = (Arc<str>, Method, Option<StatusCode>);

static PLUGINS: Mutex<BTreeMap<Arc<str>, Weak<Plugin>>> = Mutex::new(BTreeMap::new());
static REQUESTS: LazyLock<Mutex<HashMap<Request, u64>>> = LazyLock::new(Mutex::default);
static LEASE: Mutex<Option<(String, bool)>> = Mutex::new(None);

/// One plugin's series. They go away with the last hold on this.
pub struct Plugin {
    name: Arc<str>,
    controllers: Mutex<Vec<Arc<Controller>>>,
    concurrency: AtomicU64,
    rollouts: [AtomicU64; ROLLOUTS.len()],
}

/// A step in the life of a new version.
#[derive(Clone, Copy)]
pub enum Rollout {
    Started,
    Promoted,
    Rejected,
}

const ROLLOUTS: [&str; 3] = ["started", "promoted", "rejected"];

/// The same for every caller, for as long as one of them holds it.
pub fn plugin(name: &Arc<str>) -> Arc<Plugin> {
    let mut plugins = PLUGINS.lock();
    plugins.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
        let (controllers, concurrency, rollouts) = Default::default();
        let plugin = Arc::new(Plugin { name: name.clone(), controllers, concurrency, rollouts });
        plugins.retain(|_, other| other.strong_count() > 0);
        plugins.insert(name.clone(), Arc::downgrade(&plugin));
        plugin
    })
}

impl Plugin {
    /// Takes a kind such as `Widget.example.com`. Its label is `widget`, as in controller-runtime.
    pub fn controller(&self, kind: &str) -> Arc<Controller> {
        let kind = kind.split_once('.').map_or(kind, |(name, _group)| name);
        let mut controllers = self.controllers.lock();
        controllers.iter().find(|known| known.kind.eq_ignore_ascii_case(kind)).cloned().unwrap_or_else(|| {
            let controller = Arc::new(Controller::new(self.name.clone(), kind));
            if controllers.len() >= MOST_CONTROLLERS {
                controllers.remove(0);
            }
            controllers.push(controller.clone());
            controller
        })
    }

    pub fn set_concurrency(&self, passes: usize) {
        self.concurrency.store(passes as u64, Relaxed);
    }

    pub fn rollout(&self, step: Rollout) {
        self.rollouts[step as usize].fetch_add(1, Relaxed);
    }

    fn write(&self, page: &mut Page) {
        let mut rollouts =
            page.counter("capstan_plugin_rollouts_total", "New versions, by the step reached.");
        for (step, count) in ROLLOUTS.iter().zip(&self.rollouts) {
            rollouts.add(&[("plugin", &self.name), ("step", step)], count.load(Relaxed) as f64);
        }
        let controllers = self.controllers.lock().clone();
        controllers.iter().for_each(|controller| controller.write(page, self.concurrency.load(Relaxed)));
    }
}

/// A request to the management cluster at `address`. It has no status if there was no answer.
pub fn api_request(address: &Arc<str>, method: &Method, status: Option<StatusCode>) {
    *REQUESTS.lock().entry((address.clone(), method.clone(), status)).or_default() += 1;
    super::pass::api_request(method, status);
}

pub fn set_leading(lease: &str, is_leading: bool) {
    *LEASE.lock() = Some((lease.to_owned(), is_leading));
}

/// All that has been recorded.
pub fn gather() -> Page {
    let mut page = Page::default();
    let plugins: Vec<_> = PLUGINS.lock().values().filter_map(Weak::upgrade).collect();
    plugins.iter().for_each(|plugin| plugin.write(&mut page));

    let requests = REQUESTS.lock().clone();
    for ((address, method, status), count) in requests {
        let uri: Uri = address.parse().unwrap_or_default();
        let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let code = status.as_ref().map_or("<error>", StatusCode::as_str);
        let labels = [("code", code), ("host", host.unwrap_or_default()), ("method", method.as_str())];
        page.counter("rest_client_requests_total", "Requests to the API server.").add(&labels, count as f64);
    }
    if let Some((lease, is_leading)) = &*LEASE.lock() {
        page.gauge("leader_election_master_status", "1 while this replica holds the Lease.")
            .add(&[("name", lease)], *is_leading);
    }
    page.gauge("capstan_build_info", "The host's release.").add(&[("version", env!("CARGO_PKG_VERSION"))], 1);
    process::write(&mut page);
    page
}
