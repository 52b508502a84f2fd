//! Keeps one kind's store current: find the kind, list it, watch it, and start over where needed.
//!
//! A broken watch resumes from the last version seen, and an expired one lists again; the store
//! keeps serving meanwhile. kube's watcher is not used because it hides the versions of lists and
//! bookmarks, without which a late reply cannot be told from a new one.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::BytesMut;
use http::Method;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use super::api::{Call, Status, decode, no_answer};
use super::source::{METADATA_LIST, Position, Source, State};
use super::store::{Store, WatchEvent};
use crate::model::{Change, Code, Failure, Kind, Resource};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
/// Bookmarks come about once a minute, so a longer silence suggests a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(150);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

pub(super) async fn run(source: Arc<Source>) {
    let mut on_sync = Change::Available(&source.kind);
    loop {
        let resource = Arc::new(discover(&source).await);
        source.state.send_replace(State { resource: Some(resource.clone()), synced: false, problem: None });
        source.shared.listener.changed(Change::Available(&source.kind));
        let _ = source.started.subscribe().wait_for(|started| *started).await;

        let gone = follow(&source, &resource, on_sync).await;
        source.state.send_replace(State { resource: None, synced: false, problem: Some(gone) });
        source.update(Store::reset);
        on_sync = Change::Reset(&source.kind);
        source.shared.listener.changed(on_sync);
        sleep(FIRST_PAUSE).await;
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

/// Lists and watches until the kind is no longer served.
async fn follow(source: &Source, resource: &Resource, on_sync: Change<'_>) -> Failure {
    let namespace = source.shared.namespace.as_deref().filter(|_| resource.namespaced).unwrap_or_default();
    let (mut position, mut last_failure, mut pauses) = (None, None, Pauses::default());
    loop {
        let began = Instant::now();
        let catch_up = async {
            // After a restore from backup, a watch from our position would be accepted, and say nothing.
            if last_failure.is_some()
                && position.is_some()
                && position > Some(current_version(source, resource, namespace).await?)
            {
                warn!(kind = source.kind.to_string(), "the API server has gone back in time; listing again");
                position = None;
            }
            let from = match position {
                Some(version) => version,
                None => *position.insert(relist(source, resource, namespace, on_sync).await?),
            };
            watch(source, watch_call(source, resource, namespace, from), &mut position).await
        };
        match catch_up.await {
            Ok(()) => last_failure = None,
            Err(failure) if failure.code == Code::UnknownKind => {
                return Failure::new(
                    failure.code,
                    format!("the API server no longer serves {}", source.kind),
                );
            }
            Err(failure) => report(source, failure, &mut last_failure, &pauses),
        }
        if began.elapsed() > LONGEST_PAUSE {
            pauses = Pauses::default();
        }
        sleep(pauses.next()).await;
    }
}

/// Logs a failure unless it repeats the last, and tells readers if they have nothing to read.
fn report(source: &Source, failure: Failure, last: &mut Option<Failure>, pauses: &Pauses) {
    if last.replace(failure.clone()).as_ref() != Some(&failure) {
        let kind = source.kind.to_string();
        match failure.code {
            Code::UnknownKind => info!(kind, "waiting for a kind that the API server does not serve yet"),
            Code::Throttled => debug!(kind, error = failure.message, "cannot watch yet"),
            _ => warn!(kind, error = failure.message, "cannot watch; retrying"),
        }
    }
    source.is_cut_off.store(failure.code == Code::Unavailable, Ordering::Relaxed);
    let is_synced = source.state.borrow().synced;
    // Readers wait out a brief failure, such as a server whose own cache is still filling.
    if !is_synced && (!failure.code.is_transient() || pauses.is_at_longest()) {
        source.state.send_modify(|state| state.problem = Some(failure));
    }
}

async fn current_version(source: &Source, resource: &Resource, namespace: &str) -> Result<u64, Failure> {
    let call =
        Call::collection(Method::GET, resource, namespace).parameter("limit", "1").accept(METADATA_LIST);
    decode::<Marker>(&source.shared.api.send(call).await?)?.metadata.version()
}

fn watch_call(source: &Source, resource: &Resource, namespace: &str, from: u64) -> Call {
    let call = Call::collection(Method::GET, resource, namespace)
        .parameter("watch", "true")
        .parameter("allowWatchBookmarks", "true")
        .parameter("resourceVersion", &from.to_string())
        .parameter("timeoutSeconds", &fastrand::u32(300..600).to_string());
    if source.metadata_only { call.accept(METADATA) } else { call }
}

/// One watch request. It leaves the version to resume from, or `None` if that takes a list.
async fn watch(source: &Source, call: Call, position: &mut Option<u64>) -> Result<(), Failure> {
    let mut body = source.shared.api.open(call).await.inspect_err(|failure| {
        // Some servers refuse an expired version outright, with no event.
        position.take_if(|_| failure.code == Code::Invalid);
    })?;

    source.is_cut_off.store(false, Ordering::Relaxed);
    let mut pending = BytesMut::new();
    while let Ok(Some(frame)) = timeout(LONGEST_SILENCE, body.frame()).await {
        let Ok(data) = frame.map_err(no_answer)?.into_data() else { continue };
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                // Past an event that cannot be used, only a list can catch up.
                *position = None;
                let Some(event) = parse_event(source, &std::mem::take(&mut pending))? else { return Ok(()) };
                *position = Some(event.version());
                let is_change = !matches!(event, WatchEvent::Bookmark(_));
                source.update(|store| store.apply_event(event));
                if is_change {
                    count_crd_change(source);
                }
            }
        }
    }
    Ok(())
}

