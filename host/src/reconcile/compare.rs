//! Runs a version on a recorded pass, and compares the two plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::chaperone::Precedent;
use super::live::LiveWorld;
use super::playback::Playback;
use super::recording::{Ending, Exchange, Recording};
use super::{Policy, Version};
use crate::model::{
    Code, Difference, Finding, Judgement, Operation, Redactor, Request, Target, Write, differences,
};
use crate::sandbox::{Answer, Fault, World};
use crate::telemetry::shorten;

/// A version's run on a recording.
pub(super) struct Rerun {
    recording: Arc<Recording>,
    playback: Arc<Playback>,
    pub ending: Ending,
    fault: Option<Fault>,
    /// Why the grants would refuse its plan.
    refusal: Option<String>,
}

impl Rerun {
    /// `None` if it does not reconcile the recorded kind at that API version.
    pub async fn of(
        recording: &Arc<Recording>,
        (version, settings): (&Version, &Map<String, Value>),
        policy: &Policy,
        present: Option<Arc<LiveWorld>>,
    ) -> Option<Self> {
        let controller =
            version.manifest.controllers.iter().find(|controller| controller.kind() == recording.kind())?;
        let playback = Playback::new(recording.clone(), present);
        let request = Request {
            controller: &controller.name,
            object: recording.object.0.json(),
            settings,
            failed_write: recording.failed_write.as_ref(),
            afresh: false,
            releasing: recording.releasing,
        };
        let result = version.guest.reconcile(playback.clone(), &request, &policy.limits).await;
        let (ending, fault) = Ending::of(result, playback.redactor());
        let refusal = match &playback.present {
            Some(present) => present.cluster.vet(ending.plan()).await.err(),
            None => None,
        };
        let refusal = refusal.filter(|failed| matches!(failed.error.code, Code::Denied | Code::Invalid));
        let refusal = refusal.map(|failed| failed.to_string());
        Some(Self { recording: recording.clone(), playback, ending, fault, refusal })
    }

    /// The recording as this version would have left it, if it needed nothing more.
    pub fn into_recording(self) -> Option<Recording> {
        let reads = self.recording.exchanges.iter().filter(|it| it.question.outside().is_none());
        let exchanges = reads.cloned().chain(self.calls()).collect();
        self.playback.gaps().unrecorded.is_none().then(|| self.recording.with(exchanges, self.ending))
    }

    pub fn calls(&self) -> Vec<Exchange> {
        self.playback.calls()
    }

    /// Its calls up to the first with no answer. Later ones only show how it takes an outage.
    fn certain_calls(&self) -> Vec<Exchange> {
        let mut calls = self.calls();
        calls.truncate(calls.iter().take_while(|call| !matches!(call.answer, Answer::Withheld)).count() + 1);
        calls
    }

    /// The first of its outside calls that the recorded ones are no precedent for.
    pub fn new_call(&self) -> Option<String> {
        let calls = self.certain_calls();
        let mut calls = calls.iter().filter_map(|call| call.question.outside()).peekable();
        calls.peek()?;
        let precedent = Precedent::of(&self.recording.exchanges, &self.recording);
        calls.find(|call| !precedent.covers(&call.contact())).map(|call| self.scrub(&call.title()))
    }

    /// Its fault, its error, or why its plan would be refused.
    pub fn error(&self) -> Option<String> {
        self.ending.error().or(self.refusal.clone())
    }

    pub fn scrub(&self, text: &str) -> String {
        shorten(&self.playback.redactor().scrub(text), 1024)
    }

