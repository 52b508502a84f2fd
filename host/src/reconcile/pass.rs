//! One turn of one object. A candidate that has it goes first; the stable version is its safety net.

use std::sync::Arc;

use parking_lot::Mutex;
use tracing::warn;

use super::attempt::{Attempt, Blame, Decision, Failed};
use super::chaperone::{Inquiry, first_new_call, new_call};
use super::compare::new_deletion;
use super::journal::Memory;
use super::note::Note;
use super::queue::{Cause, Verdict};
use super::recording::Recording;
use super::scheduler::Scheduler;
use super::serving::Serving;
use super::{Routing, Setback, Trial, Work};
use crate::model::{Failure, Footprint, Object};
use crate::outbound::call::Call;

/// More than bad luck: one trap, three errors or nine conflicts, with no success in between.
const STRIKES: u32 = 9;

pub(super) struct Pass<'a> {
    pub serving: &'a Serving,
    pub scheduler: &'a Arc<Scheduler>,
    pub work: &'a Work,
    pub cause: Cause,
    pub routing: Arc<Routing>,
    footprint: Mutex<Footprint>,
}

/// What became of the candidate's turn.
enum Tried {
    Settled(Verdict),
    Passed,
    /// If the stable version now succeeds, this error was the candidate's fault.
    Suspect(String),
}

impl<'a> Pass<'a> {
    pub async fn run(
        serving: &'a Serving,
        scheduler: &'a Arc<Scheduler>,
        work: &'a Work,
        cause: Cause,
    ) -> (Verdict, Footprint) {
        let pass =
            Self { serving, scheduler, work, cause, routing: serving.routing(), footprint: Mutex::default() };
        let verdict = pass.visit().await.unwrap_or_else(|failure| {
            warn!(error = failure.message, "cannot read the object");
            Verdict::Failed
        });
        if matches!(verdict, Verdict::Gone) {
            serving.journal.forget(work);
        }
        (verdict, pass.footprint.into_inner())
    }

    async fn visit(&self) -> Result<Verdict, Failure> {
        let mut suspect = None;
        if let Some(trial) = self.routing.trial.as_ref().filter(|trial| trial.is_on()) {
            match self.try_candidate(trial).await {
                Tried::Settled(verdict) => return Ok(verdict),
                Tried::Suspect(error) => suspect = Some((trial, error)),
                Tried::Passed => {}
            }
        }

        let Some(attempt) = Attempt::begin(self, &self.routing.stable).await? else {
            return Ok(if suspect.is_some() { Verdict::Failed } else { Verdict::Gone });
        };
        let decision = attempt.decide().await;
        let Ok(verdict) = attempt.carry_out(decision).await else { return Ok(Verdict::Failed) };
        if let Some((trial, error)) = suspect {
            let (kind, key) = (self.work.kind_name(), &self.work.key);
            let _ = trial.setback.set(Setback::Rejected(format!(
                "it failed on {kind} {key}, which the old version then handled: {error}"
            )));
        }
        Ok(verdict)
    }