async fn relist(
    source: &Source,
    resource: &Resource,
    namespace: &str,
    on_sync: Change<'_>,
) -> Result<u64, Failure> {
    let (version, objects) = source.list_live(resource, namespace, "").await?;
    debug!(kind = source.kind.to_string(), objects = objects.len(), "listed");
    source.update(|store| store.replace(version, objects));
    if !source.state.borrow().synced {
        source.state.send_modify(|state| (state.synced, state.problem) = (true, None));
        source.shared.listener.changed(on_sync);
    }
    count_crd_change(source);
    Ok(version)
}

fn count_crd_change(source: &Source) {
    if source.metadata_only && source.kind == Kind::crd() {
        source.shared.crd_changes.send_modify(|count| *count += 1);
    }
}

/// A bookmark, or a list whose items do not matter.
#[derive(Deserialize)]
struct Marker {
    metadata: Position,
}

/// `None` if the watch has expired.
fn parse_event(source: &Source, line: &[u8]) -> Result<Option<WatchEvent>, Failure> {
    #[derive(Deserialize)]
    struct Line<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }

    let line: Line = decode(line)?;
    let object = line.object.get().as_bytes();
    Ok(Some(match line.r#type {
        "ADDED" | "MODIFIED" => WatchEvent::Applied(source.parse_watched(object)?),
        "DELETED" => WatchEvent::Deleted(source.parse_watched(object)?),
        "BOOKMARK" => WatchEvent::Bookmark(decode::<Marker>(object)?.metadata.version()?),
        _ => {
            let status: Status = decode(object)?;
            if status.code != 410 {
                return Err(Failure::unavailable(format!("the watch failed: {}", status.message)));
            }
            info!(kind = source.kind.to_string(), "watch expired (410); listing again");
            return Ok(None);
        }
    }))
}

/// Pauses that double, with jitter so that watches do not all return at once.
pub(super) struct Pauses(Duration);

impl Default for Pauses {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Pauses {
    pub fn next(&mut self) -> Duration {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
        pause
    }

    fn is_at_longest(&self) -> bool {
        self.0 == LONGEST_PAUSE
    }
}
