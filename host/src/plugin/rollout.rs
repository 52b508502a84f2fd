//! One candidate's way from loaded to serving.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use super::Host;
use super::document::{Mode, Rules, Spec};
use super::job::Job;
use super::load::digest_of;
use super::saved::{Candidate, Saved};
use crate::access::Access;
use crate::cluster::{Brake, PluginClient};
use crate::model::{Failure, Kind};
use crate::reconcile::{AdmitError, Assessment, Depth, Policy, Setback, Share, Trial, Version};

/// Where a candidate should be now.
#[derive(Clone, PartialEq)]
pub enum Stage {
    Shadow,
    Held(String),
    Live { share: Share, is_trusted: bool },
    Finished,
    Rejected(String),
}

/// Whether a candidate's kinds are its own, are served and fit in its quota, or why not.
type Readiness = Result<(), String>;

/// The rules that were beside this candidate's file. Rules that arrive with another file are not for it.
pub struct Terms {
    pub rules: Rules,
    pub document: Option<String>,
}

pub struct Rollout {
    terms: Terms,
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
    /// Whether only other plugins can still be in its way.
    wants_objects: bool,
}

/// What a rollout needs to know of its plugin.
pub struct Context<'a> {
    pub host: &'a Arc<Host>,
    pub name: &'a Arc<str>,
    pub stable: &'a Arc<Version>,
    pub spec: &'a Spec,
    /// Whether its passes can run and write. Time in which they cannot proves nothing.
    pub can_act: bool,
}