    fn differences(&self) -> Vec<Difference> {
        let (before, after) = (&self.recording.ending, &self.ending);
        let (home, redactor) = (self.recording.home(), self.playback.redactor());
        let mut found = plan_differences(before.plan(), after.plan(), home, redactor);
        let outcome = |ending: &Ending| match ending {
            Ending::Returned { outcome, .. } => json!(outcome),
            Ending::Stopped(_) => json!({"outcome": "fault"}),
        };
        found.extend(differences("result", [Some(&outcome(before)), Some(&outcome(after))], false, redactor));
        let calls = [&self.recording.exchanges, &self.calls()].map(|exchanges| {
            json!(exchanges.iter().filter_map(|it| Some(it.question.outside()?.title())).collect::<Vec<_>>())
        });
        found.extend(differences("outside calls", [Some(&calls[0]), Some(&calls[1])], false, redactor));
        found
    }

    /// `is_fresh` says that the recording is of this moment, so that the cluster may fill its gaps.
    /// `baseline_failed` says that the recorded version would fail too, if it ran now.
    pub fn judge(&self, is_fresh: bool, baseline_failed: bool) -> Finding {
        let finding = Finding::of(self.recording.title(), self.differences());
        let gaps = self.playback.gaps();
        if let Some(gap) =
            gaps.unanswered.or(self.recording.withheld_call()).or(gaps.unrecorded.filter(|_| !is_fresh))
        {
            return finding
                .judged(Judgement::Inconclusive, self.scrub(&format!("there is no answer for {gap}")));
        }
        let is_timeout = self.fault.as_ref().is_some_and(Fault::is_timeout);
        match (self.error(), baseline_failed || self.recording.ending.error().is_some()) {
            (None, _) => finding,
            (Some(error), false) if !is_timeout => finding.judged(Judgement::Failed, self.scrub(&error)),
            (Some(error), false) => finding.judged(Judgement::Inconclusive, self.scrub(&error)),
            (Some(error), true) => {
                finding.judged(Judgement::Inconclusive, self.scrub(&format!("both versions fail: {error}")))
            }
        }
    }
}

/// The first thing that `plan` destroys and `baseline` does not.
pub(super) fn new_deletion(baseline: &[Write], plan: &[Write], home: &str) -> Option<String> {
    let identity = |write: &Write| (write.target.kind().qualified_name(), write.target.title(home));
    let known: Vec<_> = baseline.iter().filter(|write| write.operation.destroys()).map(identity).collect();
    let mut destructive = plan.iter().filter(|write| write.operation.destroys());
    destructive.find(|write| !known.contains(&identity(write))).map(|write| shorten(&write.title(home), 256))
}

fn plan_differences(before: &[Write], after: &[Write], home: &str, redactor: &Redactor) -> Vec<Difference> {
    // The nth write with one title is compared with the nth in the other plan.
    let mut pairs: BTreeMap<(String, usize), [Option<&Write>; 2]> = BTreeMap::new();
    let mut orders = [Vec::new(), Vec::new()];
    for (side, plan) in [before, after].into_iter().enumerate() {
        for write in plan {
            let title = write.title(home);
            let nth = orders[side].iter().filter(|earlier| **earlier == title).count();
            pairs.entry((title.clone(), nth)).or_default()[side] = Some(write);
            orders[side].push(title);
        }
    }

    let mut found = Vec::new();
    for ((title, _), pair) in &pairs {
        let title = shorten(&redactor.scrub(title), 256);
        let is_secret = pair.iter().flatten().any(|write| write.target.kind().is_secret());
        if let [Some(old), Some(new)] = pair.map(|write| write.map(body_and_terms)) {
            found.extend(differences(&title, [Some(&old.0), Some(&new.0)], is_secret, redactor));
            found.extend(differences(
                &format!("terms of {title}"),
                [Some(&old.1), Some(&new.1)],
                false,
                redactor,
            ));
        } else {
            let [before, after] = pair.map(|write| write.map(|_| json!("planned")));
            found.extend(differences(&title, [before.as_ref(), after.as_ref()], false, redactor));
        }
    }
    if pairs.values().flatten().all(Option::is_some) {
        found.extend(differences(
            "order of writes",
            [Some(&json!(orders[0])), Some(&json!(orders[1]))],
            false,
            redactor,
        ));
    }
    found
}

