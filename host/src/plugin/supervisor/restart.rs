//! Saves a plugin's versions and rollout, and brings them back after a restart.

use std::sync::Arc;

use tracing::warn;

use super::Supervisor;
use crate::plugin::document;
use crate::plugin::job::Job;
use crate::plugin::rollout::{Rollout, Terms};
use crate::reconcile::{Identity, Version};
use crate::telemetry::chain;

/// The stable version, and its rollout.
pub(super) type Restored = (Option<Arc<Version>>, Option<Rollout>);

impl Supervisor {
    pub(super) fn restore(&mut self) {
        let Some(stable) = self.saved.stable.clone() else { return };
        let (host, name, shelf) = (self.host.clone(), self.name.clone(), self.shelf.clone());
        let (candidate, limits) = (self.saved.candidate.clone(), self.spec.policy().limits);
        self.restoring = Some(Job::spawn(&self.host.stirred, async move {
            let bring_back = async |identity: Identity| {
                let loaded = match tokio::task::block_in_place(|| shelf.code(&identity)) {
                    Some(source) => {
                        source.compile(&host.sandbox, &name, &limits).await.map_err(|error| chain(&error))
                    }
                    None => Err("its code is missing or damaged".to_owned()),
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
        }
        self.saved.tripped = self.brake.tripped();
        if self.saved == self.written {
            return;
        }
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
        (self.written, self.cannot_save) = (self.saved.clone(), false);
        // A load in progress may have just stored its code.
        if self.loading.is_none() {
            let in_memory = self.stable.iter().chain(self.rollout.as_ref().map(|rollout| &rollout.version));
            let saved = self.saved.stable.iter().chain(self.saved.candidate.as_ref().map(|it| &it.identity));
            self.shelf.drop_code_except(in_memory.map(|version| &version.identity).chain(saved));
        }
    }
}
