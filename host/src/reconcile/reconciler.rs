//! Serves plugins: follows their kinds, and runs passes as they fall due.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::{Instrument, error, error_span, info, warn};

use super::Account;
use super::follow::Followed;
use super::lanes::Width;
use super::pass::Pass;
use super::queue::{Cause, Counts, Verdict};
use super::scheduler::Scheduler;
use super::serving::{Refusal, Serving, dry_world, rehearse};
use super::shadow::Shadow;
use super::{Assessment, Depth, Explanation, Policy, Recording, Routing, Subject, Version, Work};
use crate::access::Reach;
use crate::cluster::{Api, Brake, Cache, PluginClient, install_crds};
use crate::model::Object;
use crate::model::{Code, Failure, Footprint, Kind};
use crate::sandbox::{INSTANCES, Purpose};
use crate::telemetry::pass::{Ending, Observed};
use crate::telemetry::{self, metrics};
use tokio::sync::Notify;

/// Within the 30 seconds that a Pod gets by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);
/// How long discovery may lag behind a changed CRD.
const DISCOVERY_LAG: Duration = Duration::from_secs(10);

/// Which objects this host serves.
pub struct Scope {
    /// Empty for all.
    pub namespaces: Vec<String>,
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
    pub api: Api,
    pub cache: Arc<Cache>,
    scheduler: Arc<Scheduler>,
    serving: Mutex<BTreeMap<Arc<str>, Arc<Serving>>>,
    failure_folder: Option<PathBuf>,
}

impl Reconciler {
    pub fn new(api: Api, scope: Scope, failure_folder: Option<PathBuf>) -> Self {
        let scheduler = Arc::new(Scheduler::new(INSTANCES, scope.watch_filter));
        let cache = Arc::new(Cache::new(api.clone(), scope.namespaces, scheduler.clone()));
        Self { api, cache, scheduler, serving: Mutex::default(), failure_folder }
    }

    fn serving(&self, name: &str) -> Option<Arc<Serving>> {
        self.serving.lock().get(name).cloned()
    }

    /// Tells the observer of every change to a kind that is being watched.
    pub fn observe(&self, kind: Kind, observer: Arc<Notify>) {
        self.scheduler.observe(kind, observer);
    }

    /// Whether `--watch-filter` lets this host serve the object.
    pub fn selects(&self, object: &Object) -> bool {
        self.scheduler.selects(object)
    }

    /// Two plugins on the same objects would undo each other's work.
    pub fn check_unclaimed(
        &self,
        name: &str,
        version: &Version,
        namespace: Option<&Arc<str>>,
    ) -> Result<(), AdmitError> {
        for (plugin, other) in self.serving.lock().iter().filter(|(plugin, _)| ***plugin != *name) {
            let other = other.routing();
            if namespace.zip(other.policy.namespace()).is_some_and(|(own, theirs)| own != theirs) {
                continue;
            }
            let mut claimed = other.kinds().into_iter();
            if let Some(kind) = claimed.find(|kind| version.kinds().any(|own| own.is_version_of(kind))) {
                return Err(AdmitError::Claimed { plugin: plugin.clone(), kind });
            }
        }
        Ok(())
    }

