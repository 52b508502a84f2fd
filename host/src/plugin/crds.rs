//! Installs a serving plugin's CRDs once, and again for as long as that is not allowed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Host;
use super::document::Spec;
use super::job::Job;
use crate::model::{Code, Failure};
use crate::reconcile::Version;

const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct CrdKeeper {
    installing: Option<Job<Option<Failure>>>,
    /// The last attempt's problem, and when it ended.
    last: Option<(Option<Failure>, Instant)>,
    pause: Duration,
}

impl CrdKeeper {
    pub fn tick(
        &mut self,
        host: &Arc<Host>,
        name: &Arc<str>,
        version: Arc<Version>,
        spec: &Spec,
        now: Instant,
    ) {
        if let Some(problem) = Job::collect(&mut self.installing) {
            self.note(problem, now);
        }
        // A role is often bound a moment after its Pod starts.
        let is_due = self.last.as_ref().is_none_or(|(problem, at)| {
            now >= *at + self.pause
                && problem.as_ref().is_some_and(|it| matches!(it.code, Code::Forbidden | Code::Denied))
        });
        if is_due && self.installing.is_none() {
            let (stirred, host, name, policy) = (&host.stirred, host.clone(), name.clone(), spec.policy());
            let install = async move { host.reconciler.install_crds(&name, &version, &policy).await };
            self.installing = Some(Job::spawn(stirred, install));
        }
    }

    pub fn note(&mut self, problem: Option<Failure>, now: Instant) {
        self.pause = (self.pause * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE);
        self.last = Some((problem, now));
    }

    pub fn problem(&self) -> Option<String> {
        Some(self.last.as_ref()?.0.as_ref()?.message.clone())
    }
}
