//! Follows the Leases of the controllers that plugins replace, so that the two never act together.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::Instant;
use tracing::warn;

use super::{Leadership, Record, Sighting};
use crate::cluster::{Api, Watch};
use crate::model::{Key, Lease};

type NamespaceAndName = (Option<String>, String);

/// Shared between plugins.
#[derive(Default)]
pub struct Rivals(Mutex<HashMap<NamespaceAndName, Weak<Rival>>>);

pub struct Rival {
    watch: Arc<Watch>,
    /// `None` until it is known.
    claims: Arc<Mutex<Option<Claims>>>,
    leadership: Arc<Leadership>,
    task: AbortHandle,
}

/// Each Lease, and when it expires by this machine's clock.
type Claims = BTreeMap<Key, (Record, Instant)>;

impl Rival {
    pub fn of(api: &Api, Lease { name, namespace }: &Lease) -> Arc<Self> {
        let key = (namespace.clone().filter(|namespace| !namespace.is_empty()), name.clone());
        let mut rivals = api.rivals.0.lock();
        rivals.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            rivals.retain(|_, rival| rival.strong_count() > 0);
            let (sighting, claims) = (Sighting::start(api, key.0.as_deref(), name), Arc::default());
            let rival = Arc::new(Self {
                watch: sighting.watch.clone(),
                task: tokio::spawn(follow(sighting, name.clone(), Arc::clone(&claims))).abort_handle(),
                claims,
                leadership: api.leadership.clone(),
            });
            rivals.insert(key, Arc::downgrade(&rival));
            rival
        })
    }

    pub fn is_known(&self) -> bool {
        self.claims.lock().is_some()
    }

    /// Says who holds the Lease, if another process does.
    pub fn objection(&self) -> Option<String> {
        let (mut claims, now) = (self.claims.lock(), Instant::now());
        claims.as_mut()?.iter_mut().find_map(|(key, (record, expiry))| {
            let holder = &record.holder_identity;
            if holder.is_empty() || self.leadership.identity.get() == Some(holder) || *expiry <= now {
                return None;
            }
            // It may be renewing unseen.
            if !self.watch.is_connected() {
                *expiry = now + record.duration();
            }
            Some(format!("{holder} holds the Lease {key} of the controller that it replaces; stop that one"))
        })
    }
}

impl Drop for Rival {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn follow(Sighting { watch, changed }: Sighting, name: String, claims: Arc<Mutex<Option<Claims>>>) {
    let (mut state, mut has_warned) = (watch.state.subscribe(), false);
    loop {
        state.mark_unchanged();
        match watch.all().await {
            Ok(leases) => {
                let mut claims = claims.lock();
                let before = claims.take().unwrap_or_default();
                let now = leases.iter().map(|lease| {
                    let record = Record::of(&lease.value().unwrap_or_default());
                    let expiry = expiry(&record, before.get(&lease.key), Timestamp::now());
                    (lease.key.clone(), (record, expiry))
                });
                *claims = Some(now.collect());
            }
            Err(failure) if failure.code.is_transient() => {}
            Err(failure) => {
                if !std::mem::replace(&mut has_warned, true) {
                    warn!(
                        lease = name,
                        error = failure.message,
                        "cannot read the Lease of a replaced controller; make sure that it is stopped"
                    );
                }
                *claims.lock() = Some(Claims::new());
            }
        }
        tokio::select! {
            () = changed.notified() => {}
            _ = state.changed() => {}
        }
    }
}

/// A renewal that was seen to happen counts from now, whatever its holder's clock says. Otherwise the
/// stated time has to do, or a Lease that was abandoned long ago would delay every start.
fn expiry(record: &Record, before: Option<&(Record, Instant)>, now: Timestamp) -> Instant {
    let age = match (before, record.renew_time) {
        (Some((earlier, expiry)), _) if earlier == record => return *expiry,
        (Some((earlier, _)), renewed) if earlier.renew_time < renewed => Duration::ZERO,
        (_, Some(renewed)) => now.duration_since(renewed).try_into().unwrap_or_default(),
        (_, None) => Duration::ZERO,
    };
    Instant::now() + record.duration().saturating_sub(age)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lease_expires_by_its_stated_time_until_it_is_seen_to_be_renewed() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let renewed =
            |second| Record { lease_duration_seconds: 15, renew_time: Some(at(second)), ..Record::default() };
        let left = |record, before| (expiry(&record, before, at(1000)) - Instant::now()).as_secs();
        assert_eq!([995, 100, 5000].map(|second| left(renewed(second), None)), [10, 0, 15]);
        let before = (renewed(100), Instant::now());
        assert_eq!([100, 102].map(|second| left(renewed(second), Some(&before))), [0, 15]);
    }
}