    /// Starts serving a plugin, or changes its versions. Its kinds need not exist yet.
    pub fn route(&self, name: &Arc<str>, routing: Routing, brake: &Arc<Brake>) -> Result<(), AdmitError> {
        let known = self.serving(name);
        let client = match &known {
            Some(known) => known.client.clone(),
            None => {
                let tenant = routing.policy.account.as_ref().map(|account| account.tenant.clone());
                Arc::new(PluginClient::new(self.cache.clone(), brake.clone(), tenant))
            }
        };
        client.confine(routing.policy.grants.reach());
        let (mut own_kinds, mut unwatchable) = (Vec::new(), None);
        for version in [&routing.stable].into_iter().chain(routing.trial.as_ref().map(|trial| &trial.version))
        {
            self.check_unclaimed(name, version, routing.policy.namespace())?;
            let access = version.mandate(&routing.policy).access;
            for kind in version.kinds() {
                match client.watch(&kind, &access) {
                    Ok(watch) => own_kinds.push((kind, watch)),
                    Err(failure) if known.is_none() => return Err(AdmitError::Unwatchable(kind, failure)),
                    // Narrowed grants must take effect, so its passes are denied instead.
                    Err(failure) => unwatchable = Some(AdmitError::Unwatchable(kind, failure).to_string()),
                }
            }
            version.manifest.watches.iter().for_each(|other| client.watch_ahead(&other.kind(), &access));
        }

        let concurrency =
            if brake.reason().is_some() { 0 } else { routing.policy.limits.concurrent_passes.get() };
        let tenant = routing.policy.account.as_ref().map(|it| (it.namespace().clone(), it.instances()));
        let (kinds, routing) = (routing.kinds(), Arc::new(routing));
        let serving = known.unwrap_or_else(|| {
            let (journal, followed, refusal, unwatchable) = Default::default();
            let (routing, failure_folder) = (Mutex::new(routing.clone()), self.failure_folder.clone());
            Arc::new(Serving {
                client,
                routing,
                journal,
                metrics: metrics::plugin(name),
                followed,
                refusal,
                unwatchable,
                failure_folder,
            })
        });
        // Dropped outside the lock: it may be the last hold on a version's machine code.
        let _replaced = std::mem::replace(&mut *serving.routing.lock(), routing);
        self.serving.lock().insert(name.clone(), serving.clone());
        serving.metrics.set_concurrency(concurrency);
        // So that each series starts at zero.
        own_kinds.iter().for_each(|(kind, _)| drop(serving.metrics.controller(&kind.name)));
        *serving.unwatchable.lock() = unwatchable;
        self.scheduler.set_plugin(name, Width { plugin: concurrency, tenant }, &kinds);

        let mut followed = serving.followed.lock();
        followed.retain(|kind, _| kinds.contains(kind));
        for (kind, watch) in own_kinds {
            followed.entry(kind.clone()).or_insert_with(|| {
                Followed::start(self.scheduler.clone(), name.clone(), &serving, kind, watch)
            });
        }
        Ok(())
    }

    /// Changes a plugin's network grants at once, ahead of its next [`Reconciler::route`].
    pub fn confine(&self, name: &str, reach: Reach) {
        if let Some(serving) = self.serving(name) {
            serving.client.confine(reach);
        }
    }

    /// Gives every object a pass, behind real changes: another version reads and decides otherwise.
    pub fn revisit(&self, name: &str) {
        let Some(serving) = self.serving(name) else { return };
        for (kind, Followed { watch, .. }) in serving.followed.lock().iter() {
            self.scheduler.wake_all(name, kind, &watch.snapshot(), &Cause::Rollout);
        }
    }

    /// Stops serving a plugin. It keeps its kinds, and this is false, until its last pass has ended.
    pub fn remove(&self, name: &Arc<str>) -> bool {
        let is_drained = self.scheduler.remove_plugin(name);
        if is_drained {
            self.serving.lock().remove(name);
        }
        is_drained
    }

    /// Returns why a CRD could not be installed or updated.
    pub async fn install_crds(&self, name: &str, version: &Version, policy: &Policy) -> Option<Failure> {
        // A tenant's CRD would change the whole cluster.
        if policy.account.is_some() {
            return None;
        }
        // A plugin that moves from a file to a ClusterPlugin keeps its CRDs.
        let name = name.strip_prefix("cluster:").unwrap_or(name);
        install_crds(&self.api, name, version.manifest.crds(), &version.mandate(policy).access).await
    }

    /// A kind that the stable version reconciles, and that the candidate needs at an API version
    /// which the server lacks. Going live would leave its objects unserved.
    pub async fn unserved_kind(&self, stable: &Version, candidate: &Version) -> Option<Kind> {
        let is_moved = |kind: &Kind| stable.kinds().any(|old| old != *kind && old.is_version_of(kind));
        for kind in candidate.kinds().filter(is_moved).collect::<Vec<_>>() {
            let served = async {
                while !self.cache.serves(&kind).await {
                    tokio::time::sleep(DISCOVERY_LAG / 20).await;
                }
            };
            if tokio::time::timeout(DISCOVERY_LAG, served).await.is_err() {
                return Some(kind);
            }
        }
        None
    }

    pub async fn shadow(
        &self,
        name: &str,
        candidate: Arc<Version>,
        depth: Depth,
        assessment: Arc<Mutex<Assessment>>,
    ) {
        if let Some(serving) = self.serving(name) {
            let account = serving.routing().policy.account.clone();
            let shadow = Shadow { serving, scheduler: self.scheduler.clone(), candidate, depth, assessment };
            Account::charge(account.as_deref(), shadow.run())
                .instrument(error_span!("shadow", plugin = name))
                .await;
        }
    }

