//! `capstan try`: the real sandbox, grants, cache and writer, on stand-ins for all that is outside.

mod answers;
mod builtin;
mod document;
mod files;
mod intake;
mod kinds;
mod notes;
mod schema;
mod server;
mod store;
mod transcript;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use serde::Deserialize;

use self::answers::{Answers, Script};
use self::document::Document;
pub use self::intake::Mistakes;
use self::notes::Notes;
use self::server::Server;
use self::store::MOST_OBJECTS;
pub use self::transcript::{Call, Standing, Transcript, Write};
use self::transcript::{Step, Steps};
use crate::cluster::{Api, WorkloadStandIns};
use crate::model::{Failure, Key, Manifest};
use crate::reconcile::{Offline, Policy, Version};

/// The user's files. The objects are not checked yet: that takes the plugin's CRDs.
pub struct Files {
    objects: Vec<Document>,
    script: Script,
    workloads: Vec<Document>,
}

impl Files {
    pub fn read(objects: &[PathBuf], answers: Option<&Path>) -> Result<Self, Mistakes> {
        let read = |path: &Path| files::read(path).map_err(|mistake| vec![mistake]);
        let objects: Vec<_> = objects.iter().map(|path| read(path)).collect::<Result<_, _>>()?;
        let mut files = Self {
            objects: objects.into_iter().flatten().collect(),
            script: Script::default(),
            workloads: Vec::new(),
        };
        for mut document in answers.map(read).transpose()?.unwrap_or_default() {
            document.conform(&answers::schema())?;
            files.workloads.extend(document.take("workload").into_items());
            let script = Script::deserialize(&document.value);
            files.script.extend(script.map_err(|error| vec![document.mistake(&[""], &error.to_string())])?);
        }
        Ok(files)
    }
}

pub struct Stage {
    management: Server,
    /// By the Secret with the kubeconfig.
    workloads: HashMap<Key, Server>,
    answers: Arc<Answers>,
    steps: Steps,
}

pub struct Options {
    pub most_passes: usize,
    pub shows_secrets: bool,
}

impl Stage {
    /// `namespace` is for the objects that state none.
    pub fn set(files: Files, manifest: &Manifest, namespace: &str) -> Result<Self, Mistakes> {
        let reconciled = manifest.controllers.iter().map(|controller| controller.kind());
        let named = reconciled.chain(manifest.watches.iter().map(|watch| watch.kind())).collect();
        let (store, steps) = (
            intake::cluster_of(files.objects, &Vec::from_iter(manifest.crds()), named, namespace)?,
            Steps::default(),
        );
        let mut workloads = HashMap::new();
        for mut entry in files.workloads {
            let store = intake::cluster_of(entry.take("objects").into_items(), &[], Vec::new(), "default")?;
            let [namespace_stated, name] = ["namespace", "secret"].map(|member| entry.value[member].as_str());
            let secret = Key::new(namespace_stated.unwrap_or(namespace), name.unwrap_or_default());
            let server = Server::new(store, Some(secret.name.to_string()), steps.clone());
            if workloads.insert(secret.clone(), server).is_some() {
                return Err(vec![
                    entry.mistake(&["secret"], &format!("an earlier entry is also for {secret}")),
                ]);
            }
        }
        let answers = Answers::new(files.script, steps.clone()).into();
        Ok(Self { management: Server::new(store, None, steps.clone()), workloads, answers, steps })
    }

    pub async fn play(
        self,
        version: &Version,
        policy: &Policy,
        options: Options,
    ) -> anyhow::Result<Transcript> {
        let api = Api::from_client(self.management.client(), "memory");
        let mut offline =
            Offline::start(api, self.workload_stand_ins(), self.answers.clone(), version, policy).await?;
        let kinds: Vec<_> = version.kinds().map(|kind| kind.to_string()).collect();
        ensure!(
            !offline.due().is_empty(),
            "there is nothing to reconcile: the files have no {}",
            kinds.join(" and no ")
        );

        let (mut notes, mut outside) = (Notes::default(), self.state_outside());
        for _ in 0..options.most_passes {
            // A plugin that makes more and more of its own kind is stopped early.
            if !(1..=MOST_OBJECTS).contains(&offline.due().len()) {
                break;
            }
            let round = offline.round(|turn| {
                let steps = self.steps.take();
                let has_evicted = steps
                    .iter()
                    .any(|step| matches!(step, Step::Write(Write { operation: "evict", error: None, .. })));
                notes.add(turn, steps, options.shows_secrets);
                std::mem::replace(&mut outside, self.state_outside()) != outside || has_evicted
            });
            round.await?;
        }
        Ok(notes.finish(&offline, &self.management.store.lock()))
    }

    fn workload_stand_ins(&self) -> WorkloadStandIns {
        let workloads = self.workloads.clone();
        Box::new(move |secret| {
            let unscripted =
                || Failure::unavailable(format!("`workload` in --answers has nothing for Secret {secret}"));
            workloads.get(secret).map(Server::client).ok_or_else(unscripted)
        })
    }

    /// Differs whenever a call or a live read might get another answer.
    fn state_outside(&self) -> (u64, u64) {
        (self.answers.times_left(), self.workloads.values().map(|server| server.store.lock().version).sum())
    }
}
