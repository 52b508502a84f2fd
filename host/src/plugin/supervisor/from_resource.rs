//! Follows a ClusterPlugin or a Plugin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Leaving, Origin, Revisit, Supervisor};
use crate::plugin::job::Job;
use crate::plugin::load::Source;
use crate::plugin::resource::{Clerk, Courier, Errand, FetchError, Fetched, Order, SourceSpec};
use crate::plugin::saved::{Saved, Shelf};
use crate::plugin::{Host, document};
use crate::reconcile::Identity;

const FIRST_RETRY: Duration = Duration::from_secs(2);
/// Also how often a tag is looked up.
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub(super) struct Resource {
    pub courier: Arc<Courier>,
    pub order: Arc<Order>,
    /// The order that the spec and the candidate follow from.
    pub handled: Option<Arc<Order>>,
    /// Why it does nothing at all.
    pub bar: Option<String>,
    pub clerk: Clerk,
    fetching: Option<Job<Result<Fetched, FetchError>>>,
    /// Whether that fetch is for a change, and not just another try.
    is_news: bool,
    /// What the last fetch was for, and the digest that it gave.
    fetched: Option<(SourceSpec, Option<u64>, String)>,
    retry_at: Option<Instant>,
    pause: Duration,
    was_leading: bool,
}

impl Resource {
    pub fn is_settled(&self) -> bool {
        let is_handled = self.handled.as_ref().is_some_and(|handled| handled.asks_the_same_as(&self.order));
        self.bar.is_some() || (is_handled && !(self.is_fetching() && self.is_news))
    }

    pub fn is_fetching(&self) -> bool {
        self.fetching.is_some()
    }

    pub fn retry_later(&mut self, now: Instant) {
        self.pause = (self.pause * 2).clamp(FIRST_RETRY, LONGEST_RETRY);
        self.retry_at = Some(now + self.pause);
    }
}

impl Supervisor {
    pub fn for_resource(host: Arc<Host>, courier: Arc<Courier>, order: Arc<Order>) -> Self {
        let shelf = Shelf::new(&host.data.resources(), &order.object.uid);
        let saved = order
            .saved()
            .filter(|_| order.bar().is_none())
            .map_or(Ok(Saved::default()), |json| Saved::parse(json.as_bytes()));
        let unreadable = |cause| format!("status.saved cannot be read, and is left as it is: {cause}");
        let bar = order.bar().map(str::to_owned).or(saved.as_ref().err().map(unreadable));
        let resource = Resource {
            courier,
            order: order.clone(),
            handled: None,
            bar: bar.clone(),
            clerk: Clerk::default(),
            fetching: None,
            is_news: false,
            fetched: None,
            retry_at: None,
            pause: Duration::ZERO,
            was_leading: host.is_leading(),
        };
        let origin = Origin::Resource(resource.into());
        let mut supervisor = Self::new(host, order.id.clone(), origin, shelf, saved.unwrap_or_default());
        match bar {
            Some(reason) => supervisor.refuse(reason),
            None => {
                supervisor.shelf.drop_code_unless_trusted(&order.trust());
                let last_valid = || document::parse_saved(supervisor.saved.document.as_deref(), "");
                let spec = document::parse(&order.document, "").ok().or_else(last_valid);
                supervisor.adopt(order.confine(spec.unwrap_or_default()));
                supervisor.restore();
            }
        }
        supervisor
    }

    /// Takes the resource as it is now, or `None` if it is gone.
    pub fn receive(&mut self, order: Option<&Arc<Order>>) {
        let Origin::Resource(resource) = &mut self.origin else { return };
        let old = resource.order.clone();
        let Some(order) = order.filter(|order| order.object.uid == old.object.uid) else {
            self.leaving = Some(Leaving::Removed);
            return;
        };
        if Arc::ptr_eq(order, &old) || self.leaving.is_some() {
            return;
        }
        resource.order = order.clone();
        let is_another_hosts = |saved: &str| !resource.clerk.has_sent(saved) && self.saved.to_json() != saved;
        let has_other_state =
            order.saved() != old.saved() && order.saved().map_or(resource.bar.is_some(), is_another_hosts);
        let has_lost_trust = !order.asks_the_same_as(&old) && !old.trust().is_within(&order.trust());
        if order.bar() != old.bar() || has_lost_trust || has_other_state {
            // Passes in flight lose their rights too.
            self.brake.set(true, &self.spec.limits);
            self.leaving = Some(Leaving::ToStartAgain);
        } else if order.suspend {
            self.brake.set(true, &self.spec.limits);
        }
    }