    /// Whether the API server answers for the kinds that a plugin reconciles.
    pub fn is_connected(&self, name: &str) -> bool {
        self.serving(name)
            .is_some_and(|serving| serving.followed.lock().values().all(|it| it.watch.is_connected()))
    }

    pub fn refusal(&self, name: &str) -> Option<Refusal> {
        self.serving(name)?.refusal()
    }

    pub fn counts(&self, name: &str) -> Counts {
        self.scheduler.counts(name)
    }

    pub fn explain(&self, subject: &Subject) -> Vec<Explanation> {
        let explain = |work: Work| Explanation {
            plugin: work.plugin.to_string(),
            kind: work.kind_name().to_owned(),
            namespace: work.key.namespace.to_string(),
            name: work.key.name.to_string(),
            next: self.scheduler.outlook(&work),
            passes: self
                .serving(&work.plugin)
                .map(|serving| serving.journal.notes_on(&work))
                .unwrap_or_default(),
        };
        self.scheduler.find(subject).into_iter().map(explain).collect()
    }

    /// A kept pass, or else (`false`) one that is run now and not applied.
    pub async fn record(&self, subject: &Subject, failed: bool) -> Result<(Arc<Recording>, bool), Failure> {
        let absent = || {
            Failure::new(Code::NotFound, format!("no plugin reconciles {}/{}", subject.kind, subject.name))
        };
        let work = match self.scheduler.find(subject).as_slice() {
            [] => return Err(absent()),
            [only] => only.clone(),
            several => {
                return Err(Failure::invalid(format!(
                    "{} objects have that name; add -n, or the kind's group",
                    several.len()
                )));
            }
        };
        let serving = self.serving(&work.plugin).ok_or_else(absent)?;
        if let Some(kept) = serving.journal.last_of(&work, failed) {
            return Ok((kept, true));
        }
        let routing = serving.routing();
        let armed = routing.trial.as_ref().filter(|trial| trial.is_on() && trial.share == super::Share::All);
        let version = armed.map_or(&routing.stable, |trial| &trial.version);
        let controller = version.manifest.controller_for(&work.kind).ok_or_else(absent)?;
        let world = dry_world(&serving.client, version, &routing.policy, &work.key.namespace)?;
        Ok((rehearse(&world, version, controller, &work.key, false).await?.ok_or_else(absent)?.into(), false))
    }

    /// Runs passes until `stop`, and then lets those in flight finish.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        let (mut stop, mut passes) = (pin!(stop), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = passes.join_next() => {}
                (work, cause) = self.scheduler.next() => {
                    passes.spawn(run_pass(self.serving(&work.plugin), self.scheduler.clone(), work, cause));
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

async fn run_pass(serving: Option<Arc<Serving>>, scheduler: Arc<Scheduler>, work: Work, cause: Cause) {
    let Work { plugin, key, .. } = &work;
    // At the highest level, so that no log filter takes the context off an error.
    let span = error_span!(
        "pass",
        plugin = &**plugin,
        kind = work.kind_name(),
        namespace = &*key.namespace,
        object = &*key.name
    );
    let (verdict, footprint) = match serving {
        Some(serving) => {
            // A bug of ours must not leave the object marked as running for ever.
            let account = serving.routing().policy.account.clone();
            let observed =
                Observed::begin(serving.metrics.controller(&work.kind), &key.namespace, &key.name, &cause);
            let pass = observed.around(async {
                let result = Account::charge_for(
                    account.as_deref(),
                    Purpose::Pass,
                    Pass::run(&serving, &scheduler, &work, cause),
                )
                .await;
                telemetry::pass::end(match result.0 {
                    Verdict::Failed => Ending::Failed,
                    Verdict::Again(_) => Ending::Again,
                    Verdict::Done { .. } | Verdict::Gone => Ending::Done,
                });
                result
            });
            let pass = AssertUnwindSafe(pass).catch_unwind();
            pass.instrument(span.clone()).await.unwrap_or_else(|_| {
                error!(parent: &span, "the host panicked in a pass; please report this");
                (Verdict::Failed, Footprint::default())
            })
        }
        None => (Verdict::Gone, Footprint::default()),
    };
    scheduler.finish(&work, verdict, &footprint);
}
