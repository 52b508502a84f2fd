//! One watch request, and its events.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::BytesMut;
use http::Method;
use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::time::timeout;
use tracing::info;

use super::call::{Call, METADATA};
use super::pace::Bucket;
use super::reply::{Position, Status, decode, no_answer};
use super::source::Source;
use super::store::WatchEvent;
use crate::model::{Code, Failure, Parts, Resource};

/// A workload cluster's events in a second. A large one counts once more for each [`EVENT_BYTES`].
const EVENTS: NonZeroU32 = NonZeroU32::new(500).unwrap();
const EVENT_BYTES: usize = 8 << 10;

pub(super) struct Stream<'a> {
    source: &'a Source,
    resource: &'a Resource,
    namespace: &'a str,
    /// How long the server is asked to keep a watch open.
    seconds: Range<u32>,
    /// A longer silence suggests a dead connection.
    longest_silence: Duration,
    pace: Option<Bucket>,
}

impl<'a> Stream<'a> {
    pub fn new(source: &'a Source, resource: &'a Resource, namespace: &'a str) -> Self {
        let (seconds, silence, pace) = match source.kind.cluster {
            // Bookmarks come about once a minute.
            None => (300..600, 150, None),
            // Each new request shows that the cluster is still there.
            Some(_) => (30..40, 45, Some(Bucket::new(EVENTS))),
        };
        Self { source, resource, namespace, seconds, longest_silence: Duration::from_secs(silence), pace }
    }

    /// It leaves the version to resume from, or `None` if that takes a list.
    pub async fn watch(&self, from: u64, position: &mut Option<u64>) -> Result<(), Failure> {
        let (source, api) = (self.source, &self.source.shared.api);
        let mut body = api.open(self.call(from)).await.inspect_err(|failure| {
            // Some servers refuse an expired version outright, with no event.
            position.take_if(|_| failure.code == Code::Invalid);
        })?;

        source.is_cut_off.store(false, Ordering::Relaxed);
        let (mut pending, mut room) = (BytesMut::new(), api.room_for_reply());
        while let Ok(Some(frame)) = timeout(self.longest_silence, body.frame()).await {
            let Ok(data) = frame.map_err(no_answer)?.into_data() else { continue };
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                room.iter_mut().try_for_each(|room| room.add(piece.len()))?;
                pending.extend_from_slice(piece);
                if !piece.ends_with(b"\n") {
                    continue;
                }
                if let Some(pace) = &self.pace {
                    pace.take(1 + (pending.len() / EVENT_BYTES) as u32).await;
                }
                // Past an event that cannot be used, only a list can catch up.
                *position = None;
                let Some(event) = parse_event(source, &std::mem::take(&mut pending))? else { return Ok(()) };
                room.iter_mut().for_each(|room| room.set(0));
                *position = Some(event.version());
                self.apply(event)?;
            }
        }
        Ok(())
    }

    fn call(&self, from: u64) -> Call {
        let call = Call::collection(Method::GET, self.resource, self.namespace)
            .watch()
            .selecting("metadata.name", self.source.shared.origin.only_name())
            .parameter("allowWatchBookmarks", "true")
            .parameter("resourceVersion", &from.to_string())
            .parameter("timeoutSeconds", &fastrand::u32(self.seconds.clone()).to_string());
        if self.source.metadata_only { call.accept(METADATA) } else { call }
    }

    fn apply(&self, event: WatchEvent) -> Result<(), Failure> {
        let source = self.source;
        let is_change = !matches!(event, WatchEvent::Bookmark(_));
        source.update(|stores| stores.at(self.namespace)?.apply_event(event));
        if is_change {
            source.count_crd_change();
        }
        source.check_memory()
    }
}

/// `None` if the watch has expired.
fn parse_event(source: &Source, line: &[u8]) -> Result<Option<WatchEvent>, Failure> {
    #[derive(Deserialize)]
    struct Line<'a, T> {
        r#type: &'a str,
        object: T,
    }

    let event: Line<Parts> = decode(line)?;
    Ok(Some(match event.r#type {
        "ADDED" | "MODIFIED" => WatchEvent::Applied(source.as_watched(&event.object)?),
        "DELETED" => WatchEvent::Deleted(source.as_watched(&event.object)?),
        "BOOKMARK" => WatchEvent::Bookmark(decode::<Line<Marker>>(line)?.object.metadata.version()?),
        _ => {
            let status = decode::<Line<Status>>(line)?.object;
            if status.code != 410 {
                return Err(Failure::unavailable(format!("the watch failed: {}", status.message())));
            }
            info!(kind = source.kind.to_string(), "watch expired (410); listing again");
            return Ok(None);
        }
    }))
}

#[derive(Deserialize)]
struct Marker {
    metadata: Position,
}
