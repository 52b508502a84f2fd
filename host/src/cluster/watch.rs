//! Keeps one kind's stores current: find the kind, list it, watch it, and start over where needed.
//!
//! A broken watch resumes from the last version seen, and an expired one lists again. The management
//! cluster's store keeps serving meanwhile. A workload cluster's does so only through one failure,
//! since its being away is news to a plugin. kube's watcher is not used because it hides the versions
//! of lists and bookmarks, without which a late reply cannot be told from a new one.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::select_all;
use http::Method;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use super::api::WORKLOAD_TIMEOUT;
use super::cache::Origin;
use super::call::{Call, METADATA_LIST};
use super::listing::Listing;
use super::pace::{FIRST_PAUSE, LONGEST_PAUSE, Pauses};
use super::reply::{Page, decode};
use super::source::Source;
use super::stores::Stores;
use super::stream::Stream;
use crate::model::{Change, Code, Failure, Resource};

/// Before trying again what is costly, or sure to fail until someone acts.
const LONG_REST: Duration = Duration::from_secs(60);

pub(super) async fn run(source: Arc<Source>) {
    let mut on_sync = Change::Available(&source.kind);
    loop {
        let resource = Arc::new(discover(&source).await);
        let namespaces = match &source.shared.namespaces[..] {
            some @ [_, ..] if resource.namespaced => some.to_vec(),
            _ => vec!["".into()],
        };
        *source.stores.lock() = Stores::new(&namespaces);
        source.state.send_modify(|state| (state.resource, state.problem) = (Some(resource.clone()), None));
        source.shared.listener.changed(Change::Available(&source.kind));
        let _ = source.started.subscribe().wait_for(|started| *started).await;

        let gone = loop {
            let number = source.state.borrow().round;
            let unlisted = Mutex::new(namespaces.iter().map(|namespace| &**namespace).collect());
            let round = Round { source: &source, resource: &resource, number, unlisted, on_sync };
            let followers = namespaces.iter().map(|namespace| Box::pin(round.follow(namespace)));
            tokio::select! {
                (gone, ..) = select_all(followers.collect::<Vec<_>>()) => break gone,
                () = source.until(|state| state.round != number) => {}
            }
        };
        source.state.send_modify(|state| {
            (state.resource, state.synced, state.problem) = (None, false, Some(gone));
        });
        source.update(Stores::reset);
        on_sync = Change::Reset(&source.kind);
        source.shared.listener.changed(on_sync);
        sleep(if source.kind.cluster.is_some() { LONGEST_PAUSE } else { FIRST_PAUSE }).await;
    }
}

/// Waits for the kind to be served.
async fn discover(source: &Source) -> Resource {
    let mut crd_changes = source.shared.crd_changes.subscribe();
    let (mut pauses, mut last_failure) = (Pauses::default(), None);
    loop {
        let crds_are_watched = *crd_changes.borrow_and_update() > 0;
        let failure = match source.shared.api.discover(&source.kind).await {
            Ok(resource) => return resource,
            Err(failure) => failure,
        };
        // Discovery lags a little behind a CRD. After that, only an aggregated API can appear unseen.
        let is_settled = failure.code == Code::UnknownKind && crds_are_watched && pauses.is_at_longest();
        report(source, failure, &mut last_failure, &pauses);
        let pause = if is_settled { Duration::from_secs(600) } else { pauses.next() };
        if timeout(pause, crd_changes.changed()).await.is_ok() {
            pauses = Pauses::default();
            sleep(pauses.next()).await;
        }
    }
}

/// A watch for each namespace, from their first lists on.
struct Round<'a> {
    source: &'a Source,
    resource: &'a Resource,
    number: u64,
    unlisted: Mutex<HashSet<&'a str>>,
    on_sync: Change<'a>,
}

