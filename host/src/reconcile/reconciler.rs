//! Serves plugins: starts their watches, and runs passes as they fall due.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::{Instrument, error, error_span, info, warn};

use super::Work;
use super::pass::{Pass, Plugin, Serving};
use super::queue::Verdict;
use super::scheduler::Scheduler;
use crate::access::Access;
use crate::cluster::{Api, Cache, PluginClient, Watch, install_crds};
use crate::model::{Failure, Footprint, Kind};
use crate::sandbox::INSTANCES;

/// Within the 30 seconds that a Pod gets by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// Which objects this host serves.
pub struct Scope {
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum AdmitError {
    #[error("the plugin {plugin} already reconciles {kind}")]
    Claimed { plugin: Arc<str>, kind: Kind },
    #[error("it may not watch {0}: {1}")]
    Unwatchable(Kind, Failure),
}

pub struct Reconciler {
    api: Api,
    cache: Arc<Cache>,
    scheduler: Arc<Scheduler>,
    serving: Mutex<HashMap<Arc<str>, Arc<Serving>>>,
    /// Installs CRDs and waits for kinds. These end when the reconciler does.
    background: Mutex<JoinSet<()>>,
}

impl Reconciler {
    pub fn new(api: Api, scope: Scope) -> Self {
        let scheduler = Arc::new(Scheduler::new(INSTANCES, scope.watch_filter));
        let cache = Arc::new(Cache::new(api.clone(), scope.namespace, scheduler.clone()));
        Self { api, cache, scheduler, serving: Mutex::default(), background: Mutex::default() }
    }

    /// Starts serving a plugin. Its kinds need not exist yet.
    pub fn admit(&self, plugin: Plugin) -> Result<(), AdmitError> {
        let mut serving = self.serving.lock();
        check_unclaimed(&plugin, serving.values().map(|other| &other.plugin))?;

        let manifest = &plugin.manifest;
        let access = Access::new(manifest.access.kubernetes.clone(), plugin.grants.clone());
        let client = Arc::new(PluginClient::new(self.cache.clone(), &manifest.name, access));
        let watch =
            |kind: Kind| client.watch(&kind).map_err(|failure| AdmitError::Unwatchable(kind, failure));
        let own_kinds: Vec<_> =
            manifest.controllers.iter().map(|own| watch(own.kind())).collect::<Result<_, _>>()?;
        // A kind that the operator has not granted is refused when it is read, with what to grant.
        manifest.watches.iter().filter_map(|other| watch(other.kind()).ok()).for_each(|other| other.start());

        let controllers = manifest.controllers.iter().map(|own| (own.kind(), own.name.as_str().into()));
        self.scheduler.add_plugin(&plugin.name, plugin.guest.limits().concurrent_passes.get(), controllers);
        let admitted = Arc::new(Serving { plugin, client, failed_writes: Mutex::default() });
        serving.insert(admitted.plugin.name.clone(), admitted.clone());
        self.background.lock().spawn(start_controllers(
            self.api.clone(),
            self.scheduler.clone(),
            admitted,
            own_kinds,
        ));
        Ok(())
    }

    /// Runs passes until `stop`, and then lets those in flight finish.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        let (mut stop, mut passes) = (pin!(stop), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = passes.join_next() => {}
                work = self.scheduler.next() => {
                    let serving = self.serving.lock().get(&work.plugin).cloned();
                    passes.spawn(run_pass(serving, self.scheduler.clone(), work));
                }
            }
        }
        info!(passes = passes.len(), "stopping");
        let drained = async { while passes.join_next().await.is_some() {} };
        if tokio::time::timeout(SHUTDOWN_GRACE, drained).await.is_err() {
            warn!(passes = passes.len(), "abandoning passes that did not finish in time");
        }
    }
}

/// Two plugins on one kind would undo each other's work.
fn check_unclaimed<'a>(plugin: &Plugin, others: impl Iterator<Item = &'a Plugin>) -> Result<(), AdmitError> {
    for other in others {
        for kind in other.manifest.controllers.iter().map(|controller| controller.kind()) {
            if plugin.manifest.controllers.iter().any(|own| own.kind().is_version_of(&kind)) {
                return Err(AdmitError::Claimed { plugin: other.name.clone(), kind });
            }
        }
    }
    Ok(())
}

async fn start_controllers(
    api: Api,
    scheduler: Arc<Scheduler>,
    serving: Arc<Serving>,
    watches: Vec<Arc<Watch>>,
) {
    let (Plugin { name, manifest, .. }, scheduler) = (&serving.plugin, &scheduler);
    let controllers = manifest.controllers.iter().zip(&watches).map(|(controller, watch)| {
        watch.on_each_sync(move |objects| {
            scheduler.add_existing(&controller.kind(), &objects);
            info!(
                plugin = &**name,
                controller = controller.name,
                objects = objects.len(),
                "controller started"
            );
        })
    });
    futures::join!(install_crds(&api, name, &manifest.crds), futures::future::join_all(controllers));
}

async fn run_pass(serving: Option<Arc<Serving>>, scheduler: Arc<Scheduler>, work: Work) {
    let Work { plugin, controller, key } = &work;
    // At the highest level, so that no log filter takes the context off an error.
    let span = error_span!(
        "pass",
        plugin = &**plugin,
        controller = &**controller,
        namespace = &*key.namespace,
        object = &*key.name
    );
    let (verdict, footprint) = match serving {
        Some(serving) => {
            // A bug of ours must not leave the object marked as running for ever.
            let pass = AssertUnwindSafe(Pass::run(&serving, &scheduler, &work)).catch_unwind();
            pass.instrument(span.clone()).await.unwrap_or_else(|_| {
                error!(parent: &span, "the host panicked in a pass; please report this");
                (Verdict::Failed, Footprint::default())
            })
        }
        None => (Verdict::Gone, Footprint::default()),
    };
    scheduler.finish(&work, verdict, &footprint);
}
