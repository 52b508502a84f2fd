//! Queues the objects of a kind that a plugin reconciles, whenever that kind has synced.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::info;

use super::queue::Cause;
use super::scheduler::Scheduler;
use super::serving::Serving;
use crate::cluster::{PassClient, Watch};
use crate::model::{Kind, Object};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(super) struct Followed {
    pub watch: Arc<Watch>,
    /// Why a tenant's plugin cannot start on it.
    pub obstacle: Arc<Mutex<Option<String>>>,
    _task: JoinSet<()>,
}

impl Followed {
    pub fn start(
        scheduler: Arc<Scheduler>,
        plugin: Arc<str>,
        serving: &Arc<Serving>,
        kind: Kind,
        watch: Arc<Watch>,
    ) -> Self {
        let namespace = serving.routing().policy.namespace().cloned();
        let (serving, obstacle) = (Arc::downgrade(serving), Arc::<Mutex<_>>::default());
        let mut followed = Self { watch: watch.clone(), obstacle: obstacle.clone(), _task: JoinSet::new() };
        followed._task.spawn(async move {
            if let Some(namespace) = &namespace {
                until_readable(&serving, &kind, namespace, &obstacle).await;
            }
            let queue_all = |mut objects: Vec<Arc<Object>>| {
                objects.retain(|object| namespace.as_ref().is_none_or(|own| *own == object.key.namespace));
                scheduler.wake_all(&plugin, &kind, &objects, &Cause::Start);
                info!(
                    plugin = &*plugin,
                    kind = kind.to_string(),
                    objects = objects.len(),
                    "controller started"
                );
            };
            watch.on_each_sync(queue_all).await;
        });
        followed
    }
}

/// A tenant must not make the host watch what it may not read.
async fn until_readable(
    serving: &Weak<Serving>,
    kind: &Kind,
    namespace: &Arc<str>,
    obstacle: &Mutex<Option<String>>,
) {
    let client = || {
        let serving = serving.upgrade()?;
        let routing = serving.routing();
        let mut versions = routing.trial.iter().map(|trial| &trial.version).chain([&routing.stable]);
        let version = versions.find(|version| version.kinds().any(|own| own == *kind))?;
        Some(PassClient::dry(serving.client.clone(), version.mandate(&routing.policy), namespace.clone()))
    };
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(client) = client() {
            let refusal = client.may_read(kind, Some(namespace), "get").await.err();
            *obstacle.lock() = refusal.map(|failure| failure.message);
            if obstacle.lock().is_none() {
                return;
            }
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