impl Round<'_> {
    /// Lists and watches until the kind is no longer served.
    async fn follow(&self, namespace: &str) -> Failure {
        let Self { source, resource, .. } = *self;
        let stream = Stream::new(source, resource, namespace);
        let (mut position, mut last_failure, mut pauses) = (None, None, Pauses::default());
        loop {
            let (began, mut rest) = (Instant::now(), None);
            let resume = async {
                // After a restore from backup, a watch from our position would be accepted, and say nothing.
                if last_failure.is_some()
                    && position.is_some()
                    && position > Some(self.current_version(namespace).await?)
                {
                    warn!(
                        kind = source.kind.to_string(),
                        "the API server has gone back in time; listing again"
                    );
                    position = None;
                }
                let from = match position {
                    Some(version) if source.state.borrow().problem.is_none() => version,
                    _ => *position.insert(self.relist(namespace).await?),
                };
                stream.watch(from, &mut position).await
            };
            match resume.await {
                Ok(()) => last_failure = None,
                Err(failure) if failure.code == Code::UnknownKind => {
                    return Failure::new(
                        failure.code,
                        format!("the API server no longer serves {}", source.kind),
                    );
                }
                Err(failure) => {
                    let is_lasting = match source.shared.origin {
                        Origin::Management => false,
                        Origin::Workload(_) => failure.code == Code::TooLarge,
                        Origin::Lease(_) => !failure.code.is_transient(),
                    };
                    rest = is_lasting.then_some(LONG_REST);
                    report(source, failure, &mut last_failure, &pauses);
                }
            }
            if began.elapsed() > LONGEST_PAUSE {
                pauses = Pauses::default();
            }
            sleep(rest.unwrap_or_else(|| pauses.next())).await;
        }
    }

    async fn current_version(&self, namespace: &str) -> Result<u64, Failure> {
        let shared = &self.source.shared;
        let call = Call::collection(Method::GET, self.resource, namespace)
            .parameter("limit", "1")
            .selecting("metadata.name", shared.origin.only_name());
        decode::<Page>(&shared.api.send(call.accept(METADATA_LIST)).await?)?.metadata.version()
    }

    async fn relist(&self, namespace: &str) -> Result<u64, Failure> {
        let Self { source, resource, .. } = *self;
        let field = ("metadata.name", source.shared.origin.only_name());
        let listing = Listing { resource, namespace, labels: "", field, metadata_only: source.metadata_only };
        let (version, objects) = match &source.shared.origin {
            Origin::Workload(budget) => {
                let mut incoming = budget.share();
                let weigh = |weight| incoming.add(weight).or_else(|_| budget.check(source.held()));
                let mut list = pin!(listing.fetch(&source.shared.api, weigh));
                match timeout(WORKLOAD_TIMEOUT, &mut list).await {
                    Ok(listed) => listed,
                    Err(_) => {
                        if source.state.borrow().problem.is_none() {
                            source.withdraw(Failure::unavailable(format!(
                                "{} is still being listed",
                                source.kind
                            )));
                        }
                        list.await
                    }
                }
            }
            _ => listing.fetch(&source.shared.api, |_| Ok(())).await,
        }?;
        debug!(kind = source.kind.to_string(), objects = objects.len(), "listed");
        source
            .update(|stores| stores.at(namespace).map(|it| it.replace(version, objects)).unwrap_or_default());
        source.check_memory()?;

        let is_complete = {
            let mut unlisted = self.unlisted.lock();
            unlisted.remove(namespace);
            unlisted.is_empty()
        };
        let is_news = source.state.send_if_modified(|state| {
            let is_news = is_complete && !state.synced && state.round == self.number;
            if is_news {
                (state.synced, state.problem) = (true, None);
            }
            is_news
        });
        if is_news {
            source.shared.listener.changed(self.on_sync);
        }
        source.count_crd_change();
        Ok(version)
    }
}

/// Logs a failure unless it repeats the last, and tells readers if they have nothing to read.
fn report(source: &Source, failure: Failure, last: &mut Option<Failure>, pauses: &Pauses) {
    let origin = &source.shared.origin;
    if last.replace(failure.clone()).as_ref() != Some(&failure) {
        let kind = source.kind.to_string();
        match (failure.code, origin) {
            // Whoever follows a Lease knows better what it means not to see it.
            (Code::Throttled, _) | (_, Origin::Lease(_)) => {
                debug!(kind, error = failure.message, "cannot watch yet")
            }
            (Code::UnknownKind, _) => {
                info!(kind, "waiting for a kind that the API server does not serve yet")
            }
            _ => warn!(kind, error = failure.message, "cannot watch; retrying"),
        }
    }
    let is_cut_off = failure.code == Code::Unavailable;
    let was_cut_off = source.is_cut_off.swap(is_cut_off, Ordering::Relaxed);
    let (is_synced, is_brief) = (source.state.borrow().synced, failure.code.is_transient());
    match origin {
        Origin::Workload(_) if !(is_synced && is_brief) || was_cut_off => source.withdraw(failure),
        Origin::Lease(_) if !is_brief => source.withdraw(failure),
        // Readers wait out a brief failure, such as a server whose own cache is still filling.
        _ if !is_synced && (!is_brief || pauses.is_at_longest()) => {
            source.state.send_modify(|state| state.problem = Some(failure));
        }
        _ => {}
    }
}
