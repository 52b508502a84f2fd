//! One candidate's way from loaded to serving.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use super::document::{Mode, Spec};
use super::folder::Host;
use super::job::Job;
use crate::model::Failure;
use crate::reconcile::{Assessment, Depth, Setback, Share, Trial, Version};

/// Where a candidate should be now.
#[derive(Clone, PartialEq)]
pub enum Stage {
    Shadow,
    Held(String),
    Live { share: Share, may_delete: bool },
    Finished,
    Rejected(String),
}

/// Whether a candidate's kinds are its own and are served, or why not.
type Readiness = Result<(), String>;

pub struct Rollout {
    pub version: Arc<Version>,
    pub stage: Stage,
    pub assessment: Option<Arc<Mutex<Assessment>>>,
    /// How installing its CRDs went, until the supervisor takes it: with a problem, or none.
    pub crd_news: Option<Option<Failure>>,
    setback: Arc<OnceLock<Setback>>,
    shadowing: Option<Job<()>>,
    depth: Option<Depth>,
    passed_shadow: bool,
    preparing: Option<Job<(Option<Failure>, Readiness)>>,
    prepared: Option<Readiness>,
    armed_since: Option<Instant>,
}

/// What a rollout needs to know of its plugin.
pub struct Context<'a> {
    pub host: &'a Arc<Host>,
    pub name: &'a Arc<str>,
    pub stable: &'a Arc<Version>,
    pub spec: &'a Spec,
}

impl Rollout {
    pub fn new(version: Arc<Version>) -> Self {
        let (assessment, crd_news, setback, shadowing, depth, preparing, prepared, armed_since) =
            Default::default();
        Self {
            version,
            stage: Stage::Shadow,
            passed_shadow: false,
            assessment,
            crd_news,
            setback,
            shadowing,
            depth,
            preparing,
            prepared,
            armed_since,
        }
    }

    /// For a candidate that was live before a restart.
    pub fn resume(version: Arc<Version>) -> Self {
        Self { passed_shadow: true, prepared: Some(Ok(())), ..Self::new(version) }
    }

    pub fn trial(&self) -> Option<Trial> {
        let Stage::Live { share, may_delete } = self.stage.clone() else { return None };
        Some(Trial { version: self.version.clone(), share, may_delete, setback: self.setback.clone() })
    }

    pub fn is_armed(&self) -> bool {
        matches!(self.stage, Stage::Live { share: Share::All, .. }) && !self.has_setback()
    }

    pub fn has_setback(&self) -> bool {
        self.setback.get().is_some()
    }

    /// The operator has changed something, and may have removed what was in the way.
    pub fn reconsider(&mut self) {
        self.prepared.take_if(|prepared| prepared.is_err());
    }

    pub fn next_stage(&mut self, cx: &Context, now: Instant) -> Stage {
        let rules = &cx.spec.rollout;
        let is_promoted = rules.promote.as_ref() == Some(&self.version.identity.digest);
        let is_trusted = is_promoted || rules.mode == Mode::Immediate;
        let armed_since = self.armed_since.take();

        if !is_trusted && rules.mode != Mode::Shadow && !self.passed_shadow && !self.has_setback() {
            if !self.shadow(cx, Depth::Short) {
                return Stage::Shadow;
            }
            match self.assessment.as_ref().and_then(|assessment| assessment.lock().objection.clone()) {
                Some(objection) => drop(self.setback.set(objection)),
                None => self.passed_shadow = true,
            }
        }
        match self.setback.get().cloned() {
            Some(Setback::Rejected(reason)) => return Stage::Rejected(reason),
            Some(Setback::Held(_)) if is_trusted => self.setback = Arc::default(),
            _ if !is_trusted && rules.mode == Mode::Shadow => {
                self.shadow(cx, Depth::Thorough);
                return Stage::Shadow;
            }
            Some(Setback::Held(reason)) => {
                return Stage::Held(format!("{reason}; to allow that, set rollout.promote"));
            }
            None => {}
        }
        (self.shadowing, self.depth) = (None, None);

        match self.prepare(cx) {
            None => return self.stage.clone(),
            Some(Err(reason)) => return Stage::Held(reason),
            Some(Ok(())) => {}
        }
        let canary = rules.canary_share().filter(|_| rules.mode == Mode::Canary && !is_promoted);
        if canary.is_none() && now >= *self.armed_since.insert(armed_since.unwrap_or(now)) + rules.armed_for {
            return Stage::Finished;
        }
        Stage::Live { share: canary.unwrap_or(Share::All), may_delete: is_trusted }
    }

    /// Keeps a shadow run of this depth going, and says whether it has ended.
    fn shadow(&mut self, cx: &Context, depth: Depth) -> bool {
        if self.depth.replace(depth) != Some(depth) {
            let (host, name, version) = (cx.host.clone(), cx.name.clone(), self.version.clone());
            let assessment = self.assessment.insert(Arc::default()).clone();
            let run = async move { host.reconciler.shadow(&name, version, depth, assessment).await };
            self.shadowing = Some(Job::spawn(&cx.host.stirred, run));
        }
        Job::collect(&mut self.shadowing);
        self.shadowing.is_none()
    }

    /// `None` while its CRDs are being installed.
    fn prepare(&mut self, cx: &Context) -> Option<Readiness> {
        if let Err(error) = cx.host.reconciler.check_unclaimed(cx.name, &self.version) {
            return Some(Err(error.to_string()));
        }
        if let Some((crd_problem, prepared)) = Job::collect(&mut self.preparing) {
            (self.crd_news, self.prepared) = (Some(crd_problem), Some(prepared));
        }
        if self.prepared.is_none() && self.preparing.is_none() {
            let (host, name, stable, version) =
                (cx.host.clone(), cx.name.clone(), cx.stable.clone(), self.version.clone());
            let policy = cx.spec.policy();
            self.preparing = Some(Job::spawn(&cx.host.stirred, async move {
                let crd_problem = host.reconciler.install_crds(&name, &version, &policy).await;
                let unserved = host.reconciler.unserved_kind(&stable, &version).await;
                (
                    crd_problem,
                    unserved.map_or(Ok(()), |kind| Err(format!("the API server does not serve {kind}"))),
                )
            }));
        }
        self.prepared.clone()
    }
}