/// What a write says, and on which conditions.
fn body_and_terms(write: &Write) -> (Value, Value) {
    let body = match &write.operation {
        Operation::PatchStatus(status) => json!({"status": status}),
        other => json!(other)["body"].take(),
    };
    let Target { api_version, uid, resource_version, .. } = &write.target;
    (
        body,
        json!({"apiVersion": api_version, "uid": uid, "resourceVersion": resource_version, "optional": write.optional}),
    )
}

/// What `capstan replay` shows.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    #[serde(flatten)]
    pub finding: Finding,
    pub calls: Vec<String>,
    pub writes: Vec<String>,
    pub backtrace: Option<String>,
    pub plan_digest: String,
    pub recorded_plan_digest: String,
}

/// Offline, and with the recorded settings. `None` if the version does not reconcile the recorded kind.
pub async fn replay(recording: Recording, version: &Version, policy: &Policy) -> Option<Replay> {
    let recording = Arc::new(recording);
    let rerun = Rerun::of(&recording, (version, &recording.identity.settings), policy, None).await?;
    let mut finding = rerun.judge(false, false);
    // A failure that repeats the recorded one is what a replay is for, and no cause for doubt.
    if let (Some(error), None) = (rerun.ending.error(), rerun.playback.gaps().unrecorded) {
        finding = finding.judged(Judgement::Failed, rerun.scrub(&error));
    }
    let plan_digest =
        |ending: &Ending| hex::encode(digest(&SHA256, json!(ending.plan()).to_string().as_bytes()));
    Some(Replay {
        finding,
        calls: rerun.calls().iter().filter_map(Exchange::call_line).map(|line| rerun.scrub(&line)).collect(),
        writes: rerun.ending.plan().iter().map(|write| rerun.scrub(&write.title(recording.home()))).collect(),
        backtrace: match &rerun.fault {
            Some(Fault::Trap { backtrace, .. }) => backtrace.clone(),
            _ => None,
        },
        plan_digest: plan_digest(&rerun.ending),
        recorded_plan_digest: plan_digest(&recording.ending),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(operation: &str, kind: &str, name: &str, body: Value) -> Write {
        let mut write = json!({"operation": operation, "optional": false, "target": {"apiVersion": "v1", "kind": kind, "name": name}});
        json_patch::merge(&mut write, &json!({"body": body}));
        serde_json::from_value(write).unwrap()
    }

    fn delete(name: &str) -> Write {
        write("delete", "Pod", name, Value::Null)
    }

    fn compare(before: &[Write], after: &[Write]) -> Vec<String> {
        let found = plan_differences(before, after, "ns", &Redactor::default());
        found.iter().map(|found| format!("{} {} {:?}", found.write, found.field, found.after)).collect()
    }

    #[test]
    fn plans_differ_by_write_by_field_and_by_order() {
        let patch = |size| write("patch", "Secret", "s", json!({"data": {"size": size, "same": "x"}}));
        assert_eq!(compare(&[patch("1"), delete("a")], &[patch("1"), delete("a")]), [""; 0]);
        assert_eq!(compare(&[patch("1")], &[patch("2")]), ["patch Secret s /data/size Some(\"(hidden)\")"]);
        assert_eq!(compare(&[delete("a"), patch("1")], &[patch("1")]), ["delete Pod a  None"]);
        assert!(
            compare(&[delete("a"), delete("b")], &[delete("b"), delete("a")])[0]
                .starts_with("order of writes")
        );
        let optional = Write { optional: true, ..delete("a") };
        assert_eq!(compare(&[delete("a")], &[optional]), ["terms of delete Pod a /optional Some(\"true\")"]);
    }

    #[test]
    fn only_a_deletion_that_the_baseline_lacks_is_new() {
        assert_eq!(new_deletion(&[delete("a")], &[delete("a")], "ns"), None);
        assert_eq!(
            new_deletion(&[delete("a")], &[delete("a"), delete("b")], "ns").as_deref(),
            Some("delete Pod b")
        );
    }
}