impl Rollout {
    pub fn new(version: Arc<Version>, terms: Terms) -> Self {
        let (assessment, crd_news, setback, shadowing, depth, preparing, prepared, armed_since) =
            Default::default();
        Self {
            terms,
            version,
            stage: Stage::Shadow,
            passed_shadow: false,
            wants_objects: false,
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

    /// For a candidate that was live or held before a restart. The evidence for a hold is gone by now.
    pub fn resume(version: Arc<Version>, terms: Terms, held: Option<String>) -> Self {
        let rollout = Self::new(version, terms);
        match held {
            Some(reason) => Self { setback: Arc::new(Setback::Held(reason).into()), ..rollout },
            None => Self { passed_shadow: true, prepared: Some(Ok(())), ..rollout },
        }
    }

    pub fn to_save(&self) -> Option<Candidate> {
        let held = match self.setback.get() {
            Some(Setback::Held(reason)) => Some(reason.clone()),
            _ => self.trial().map(|_| None)?,
        };
        Some(Candidate {
            identity: self.version.identity.clone(),
            document: self.terms.document.clone(),
            held,
        })
    }

    pub fn trial(&self) -> Option<Trial> {
        let Stage::Live { share, is_trusted } = self.stage.clone() else { return None };
        Some(Trial { version: self.version.clone(), share, is_trusted, setback: self.setback.clone() })
    }

    pub fn wants_objects(&self) -> bool {
        self.wants_objects
    }

    pub fn is_armed(&self) -> bool {
        matches!(self.stage, Stage::Live { share: Share::All, .. }) && !self.has_setback()
    }

    /// Whether it is armed and at work, so that a newer version should be measured against it.
    pub fn has_had_all_objects(&self) -> bool {
        self.is_armed() && self.armed_since.is_some()
    }

    fn has_setback(&self) -> bool {
        self.setback.get().is_some()
    }

    pub fn set_terms(&mut self, terms: Terms) {
        self.terms = terms;
        // The operator may have removed what was in the way.
        self.prepared.take_if(|prepared| prepared.is_err());
    }

    /// Its digest, unless that is the serving one too: a `promote` that was left in the file must not
    /// wave through every later change of settings.
    pub fn promotion_id(&self, stable: Option<&Version>) -> String {
        let identity = &self.version.identity;
        match stable.filter(|stable| stable.identity.digest == identity.digest) {
            Some(_) => digest_of(serde_json::json!(identity).to_string().as_bytes()),
            None => identity.digest.clone(),
        }
    }

    fn is_promoted(&self, stable: Option<&Version>) -> bool {
        let Some(promote) = &self.terms.rules.promote else { return false };
        // The id of its settings holds also where nothing serves, such as with a new data folder.
        [stable, Some(&self.version)].into_iter().any(|stable| *promote == self.promotion_id(stable))
    }

    /// With no version to compare it with, a candidate either serves at once or waits for the operator.
    pub fn stage_as_first(&self, saved: &Saved) -> Stage {
        let (identity, mode) = (&self.version.identity, self.terms.rules.mode);
        let was_armed =
            saved.candidate.as_ref().is_some_and(|it| it.identity == *identity && it.held.is_none());
        let obstacle = match &saved.stable {
            _ if self.is_promoted(None) || mode == Mode::Immediate => return Stage::Finished,
            Some(stable) if stable == identity => return Stage::Finished,
            _ if mode != Mode::Auto => "there is no serving version to compare it with",
            Some(_) if !was_armed => "the version that was serving could not be brought back",
            _ => return Stage::Finished,
        };
        self.held(obstacle, None)
    }

    fn held(&self, reason: &str, stable: Option<&Version>) -> Stage {
        Stage::Held(format!("{reason}; to go on, set rollout.promote to {}", self.promotion_id(stable)))
    }

    pub fn next_stage(&mut self, cx: &Context, now: Instant) -> Stage {
        let (rules, is_promoted) = (self.terms.rules.clone(), self.is_promoted(Some(cx.stable)));
        let is_trusted = is_promoted || rules.mode == Mode::Immediate;
        let armed_since = self.armed_since.take();
        self.wants_objects = false;

        let gain = || cx.spec.findings.unnamed_gain(&cx.spec.grants, cx.stable, &self.version);
        if let Some(gain) = (cx.spec.holds_gains && !is_promoted).then(gain).flatten() {
            return self.held(&format!("it asks to {gain}, and the old version does not"), Some(cx.stable));
        }
        let is_dropped = |kind: &Kind| !self.version.kinds().any(|own| own.is_version_of(kind));
        if let Some(kind) = cx.stable.kinds().find(is_dropped).filter(|_| !is_trusted) {
            return self.held(
                &format!("it does not reconcile {}, and the old version does", kind.name),
                Some(cx.stable),
            );
        }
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
            Some(Setback::Held(reason)) => return self.held(&reason, Some(cx.stable)),
            None => {}
        }
        (self.shadowing, self.depth, self.wants_objects) = (None, None, true);

        match self.prepare(cx) {
            None => return self.stage.clone(),
            Some(Err(reason)) => return Stage::Held(reason),
            Some(Ok(())) => {}
        }
        let canary = rules.canary_share().filter(|_| rules.mode == Mode::Canary && !is_promoted);
        self.armed_since = (canary.is_none() && cx.can_act).then(|| armed_since.unwrap_or(now));
        if self.armed_since.is_some_and(|since| now >= since + rules.armed_for) {
            return Stage::Finished;
        }
        Stage::Live { share: canary.unwrap_or(Share::All), is_trusted }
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
        if let Err(error) =
            cx.host.reconciler.check_unclaimed(cx.name, &self.version, cx.spec.policy().namespace())
        {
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
                let readiness = match host.reconciler.unserved_kind(&stable, &version).await {
                    Some(kind) => Err(format!("the API server does not serve {kind}")),
                    None => check_watch_quota(&host, &version, &policy),
                };
                (crd_problem, readiness)
            }));
        }
        self.prepared.clone()
    }
}

/// A candidate that went live without its watches would leave every object unserved.
fn check_watch_quota(host: &Host, candidate: &Version, policy: &Policy) -> Readiness {
    let Some(account) = &policy.account else { return Ok(()) };
    // It takes the shares of the quota that the plugin lacks, and gives them back when it is dropped.
    let client = PluginClient::new(
        host.reconciler.cache.clone(),
        Brake::default().into(),
        Some(account.tenant.clone()),
    );
    for kind in candidate.kinds() {
        client
            .watch(&kind, &Access::of_host())
            .map_err(|failure| AdmitError::Unwatchable(kind, failure).to_string())?;
    }
    Ok(())
}
