//! Saves a plugin's versions and rollout, and brings them back after a restart.

use std::sync::Arc;

use tracing::warn;

use super::{Origin, Supervisor};
use crate::plugin::document;
use crate::plugin::job::Job;
use crate::plugin::load::Source;
use crate::plugin::precedence::Standing;
use crate::plugin::rollout::{Rollout, Terms};
use crate::plugin::saved::Saved;
use crate::reconcile::{Identity, Version};
use crate::telemetry::chain;

/// A status must stay small.
const MOST_REJECTIONS_IN_STATUS: usize = 16;

/// The stable version, and its rollout.
pub(super) type Restored = (Option<Arc<Version>>, Option<Rollout>);

impl Supervisor {
    pub(super) fn restore(&mut self) {
        let Some(stable) = self.saved.stable.clone() else { return };
        let (host, name, shelf) = (self.host.clone(), self.name.clone(), self.shelf.clone());
        let (candidate, policy) = (self.saved.candidate.clone(), self.spec.policy());
        let (errand, sources) = (self.errand(), self.saved.sources.clone());
        self.restoring = Some(Job::spawn(&self.host.stirred, async move {
            let bring_back = async |identity: Identity| {
                let Identity { digest, settings } = identity.clone();
                let wasm = match errand.as_ref().zip(sources.get(&digest)) {
                    Some((errand, from)) => {
                        errand.again(&digest, from.clone()).await.map_err(|it| it.to_string())
                    }
                    None => tokio::task::block_in_place(|| shelf.code(&digest).filter(|_| errand.is_none()))
                        .ok_or_else(|| "its code is missing or damaged".to_owned()),
                };
                let loaded = match wasm.map(|wasm| Source { wasm, settings }) {
                    Ok(source) => host.library.load(&source, &name, &policy).await.map_err(|it| chain(&it)),
                    Err(error) => Err(error),
                };
                let warn = |error: &String| {
                    warn!(
                        plugin = &*name,
                        digest = identity.digest,
                        error,
                        "cannot bring back a saved version"
                    )
                };
                loaded.inspect_err(warn).ok()
            };
            let stable = bring_back(stable).await;
            let Some(candidate) = candidate.filter(|_| stable.is_some()) else { return (stable, None) };
            let rules = document::parse_saved(candidate.document.as_deref(), &name).map(|spec| spec.rollout);
            let resume = |(version, rules)| {
                Rollout::resume(version, Terms { rules, document: candidate.document }, candidate.held)
            };
            (stable, bring_back(candidate.identity).await.zip(rules).map(resume))
        }));
    }

    pub(super) fn save(&mut self) {
        if self.is_serving {
            self.saved.stable = self.stable.as_ref().map(|stable| stable.identity.clone());
            self.saved.candidate = self.rollout.as_ref().and_then(Rollout::to_save);
            let stable = self.stable.iter().filter(|_| self.standing != Standing::File);
            self.saved.kinds =
                stable.flat_map(|it| it.kinds()).map(|it| it.qualified_name().to_string()).collect();
        }
        self.saved.tripped = self.brake.tripped();
        self.drop_unused_sources();
        if self.saved == self.written {
            return;
        }
        match &mut self.origin {
            Origin::Resource(resource) => {
                self.saved
                    .rejected
                    .drain(..self.saved.rejected.len().saturating_sub(MOST_REJECTIONS_IN_STATUS));
                resource.clerk.hurry();
            }
            Origin::Files(_) => {
                if let Err(error) = self.shelf.write(&self.saved) {
                    if !std::mem::replace(&mut self.cannot_save, true) {
                        warn!(
                            plugin = &*self.name,
                            error = error.to_string(),
                            "cannot save the plugin's state; retrying"
                        );
                    }
                    return;
                }
            }
        }
        (self.written, self.cannot_save) = (self.saved.clone(), false);
        if let Some(in_use) = self.digests_in_use() {
            self.shelf.drop_code_except(&in_use);
        }
    }

    /// `None` while a job may have just stored another.
    fn digests_in_use(&self) -> Option<Vec<String>> {
        let is_fetching = matches!(&self.origin, Origin::Resource(resource) if resource.is_fetching());
        let in_memory = self.stable.iter().chain(self.rollout.as_ref().map(|rollout| &rollout.version));
        let saved = self.saved.stable.iter().chain(self.saved.candidate.as_ref().map(|it| &it.identity));
        let digests = in_memory.map(|version| &version.identity).chain(saved).map(|it| it.digest.clone());
        (self.loading.is_none() && !is_fetching).then(|| digests.collect())
    }

    /// A copy in the cluster goes only once the status there no longer needs it.
    fn drop_unused_sources(&mut self) {
        let Origin::Resource(resource) = &self.origin else { return };
        let Some(in_use) = self.digests_in_use().filter(|_| resource.bar.is_none()) else { return };
        if self.saved.sources.keys().all(|digest| in_use.contains(digest)) {
            return;
        }
        let stored =
            resource.order.saved().and_then(|json| Saved::parse(json.as_bytes()).ok()).unwrap_or_default();
        let stored = [stored.stable, stored.candidate.map(|candidate| candidate.identity)];
        let is_needed = |digest: &String| {
            in_use.contains(digest) || stored.iter().flatten().any(|it| it.digest == *digest)
        };
        let unused: Vec<_> = self.saved.sources.extract_if(.., |digest, _| !is_needed(digest)).collect();
        for ((digest, provenance), errand) in unused.into_iter().zip(std::iter::from_fn(|| self.errand())) {
            tokio::spawn(errand.discard(digest, provenance));
        }
    }
}