    async fn try_candidate(&self, trial: &Trial) -> Tried {
        let attempt = match Attempt::begin(self, &trial.version).await {
            Ok(Some(attempt)) => attempt,
            Ok(None) => return Tried::Passed,
            Err(failure) if failure.code.is_transient() => return Tried::Settled(Verdict::Failed),
            Err(failure) => return Tried::Suspect(failure.message),
        };
        match trial.takes(&attempt.object, &attempt.world.cluster).await {
            Ok(true) => {}
            Ok(false) => return Tried::Passed,
            Err(_) => return Tried::Settled(Verdict::Failed),
        }

        let decision = match self.decide_on_trial(trial, &attempt).await {
            Ok(decision) => decision,
            Err(Inquiry { question, so_far, .. }) => {
                let call = question.outside().map(Call::title).unwrap_or_default();
                return self.hold(trial, attempt, &so_far, &new_call(&call)).await;
            }
        };
        if let Some(deletion) = self.unapproved_deletion(trial, &decision).await {
            return self.hold(trial, attempt, &decision.recording, &deletion).await;
        }
        let has_acted = decision.recording.calls().any(Call::acts);
        let object = attempt.object.clone();
        let result = attempt.carry_out(decision).await;
        let strikes = self.remember(&object, |memory| {
            let digest = &trial.version.identity.digest;
            let earlier =
                memory.strikes.take().filter(|strikes| strikes.0 == *digest).map_or(0, |strikes| strikes.1);
            let strikes = match &result {
                Ok(_) => 0,
                Err(Failed { blame: Blame::None, .. }) => earlier,
                Err(Failed { blame: Blame::Unlikely, .. }) => earlier + 1,
                Err(Failed { blame: Blame::Perhaps, .. }) => earlier + STRIKES / 3,
                Err(Failed { blame: Blame::Certain, .. }) => STRIKES,
            };
            memory.strikes = (1..STRIKES).contains(&strikes).then(|| (digest.clone(), strikes).into());
            strikes
        });
        match result {
            Ok(verdict) => Tried::Settled(verdict),
            Err(failed) if strikes >= STRIKES && has_acted => {
                Tried::Suspect(format!("{}; its outside calls were not undone", failed.error))
            }
            Err(failed) if strikes >= STRIKES => Tried::Suspect(failed.error),
            Err(_) => Tried::Settled(Verdict::Failed),
        }
    }

    /// Stops the candidate at an outside call that it may not make.
    async fn decide_on_trial(&self, trial: &Trial, attempt: &Attempt<'_>) -> Result<Decision, Inquiry> {
        if trial.is_trusted {
            return Ok(attempt.decide().await);
        }
        let inquiries = attempt.world.chaperone();
        // Boxed, or every pass would carry room for two guests.
        let watching = Box::pin(first_new_call(inquiries, self.serving, &self.routing));
        tokio::select! {
            decision = attempt.decide() => Ok(decision),
            inquiry = watching => Err(inquiry),
        }
    }

    /// Ends the trial for what the candidate would do, and leaves the object to the stable version.
    async fn hold(
        &self,
        trial: &Trial,
        attempt: Attempt<'_>,
        recording: &Arc<Recording>,
        deed: &str,
    ) -> Tried {
        let redactor = &attempt.world.cluster.redactor;
        let deed = redactor.scrub(deed);
        let _ = trial.setback.set(Setback::would_overstep(&recording.title(), &deed));
        // Its plan is dropped, but the calls that it has made are not.
        if recording.calls().next().is_some() {
            let result = Err(format!("held, because it would {deed}"));
            let note = Note::of(recording, self.cause.to_string(), &[], result, redactor);
            self.serving.journal.add(self.work, recording, note);
        }
        attempt.abandon().await;
        Tried::Passed
    }

    /// Asks the stable version, on the same inputs, whether it would delete the same.
    async fn unapproved_deletion(
        &self,
        trial: &Trial,
        Decision { recording, .. }: &Decision,
    ) -> Option<String> {
        let plan = recording.ending.plan();
        if trial.is_trusted || !plan.iter().any(|write| write.operation.destroys()) {
            return None;
        }
        let Routing { stable, policy, .. } = &*self.routing;
        let second_opinion = self.serving.rerun(recording, stable, policy).await;
        new_deletion(second_opinion.as_ref().map_or(&[], |rerun| rerun.ending.plan()), plan, recording.home())
    }

    pub fn remember<T>(&self, object: &Object, access: impl FnOnce(&mut Memory) -> T) -> T {
        self.serving.journal.with(self.work, &object.uid, access)
    }

    /// Adds an attempt's changes to the turn's.
    pub fn absorb(&self, attempt: Footprint) {
        let mut footprint = self.footprint.lock();
        footprint.writes.extend(attempt.writes);
        footprint.dropped_locks.extend(attempt.dropped_locks);
        footprint.was_refused_a_lock |= attempt.was_refused_a_lock;
    }
}
