//! One version's pass over one object: run the guest, apply its plan, and report.

use std::sync::Arc;
use std::time::Duration;

use tracing::{debug, error, warn};

use super::Version;
use super::live::{Input, LiveWorld};
use super::note::Note;
use super::pass::Pass;
use super::queue::Verdict;
use super::recording::{Ending, Recording};
use crate::cluster::PassClient;
use crate::model::{Code, Controller, Event, EventType, FailedWrite, Failure, Object, Outcome};
use crate::sandbox::{Answer, Fault};
use crate::telemetry::{self, shorten};

pub(super) struct Attempt<'a> {
    pass: &'a Pass<'a>,
    version: &'a Version,
    controller: &'a Controller,
    pub world: Arc<LiveWorld>,
    pub object: Arc<Object>,
}

/// A plan that has not been applied yet.
pub(super) struct Decision {
    pub recording: Arc<Recording>,
    fault: Option<Fault>,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0}; nothing was written")]
    Fault(Fault),
    #[error("{0}")]
    Write(FailedWrite),
    #[error("{0}")]
    Reported(String),
}

/// How an attempt failed, as evidence about its version.
pub(super) struct Failed {
    pub error: String,
    pub blame: Blame,
}

pub(super) enum Blame {
    /// The moment, such as a server that is away.
    None,
    /// A lost race.
    Unlikely,
    Perhaps,
    Certain,
}

impl<'a> Attempt<'a> {
    /// `None` if the object is gone, or is not this version's to reconcile.
    pub async fn begin(pass: &'a Pass<'a>, version: &'a Version) -> Result<Option<Self>, Failure> {
        let Pass { serving, scheduler, work, routing, .. } = pass;
        let Some(controller) = version.manifest.controller_for(&work.kind) else { return Ok(None) };
        let subscribe = {
            let (scheduler, work) = (Arc::clone(scheduler), (*work).clone());
            move |dependency| scheduler.subscribe(&work, dependency)
        };
        let mandate = version.mandate(&routing.policy);
        let cluster = PassClient::new(serving.client.clone(), mandate, work.key.namespace.clone(), subscribe);
        let object = match cluster.own_object(&controller.kind(), &work.key).await {
            Ok(Some(object)) if scheduler.selects(&object) => object,
            Err(failure) if failure.code != Code::UnknownKind => {
                serving.note_refusal(work, failure.code.is_refusal().then(|| failure.message.clone()));
                return Err(failure);
            }
            _ => {
                serving.note_refusal(work, None);
                return Ok(None);
            }
        };
        Ok(Some(Self { pass, version, controller, object, world: LiveWorld::new(cluster, &routing.policy)? }))
    }

    pub async fn decide(&self) -> Decision {
        let digest = &self.version.identity.digest;
        let failed_write = self.pass.remember(&self.object, |memory| {
            memory.failed_write.as_deref().filter(|(by, _)| by == digest).map(|(_, write)| write.clone())
        });
        let input =
            Input { controller: self.controller, object: self.object.clone(), failed_write, afresh: false };
        let (recording, fault) = self.world.run(self.version, input).await;
        Decision { recording: recording.into(), fault }
    }

    /// Drops a decision, and gives back its locks.
    pub async fn abandon(self) {
        self.pass.absorb(self.world.cluster.finish().await);
    }

    pub async fn carry_out(self, Decision { recording, fault }: Decision) -> Result<Verdict, Failed> {
        let mut sent = Vec::new();
        let applied = match fault {
            Some(fault) => {
                telemetry::pass::fault(match fault {
                    Fault::Trap { .. } => "trap",
                    Fault::Limit { name, .. } => name,
                    Fault::Misuse { .. } | Fault::NoWorld => "misuse",
                });
                Err(Problem::Fault(fault))
            }
            None => self.apply(&recording.ending, &mut sent).await,
        };
        let refusals = || refusals(applied.as_ref().err(), &recording);
        refusals().filter(|failure| failure.code == Code::Denied).for_each(|_| telemetry::pass::denied());
        let refusal = refusals().next();
        let scrubbed = refusal.map(|refusal| self.world.cluster.redactor.scrub(&refusal.message));
        self.pass.serving.note_refusal(self.pass.work, scrubbed);
        let result = match applied {
            Ok(verdict) => Ok(verdict),
            Err(problem) => Err(self.report(&problem, &recording).await),
        };
        self.pass.absorb(self.world.cluster.finish().await);

        let error = result.as_ref().err().map(|failed| &*failed.error);
        telemetry::pass::decided(&self.version.identity.digest, sent.len(), error);
        let words = match &result {
            Ok(Verdict::Again(delay)) => Ok(format!("again after {delay:?}")),
            Ok(_) => Ok("done".to_owned()),
            Err(failed) => Err(failed.error.clone()),
        };
        let note =
            Note::of(&recording, self.pass.cause.to_string(), &sent, words, &self.world.cluster.redactor);
        debug!(
            digest = &*note.digest,
            woken_by = &*note.woken_by,
            result = &*note.result,
            wrote = note.wrote.join("; "),
            waits_for = note.waits_for.join("; "),
            millis = note.millis,
            "pass finished"
        );
        self.pass.serving.journal.add(self.pass.work, &recording, note);
        if result.as_ref().is_err_and(|failed| matches!(failed.blame, Blame::Perhaps | Blame::Certain)) {
            self.pass.serving.save_failure(&recording);
        }
        result
    }

