//! A transcript in the making.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::store::Store;
use super::transcript::{InPass, Standing, Step, Transcript};
use crate::model::{Key, Kind};
use crate::reconcile::{Offline, Turn};

#[derive(Default)]
pub struct Notes {
    transcript: Transcript,
    objects: BTreeMap<(Arc<str>, Key), (Kind, Standing)>,
    passes: usize,
}

impl Notes {
    pub fn add(&mut self, turn: Turn, steps: Vec<Step>, shows_secrets: bool) {
        let Turn { kind, key, note, has_failed, redactor } = turn;
        self.passes += 1;
        let (pass, by) = (self.passes, format!("{} {key}", kind.name));
        let mut waits_for: Vec<_> = note.waits_for.into_iter().map(String::from).collect();
        for step in steps {
            match step {
                Step::Write(mut step) => {
                    if !shows_secrets {
                        step.hide_secrets(redactor);
                    }
                    self.transcript.writes.push(InPass { pass, by: by.clone(), step });
                }
                Step::Call(mut step) => {
                    if !shows_secrets {
                        step.hide_secrets(redactor);
                    }
                    if step.failed && !waits_for.contains(&step.call) {
                        waits_for.push(step.call.clone());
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
            waits_for,
            conditions: Vec::new(),
            still_woken_by: None,
        };
        self.objects.insert(name, (kind, standing));
    }

    pub fn finish(mut self, offline: &Offline, store: &Store) -> Transcript {
        let due = BTreeMap::from_iter(offline.due());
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
