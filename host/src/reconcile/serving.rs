//! A plugin that is being served, and what outlasts its versions.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::warn;

use super::compare::Rerun;
use super::follow::Followed;
use super::journal::Journal;
use super::live::{Input, LiveWorld};
use super::recording::{Recording, write_private};
use super::{Policy, Routing, Version, Work};
use crate::cluster::{PassClient, PluginClient};
use crate::model::{Controller, Failure, Key, Kind};
use crate::telemetry::{metrics, shorten};

const MOST_FAILURE_FILES: usize = 100;

pub(super) struct Serving {
    pub client: Arc<PluginClient>,
    pub routing: Mutex<Arc<Routing>>,
    pub journal: Journal,
    pub metrics: Arc<metrics::Plugin>,
    /// The kinds that it reconciles.
    pub followed: Mutex<HashMap<Kind, Followed>>,
    /// The first right that a pass was refused, until that object gets through.
    pub refusal: Mutex<Option<(Work, String)>>,
    /// Why one of its kinds is not followed at all.
    pub unwatchable: Mutex<Option<String>>,
    /// `--record-failures`.
    pub failure_folder: Option<PathBuf>,
}

pub struct Refusal {
    pub message: String,
    /// Whether it keeps a whole kind from being served.
    pub is_total: bool,
}

impl Serving {
    pub fn routing(&self) -> Arc<Routing> {
        self.routing.lock().clone()
    }

    pub fn refusal(&self) -> Option<Refusal> {
        let total = self.followed.lock().values().find_map(|followed| followed.obstacle.lock().clone());
        let total = self.unwatchable.lock().clone().or(total);
        let is_total = total.is_some();
        Some(Refusal { message: total.or_else(|| Some(self.refusal.lock().as_ref()?.1.clone()))?, is_total })
    }

    pub fn note_refusal(&self, work: &Work, refusal: Option<String>) {
        let mut noted = self.refusal.lock();
        if noted.as_ref().is_none_or(|(about, _)| about == work) {
            *noted = refusal.map(|refusal| (work.clone(), shorten(&refusal, 1024)));
        }
    }

    /// Runs a version, with its own settings and grants, on a recorded pass.
    pub async fn rerun(
        &self,
        recording: &Arc<Recording>,
        version: &Version,
        policy: &Policy,
    ) -> Option<Rerun> {
        let present = dry_world(&self.client, version, policy, recording.home()).ok();
        Rerun::of(recording, (version, &version.identity.settings), policy, present).await
    }

    pub fn save_failure(&self, recording: &Arc<Recording>) {
        let Some(folder) = self.failure_folder.clone() else { return };
        let recording = recording.clone();
        tokio::task::spawn_blocking(move || {
            let name: String = recording
                .title()
                .chars()
                .take(200)
                .map(|c| if c.is_ascii_alphanumeric() || "-.".contains(c) { c } else { '_' })
                .collect();
            let path = folder.join(format!("{name}.json"));
            let has_room = path.exists() || folder.read_dir().map_or(0, Iterator::count) < MOST_FAILURE_FILES;
            if has_room && let Err(error) = write_private(&path, recording.to_json().as_bytes()) {
                warn!(
                    file = path.display().to_string(),
                    error = error.to_string(),
                    "cannot save a recording"
                );
            }
        });
    }
}

/// The cluster as a version would see it, with no way to change it.
pub(super) fn dry_world(
    client: &Arc<PluginClient>,
    version: &Version,
    policy: &Policy,
    home: &Arc<str>,
) -> Result<Arc<LiveWorld>, Failure> {
    LiveWorld::new(PassClient::dry(client.clone(), version.mandate(policy), home.clone()), policy)
}

/// Runs a pass and applies nothing. `None` if the object is gone.
pub(super) async fn rehearse(
    world: &Arc<LiveWorld>,
    version: &Version,
    controller: &Controller,
    key: &Key,
    afresh: bool,
) -> Result<Option<Recording>, Failure> {
    let kind = controller.kind();
    let Some(mut object) = world.cluster.own_object(&kind, key).await? else { return Ok(None) };
    if afresh {
        object = object.without_status(&kind).map_err(|error| Failure::invalid(error.to_string()))?.into();
    }
    Ok(Some(world.run(version, Input { controller, object, failed_write: None, afresh }).await.0))
}
