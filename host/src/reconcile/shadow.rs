//! Tries a candidate on what the stable version saw, and applies nothing.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;

use super::chaperone::new_call;
use super::compare::{Rerun, new_deletion};
use super::recording::Recording;
use super::scheduler::Scheduler;
use super::serving::{Serving, dry_world, rehearse};
use super::{Routing, Setback, Version};
use crate::model::{Controller, Failure, Finding, Judgement, Key, Report};

const SAMPLE: usize = 200;
const AT_ONCE: usize = 4;
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Ends after a sample of the objects, or at the first failure.
    Short,
    /// Takes every object, and then follows the passes that write. It never ends.
    Thorough,
}

#[derive(Default)]
pub struct Assessment {
    pub report: Report,
    /// The gravest reason not to go on.
    pub objection: Option<Setback>,
}

pub(super) struct Shadow {
    pub serving: Arc<Serving>,
    pub scheduler: Arc<Scheduler>,
    pub candidate: Arc<Version>,
    pub depth: Depth,
    pub assessment: Arc<Mutex<Assessment>>,
}

impl Shadow {
    pub async fn run(self) {
        let mut serial = self.replay_since(0).await;
        let routing = self.serving.routing();
        for controller in &routing.stable.manifest.controllers {
            if let Err(failure) = self.sweep(&routing, controller).await {
                self.cannot_assess(format!("every {}", controller.kind), failure.message);
            }
        }
        drop(routing);
        if self.depth == Depth::Short {
            return;
        }
        loop {
            tokio::time::sleep(PAUSE).await;
            serial = self.replay_since(serial).await;
        }
    }

    async fn replay_since(&self, serial: u64) -> u64 {
        let (recordings, next) = self.serving.journal.wrote_since(serial);
        futures::stream::iter(recordings)
            .for_each_concurrent(AT_ONCE, |recording| self.assess_past(recording))
            .await;
        next
    }

    /// A pass of an earlier version is still a good input, but the baseline must be the stable one's plan.
    async fn assess_past(&self, recording: Arc<Recording>) {
        let Routing { stable, policy, .. } = &*self.serving.routing();
        if recording.identity == stable.identity {
            return self.assess(recording, false).await;
        }
        match self.serving.rerun(&recording, stable, policy).await.and_then(Rerun::into_recording) {
            Some(baseline) => self.assess(baseline.into(), false).await,
            None => self.cannot_assess(
                recording.title(),
                "it is an earlier version's pass, and lacks what the old one asks".to_owned(),
            ),
        }
    }

    async fn sweep(&self, routing: &Routing, controller: &Controller) -> Result<(), Failure> {
        let watch =
            self.serving.client.watch(&controller.kind(), &routing.stable.mandate(&routing.policy).access)?;
        let mut objects = loop {
            // A tenant must not start a watch, or count objects, that it may not read.
            let listed = async {
                if let Some(namespace) = routing.policy.namespace() {
                    let world = dry_world(&self.serving.client, &routing.stable, &routing.policy, namespace)?;
                    world.cluster.may_read(&controller.kind(), Some(namespace), "get").await?;
                }
                watch.all().await
            };
            match listed.await {
                // A cluster that cannot be seen is no evidence that the candidate is harmless.
                Err(failure) if failure.code.is_transient() => tokio::time::sleep(PAUSE).await,
                objects => break objects?,
            }
        };
        objects.retain(|object| self.scheduler.selects(object) && routing.policy.covers(&object.key));
        if self.depth == Depth::Short {
            objects = fastrand::choose_multiple(objects, SAMPLE);
        }
        let keys: Vec<Key> = objects.into_iter().map(|object| object.key.clone()).collect();
        let each = |key: Key| async move {
            if let Err(failure) = self.assess_now(routing, controller, &key).await {
                self.cannot_assess(format!("{} {key}", controller.kind), failure.message);
            }
        };
        futures::stream::iter(keys).for_each_concurrent(AT_ONCE, each).await;
        Ok(())
    }

    async fn assess_now(&self, routing: &Routing, controller: &Controller, key: &Key) -> Result<(), Failure> {
        if self.is_decided() {
            return Ok(());
        }
        let world = dry_world(&self.serving.client, &routing.stable, &routing.policy, &key.namespace)?;
        if let Some(recording) = rehearse(&world, &routing.stable, controller, key, false).await? {
            self.assess(recording.into(), true).await;
        }
        Ok(())
    }

    async fn assess(&self, recording: Arc<Recording>, is_fresh: bool) {
        if self.is_decided() {
            return;
        }
        let Routing { stable, policy, .. } = &*self.serving.routing();
        let Some(rerun) = self.serving.rerun(&recording, &self.candidate, policy).await else {
            return self.cannot_assess(
                recording.title(),
                format!("the candidate does not reconcile {}", recording.kind()),
            );
        };
        // The grants and limits of today may fail the stable version too, whatever it did then.
        let baseline_fails = rerun.error().is_some()
            && self
                .serving
                .rerun(&recording, stable, policy)
                .await
                .is_none_or(|baseline| baseline.error().is_some());
        let finding = rerun.judge(is_fresh, baseline_fails);
        let deletion = new_deletion(recording.ending.plan(), rerun.ending.plan(), recording.home());
        let novelty = deletion.or_else(|| rerun.new_call().map(|call| new_call(&call)));

        let mut assessment = self.assessment.lock();
        match (&assessment.objection, &finding.note, novelty) {
            (Some(Setback::Rejected(_)), ..) => {}
            (_, Some(error), _) if finding.result == Judgement::Failed => {
                let reason = format!(
                    "in shadow it failed on {}, and the old version did not: {error}",
                    finding.object
                );
                assessment.objection = Some(Setback::Rejected(reason));
            }
            (None, _, Some(novelty)) => {
                assessment.objection = Some(Setback::would_overstep(&finding.object, &rerun.scrub(&novelty)));
            }
            _ => {}
        }
        assessment.report.add_bounded(finding);
    }

    fn is_decided(&self) -> bool {
        self.depth == Depth::Short && matches!(self.assessment.lock().objection, Some(Setback::Rejected(_)))
    }

    fn cannot_assess(&self, object: String, note: String) {
        self.assessment
            .lock()
            .report
            .add_bounded(Finding::of(object, Vec::new()).judged(Judgement::Inconclusive, note));
    }
}
