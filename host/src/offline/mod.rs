//! `capstan try`: the real sandbox, grants, cache and writer, on stand-ins for all that is outside.

mod builtin;
mod document;
mod files;
mod intake;
mod kinds;
mod schema;
mod server;
mod store;
mod transcript;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;

use self::document::Document;
pub use self::intake::Mistakes;
use self::server::Server;
use self::store::MOST_OBJECTS;
use self::transcript::{InPass, Step, Steps};
pub use self::transcript::{Standing, Transcript, Write};
use crate::cluster::Api;
use crate::model::{Key, Kind, Manifest};
use crate::reconcile::{Offline, Policy, Turn, Version};

/// The user's files, read but not yet checked: that takes the plugin's CRDs.
pub struct Files {
    objects: Vec<Document>,
}

impl Files {
    pub fn read(objects: &[PathBuf]) -> Result<Self, Mistakes> {
        let objects: Result<Vec<_>, _> = objects.iter().map(|path| files::read(path)).collect();
        Ok(Self { objects: objects.map_err(|mistake| vec![mistake])?.into_iter().flatten().collect() })
    }
}

pub struct Stage {
    management: Server,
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
        let (store, steps) =
            (intake::cluster_of(files.objects, &manifest.crds, named, namespace)?, Steps::default());
        Ok(Self { management: Server::new(store, None, steps.clone()), steps })
    }

    pub async fn play(
        self,
        version: &Version,
        policy: &Policy,
        options: Options,
    ) -> anyhow::Result<Transcript> {
        let api = Api::from_client(self.management.client(), "memory");
        let mut offline = Offline::start(api, version, policy).await?;
        let kinds: Vec<_> = version.kinds().map(|kind| kind.to_string()).collect();
        ensure!(
            !offline.due().is_empty(),
            "there is nothing to reconcile: no object is a {}",
            kinds.join(" or a ")
        );

        let mut notes = Notes {
            stage: &self,
            options,
            transcript: Transcript::default(),
            objects: BTreeMap::new(),
            passes: 0,
        };
        for _ in 0..notes.options.most_passes {
            // A plugin that makes more and more of its own kind is stopped early.
            if !(1..=MOST_OBJECTS).contains(&offline.due().len()) {
                break;
            }
            offline.round(|turn| notes.add(turn)).await?;
        }
        Ok(notes.finish(&offline))
    }
}

/// A transcript in the making.
struct Notes<'a> {
    stage: &'a Stage,
    options: Options,
    transcript: Transcript,
    objects: BTreeMap<(Arc<str>, Key), (Kind, Standing)>,
    passes: usize,
}

impl Notes<'_> {
    /// Says whether the pass changed something that wakes nobody.
    fn add(&mut self, Turn { kind, key, note, has_failed, redactor }: Turn) -> bool {
        self.passes += 1;
        let (pass, by, mut has_evicted) = (self.passes, format!("{} {key}", kind.name), false);
        for step in self.stage.steps.take() {
            match step {
                Step::Write(mut step) => {
                    has_evicted |= step.operation == "evict" && step.error.is_none();
                    if !self.options.shows_secrets {
                        step.hide_secrets(redactor);
                    }
                    self.transcript.writes.push(InPass { pass, by: by.clone(), step });
                }
                Step::Call(mut step) => {
                    if !self.options.shows_secrets {
                        [step.call, step.answer] =
                            [&step.call, &step.answer].map(|text| redactor.scrub(text));
                    }
                    self.transcript.calls.push(InPass { pass, by: by.clone(), step });
                }
            }
        }
        let name = (kind.qualified_name(), key.clone());
        let standing = Standing {
            kind: kind.name.to_string(),
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            passes: self.objects.get(&name).map_or(0, |(_, earlier)| earlier.passes) + 1,
            result: note.result.into(),
            failed: has_failed,
            deleted: false,
            waits_for: note.waits_for.into_iter().map(String::from).collect(),
            conditions: Vec::new(),
            still_woken_by: None,
        };
        self.objects.insert(name, (kind, standing));
        has_evicted
    }

    fn finish(mut self, offline: &Offline) -> Transcript {
        let (due, store) = (BTreeMap::from_iter(offline.due()), self.stage.management.store.lock());
        for (name, (kind, mut standing)) in self.objects {
            match store.find(&kind, &name.1) {
                Some(object) => {
                    standing.conditions =
                        object["status"]["conditions"].as_array().cloned().unwrap_or_default();
                    standing.still_woken_by = due.get(&name).map(|cause| cause.to_string());
                }
                None => (standing.deleted, standing.waits_for) = (true, Vec::new()),
            }
            self.transcript.objects.push(standing);
        }
        Transcript { quiet: due.is_empty(), ..self.transcript }
    }
}
