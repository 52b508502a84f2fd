//! Passes one at a time and in a fixed order, until none is due. No time goes by.
//!
//! Wake-ups come from read sets, as in a host. A timer or a backoff counts as over once anything has
//! changed since the pass began: until then, another pass would only do the same again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::live::{Input, LiveWorld, StandIn};
use super::note::Note;
use super::recording::Ending;
use super::wake_index::WakeIndex;
use super::{Policy, Version, Work};
use crate::cluster::{Api, Brake, Cache, Listener, PassClient, PluginClient, WorkloadStandIns};
use crate::model::{Change, Delta, FailedWrite, Failure, Footprint, Key, Kind, Outcome, Redactor};

/// One pass, as it ended.
pub struct Turn<'a> {
    pub kind: Kind,
    pub key: &'a Key,
    pub note: Note,
    pub has_failed: bool,
    pub redactor: &'a Redactor,
}

pub struct Offline<'a> {
    version: &'a Version,
    policy: &'a Policy,
    client: Arc<PluginClient>,
    network: Arc<dyn StandIn>,
    changes: Arc<Changes>,
    index: Arc<Mutex<WakeIndex>>,
    objects: BTreeMap<(Arc<str>, Key), Standing>,
}

#[derive(Default)]
struct Standing {
    /// Why it needs a pass.
    woken_by: Option<String>,
    /// Whether it failed, or asked for a pass after some time.
    has_timer: bool,
    failed_write: Option<FailedWrite>,
}

/// What the cache has published since the last look.
#[derive(Default)]
struct Changes(Mutex<Vec<(Kind, Delta)>>);

impl Listener for Changes {
    fn changed(&self, change: Change) {
        if let Change::Object(kind, Delta { key, old, new }) = change {
            self.0
                .lock()
                .push((kind.clone(), Delta { key: key.clone(), old: old.clone(), new: new.clone() }));
        }
    }
}

impl<'a> Offline<'a> {
    /// All objects that the version reconciles start out due.
    pub async fn start(
        api: Api,
        workloads: WorkloadStandIns,
        network: Arc<dyn StandIn>,
        version: &'a Version,
        policy: &'a Policy,
    ) -> Result<Self, Failure> {
        let (changes, brake) = (Arc::<Changes>::default(), Arc::<Brake>::default());
        brake.set(false, &policy.limits);
        let mut cache = Cache::new(api, Vec::new(), changes.clone());
        cache.workload_stand_ins = Some(workloads);
        let client = Arc::new(PluginClient::new(cache.into(), brake, None));
        let mut objects = BTreeMap::new();
        for kind in version.kinds() {
            for object in client.watch(&kind, &version.mandate(policy).access)?.all().await? {
                let standing = Standing { woken_by: Some("the start".into()), ..Standing::default() };
                objects.insert((kind.qualified_name(), object.key.clone()), standing);
            }
        }
        Ok(Self { version, policy, client, network, changes, index: Arc::default(), objects })
    }

    /// The objects that need a pass, by qualified kind and key, each with the reason.
    pub fn due(&self) -> Vec<(&(Arc<str>, Key), &str)> {
        self.objects
            .iter()
            .filter_map(|(name, standing)| Some((name, standing.woken_by.as_deref()?)))
            .collect()
    }

    /// Gives a pass to each object that is due. `observe` says whether the pass changed something
    /// that the cache does not see.
    pub async fn round(&mut self, mut observe: impl FnMut(Turn) -> bool) -> Result<(), Failure> {
        let due: Vec<_> = self.due().into_iter().map(|(name, _)| name.clone()).collect();
        for (kind, key) in due {
            let work = Work { plugin: self.version.manifest.name.as_str().into(), kind, key };
            self.pass(&work, &mut observe).await?;
        }
        Ok(())
    }

    async fn pass(&mut self, work: &Work, observe: &mut impl FnMut(Turn) -> bool) -> Result<(), Failure> {
        let name = (work.kind.clone(), work.key.clone());
        let Standing { woken_by, failed_write: told, .. } = self.objects.remove(&name).unwrap_or_default();
        self.index.lock().forget(work);
        let subscribe = {
            let (index, work) = (self.index.clone(), work.clone());
            move |dependency| index.lock().add(&work, dependency)
        };
        let (mandate, home) = (self.version.mandate(self.policy), work.key.namespace.clone());
        let cluster = PassClient::new(self.client.clone(), mandate, home, subscribe);
        let Some(controller) = self.version.manifest.controller_for(&work.kind) else { return Ok(()) };
        let Some(object) = cluster.own_object(&controller.kind(), &work.key).await? else { return Ok(()) };

        let world = LiveWorld::new(cluster, self.policy)?;
        world.stand_in.get_or_init(|| self.network.clone());
        let input = Input { controller, object, failed_write: told.clone(), afresh: false };
        let (recording, _) = world.run(self.version, input).await;
        let (mut sent, redactor) = (Vec::new(), &world.cluster.redactor);
        let mut failed_write = world.cluster.apply(recording.ending.plan(), &mut sent).await.err();
        failed_write
            .iter_mut()
            .for_each(|failed| failed.error.message = redactor.scrub(&failed.error.message));
        let footprint = world.cluster.finish().await;

        let error = failed_write.as_ref().map(ToString::to_string).or_else(|| recording.ending.error());
        let delay = match recording.ending {
            Ending::Returned { outcome: Outcome::Again { after_ms }, .. } => {
                Some(Duration::from_millis(after_ms))
            }
            _ => None,
        };
        let (has_failed, has_timer) = (error.is_some(), error.is_some() || delay.is_some());
        let result = match (error, delay) {
            (Some(error), _) => Err(redactor.scrub(&error)),
            (None, Some(delay)) => Ok(format!("again after {delay:?}")),
            (None, None) => Ok("done".to_owned()),
        };
        let note = Note::of(&recording, woken_by.unwrap_or_default(), &sent, result, redactor);
        let changed_outside =
            observe(Turn { kind: controller.kind(), key: &work.key, note, has_failed, redactor });

        let is_news = failed_write
            .as_ref()
            .is_some_and(|new| told.is_none_or(|old| old.to_string() != new.to_string()));
        let woken_by = is_news.then(|| "a failed write".to_owned());
        self.objects.insert(name, Standing { woken_by, has_timer, failed_write });
        self.wake(&footprint, changed_outside);
        Ok(())
    }

    fn wake(&mut self, footprint: &Footprint, changed_outside: bool) {
        let mut changes = std::mem::take(&mut *self.changes.0.lock());
        changes.retain(|(kind, delta)| !footprint.is_dropped_lock(kind, &delta.key));
        for (kind, delta) in &changes {
            let readers = self.index.lock().woken_by(&Change::Object(kind, delta));
            let itself = self
                .version
                .kinds()
                .any(|own| own == *kind)
                .then(|| (kind.qualified_name(), delta.key.clone()));
            for name in readers.into_iter().map(|work| (work.kind, work.key)).chain(itself) {
                let standing = self.objects.entry(name).or_default();
                standing.woken_by.get_or_insert_with(|| format!("a change to {} {}", kind.name, delta.key));
            }
        }
        if changed_outside || !changes.is_empty() {
            for standing in self.objects.values_mut().filter(|standing| standing.has_timer) {
                standing.woken_by.get_or_insert_with(|| "its timer".to_owned());
            }
        }
    }
}
