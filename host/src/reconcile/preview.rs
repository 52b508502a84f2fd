//! What a version would write in the cluster now. This sends nothing but reads.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::json;

use super::scheduler::Scheduler;
use super::serving::{dry_world, rehearse};
use super::{Policy, Scope, Version};
use crate::cluster::{Api, Cache, Effect, PluginClient};
use crate::model::{
    Code, Controller, Difference, Failure, Finding, Judgement, Key, Operation, Redactor, Report, differences,
};
use crate::sandbox::Answer;
use crate::telemetry::shorten;

const AT_ONCE: usize = 16;

/// With `afresh`, each object's status is hidden from the plugin, and status writes from the report.
pub async fn preview(
    api: Api,
    scope: Scope,
    version: &Version,
    policy: &Policy,
    afresh: bool,
) -> Result<Report, Failure> {
    // It has no plugins, so it only applies the watch filter.
    let scheduler = Arc::new(Scheduler::new(0, scope.watch_filter));
    let cache = Arc::new(Cache::new(api, scope.namespaces, scheduler.clone()));
    let preview =
        Preview { client: Arc::new(PluginClient::new(cache, Arc::default(), None)), version, policy, afresh };

    let mut report = Report::default();
    for controller in &version.manifest.controllers {
        let objects =
            preview.client.watch(&controller.kind(), &version.mandate(policy).access)?.all().await?;
        let selected = objects.iter().filter(|object| scheduler.selects(object));
        let mut findings = futures::stream::iter(selected)
            .map(|object| preview.finding(controller, &object.key))
            .buffered(AT_ONCE);
        while let Some(finding) = findings.next().await {
            report.add(finding);
        }
    }
    Ok(report)
}

struct Preview<'a> {
    client: Arc<PluginClient>,
    version: &'a Version,
    policy: &'a Policy,
    afresh: bool,
}

impl Preview<'_> {
    async fn finding(&self, controller: &Controller, key: &Key) -> Finding {
        let nothing = Finding::of(format!("{} {key}", controller.kind), Vec::new());
        let inconclusive =
            |failure: Failure| nothing.clone().judged(Judgement::Inconclusive, failure.message);
        self.assess(controller, key, nothing.clone()).await.unwrap_or_else(inconclusive)
    }

    async fn assess(&self, controller: &Controller, key: &Key, nothing: Finding) -> Result<Finding, Failure> {
        let world = dry_world(&self.client, self.version, self.policy, &key.namespace)?;
        let recording = rehearse(&world, self.version, controller, key, self.afresh).await?;
        let recording = recording.ok_or_else(|| Failure::new(Code::NotFound, "it was deleted meanwhile"))?;
        let redactor = &world.cluster.redactor;
        let note = |text: &str| shorten(&redactor.scrub(text), 1024);
        if let Some(call) = recording.withheld_call() {
            let reason =
                format!("its plan depends on an outside call, which a dry run does not make: {call}");
            return Ok(nothing.judged(Judgement::Inconclusive, note(&reason)));
        }
        // The reader's own lack of rights is no fault of the plugin's.
        let is_ours = |failure: &Failure| failure.code.is_transient() || failure.code == Code::Forbidden;

        let effects = match world.cluster.preview(recording.ending.plan(), self.afresh).await {
            Ok(effects) => effects,
            Err(failed) if is_ours(&failed.error) => {
                return Ok(nothing.judged(Judgement::Inconclusive, note(&failed.to_string())));
            }
            Err(failed) => return Ok(nothing.judged(Judgement::Failed, note(&failed.to_string()))),
        };
        let shown = effects
            .iter()
            .filter(|effect| !(self.afresh && matches!(effect.write.operation, Operation::PatchStatus(_))));
        let mut found: Vec<_> = shown.flat_map(|effect| describe(effect, &key.namespace, redactor)).collect();
        found.retain(|difference| !(self.afresh && difference.is_cosmetic));
        let finding = Finding::of(nothing.object, found);

        let unanswered = recording.exchanges.iter().find_map(|exchange| match &exchange.answer {
            Answer::Error(failure) if is_ours(failure) => Some(failure),
            _ => None,
        });
        Ok(match (unanswered, recording.ending.error()) {
            (Some(failure), _) => finding.judged(Judgement::Inconclusive, note(&failure.message)),
            (None, Some(error)) => finding.judged(Judgement::Failed, note(&error)),
            (None, None) => finding,
        })
    }
}

fn describe(
    Effect { write, before, after, .. }: &Effect,
    home: &str,
    redactor: &Redactor,
) -> Vec<Difference> {
    let title = redactor.scrub(&write.title(home));
    if before.is_some() && after.is_none() {
        return differences(&title, [Some(&json!("exists")), None], false, redactor);
    }
    differences(&title, [before.as_ref(), after.as_ref()], write.target.kind().is_secret(), redactor)
}