    async fn apply(&self, ending: &Ending, sent: &mut Vec<usize>) -> Result<Verdict, Problem> {
        let cluster = &self.world.cluster;
        let mut failed = cluster.apply(ending.plan(), sent).await.err();
        // The next pass may put this in a condition, without having read the Secrets that it quotes.
        failed
            .iter_mut()
            .for_each(|failed| failed.error.message = cluster.redactor.scrub(&failed.error.message));
        let to_tell = failed.clone().filter(|failed| failed.error.code != Code::Suspended);
        let to_tell = to_tell.map(|failed| (self.version.identity.digest.clone(), failed).into());
        self.pass.remember(&self.object, |memory| memory.failed_write = to_tell);

        let resync = self.controller.resync();
        match (failed, ending.error(), ending) {
            (Some(failed), ..) => Err(Problem::Write(failed)),
            (_, Some(error), _) => Err(Problem::Reported(error)),
            (.., Ending::Returned { outcome: Outcome::Again { after_ms }, .. })
                if Duration::from_millis(*after_ms) <= resync =>
            {
                Ok(Verdict::Again(Duration::from_millis(*after_ms)))
            }
            _ => Ok(Verdict::Done { resync }),
        }
    }

    /// A plugin reports its own errors on the object. What it cannot report becomes an Event.
    async fn report(&self, problem: &Problem, recording: &Recording) -> Failed {
        let error = shorten(&self.world.cluster.redactor.scrub(&problem.to_string()), 2048);
        let event_reason = match problem {
            Problem::Reported(_) => {
                warn!(error, "the plugin reported an error");
                None
            }
            Problem::Write(failed) if matches!(failed.error.code, Code::Conflict | Code::Suspended) => None,
            Problem::Write(failed)
                if failed.error.code.is_lost_race() || failed.error.code.is_transient() =>
            {
                warn!(error, "a write failed");
                None
            }
            Problem::Write(_) => {
                error!(error, "a write was refused");
                Some("WriteRefused")
            }
            Problem::Fault(_) => {
                error!(error, "the plugin failed");
                Some("PluginFailed")
            }
        };
        if let Some(reason) = event_reason {
            let event =
                Event { severity: EventType::Warning, reason: reason.to_owned(), message: error.clone() };
            let (kind, object) = (self.controller.kind(), &self.object);
            if let Err(failure) =
                self.world.cluster.send_event(&kind, &object.key, Some(&object.uid), &event).await
            {
                debug!(error = failure.message, "cannot send an Event");
            }
        }
        Failed { error, blame: blame(problem, recording) }
    }
}

fn blame(problem: &Problem, recording: &Recording) -> Blame {
    // An unreachable machine is routine, and no excuse for a trap.
    let is_trap = matches!(problem, Problem::Fault(fault) if !fault.is_timeout());
    let excuses = recording.exchanges.iter().filter(|it| !(is_trap && it.question.outside().is_some()));
    let mut answers = excuses.map(|exchange| &exchange.answer);
    match problem {
        _ if answers
            .any(|answer| matches!(answer, Answer::Error(failure) if failure.code.is_transient())) =>
        {
            Blame::None
        }
        Problem::Write(failed) if failed.error.code == Code::Conflict => Blame::Unlikely,
        Problem::Write(failed) if failed.error.code.is_transient() => Blame::None,
        Problem::Fault(fault) if !fault.is_timeout() => Blame::Certain,
        _ => Blame::Perhaps,
    }
}

/// The calls and the write that the grants or the API server did not allow.
fn refusals<'a>(problem: Option<&'a Problem>, recording: &'a Recording) -> impl Iterator<Item = &'a Failure> {
    let calls = recording.exchanges.iter().filter_map(|exchange| match &exchange.answer {
        Answer::Error(failure) => Some(failure),
        _ => None,
    });
    let write = match problem {
        Some(Problem::Write(failed)) => Some(&failed.error),
        _ => None,
    };
    calls.chain(write).filter(|failure| failure.code.is_refusal())
}