    pub(super) fn errand(&self) -> Option<Errand> {
        let Origin::Resource(resource) = &self.origin else { return None };
        let (courier, order) = (resource.courier.clone(), resource.order.clone());
        Some(Errand { courier, order, shelf: self.shelf.clone(), most: self.spec.limits.file_size })
    }

    pub(super) fn follow_resource(&mut self, now: Instant) {
        let is_leading = self.host.is_leading();
        let Some(resource) = self.origin.resource().filter(|resource| resource.bar.is_none()) else { return };
        let order = resource.order.clone();
        // A standby could not copy the code.
        if !std::mem::replace(&mut resource.was_leading, is_leading) && is_leading {
            resource.retry_at = Some(now);
        }
        if resource.handled.replace(order.clone()).is_none_or(|handled| !handled.asks_the_same_as(&order)) {
            (resource.fetching, resource.retry_at, resource.pause) = Default::default();
            resource.clerk.hurry();
            self.read_order(&order);
        } else if let Some(result) = Job::collect(&mut resource.fetching) {
            self.take_fetched(result, now);
        } else if resource.fetching.is_none() && resource.retry_at.take_if(|at| now >= *at).is_some() {
            if self.stable.is_none() {
                self.restore();
            }
            if self.saved.document.as_ref() == Some(&order.document) {
                self.fetch(&order, false);
            }
        }
    }

    fn read_order(&mut self, order: &Order) {
        self.loading = None;
        // The policy may be what has changed.
        self.reroute(Revisit::Yes);
        let spec = match document::parse(&order.document, "") {
            Ok(spec) => spec,
            Err(error) => {
                let mut last_valid =
                    document::parse_saved(self.saved.document.as_deref(), "").unwrap_or_default();
                last_valid.suspend |= order.suspend;
                self.adopt(order.confine(last_valid));
                return self.refuse(format!("its spec is invalid: {error}"));
            }
        };
        self.adopt_document(order.confine(spec), Some(order.document.clone()));

        let fetched = self.origin.resource().and_then(|resource| resource.fetched.clone());
        let same = fetched.filter(|(source, revision, _)| {
            order.source.as_ref() == Ok(source) && order.revision == *revision && !source.is_tag()
        });
        let identity = same.map(|(.., digest)| Identity { digest, settings: self.spec.settings.clone() });
        if identity.is_none_or(|identity| self.needs_loading(&identity)) {
            self.fetch(order, true);
        }
    }

    fn fetch(&mut self, order: &Order, is_news: bool) {
        let source = match &order.source {
            Ok(source) => source.clone(),
            Err(error) => return self.refuse(error.clone()),
        };
        let newest_first = self.rollout.iter().map(|rollout| &rollout.version.identity);
        let saved =
            self.saved.candidate.iter().map(|candidate| &candidate.identity).chain(&self.saved.stable);
        let known = newest_first.chain(saved).find_map(|Identity { digest, .. }| {
            let provenance =
                self.saved.sources.get(digest).filter(|provenance| provenance.source == source)?;
            Some((digest.clone(), provenance.clone()))
        });
        let (Some(errand), Some(resource)) = (self.errand(), self.origin.resource()) else { return };
        resource.is_news = is_news;
        resource.fetching =
            Some(Job::spawn(&self.host.stirred, async move { errand.latest(source, known).await }));
    }

    fn take_fetched(&mut self, result: Result<Fetched, FetchError>, now: Instant) {
        let lacks_stable = self.stable.is_none() && self.saved.stable.is_some();
        let Some(resource) = self.origin.resource() else { return };
        resource.clerk.hurry();
        let Fetched { wasm, provenance } = match result {
            Ok(fetched) => fetched,
            // Also what is refused: a signature may be pushed, or a Secret made, a moment later.
            Err(error) => {
                resource.fetched = None;
                resource.retry_later(now);
                return self.refuse(error.to_string());
            }
        };
        resource.fetched = Some((provenance.source.clone(), resource.order.revision, wasm.digest.clone()));
        if lacks_stable {
            resource.retry_later(now);
        } else if provenance.source.is_tag() {
            resource.retry_at = Some(now + LONGEST_RETRY);
        }
        let copy = provenance.source.copy_id(&wasm.digest);
        let replaced = self.saved.sources.insert(wasm.digest.clone(), provenance);
        if let Some((replaced, errand)) =
            replaced.filter(|it| it.source.copy_id(&wasm.digest) != copy).zip(self.errand())
        {
            tokio::spawn(errand.discard(wasm.digest.clone(), replaced));
        }
        self.problem = None;
        self.offer(Source { wasm, settings: self.spec.settings.clone() });
    }
}
