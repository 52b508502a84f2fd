//! Leader election on a Lease, by client-go's rules, so that no two clocks are ever compared.
//!
//! The leader acts until `renew_deadline` after it *sent* its last renewal. A standby waits the
//! longer `duration` from when it *saw* that renewal.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use super::{Record, Sighting};
use crate::cluster::call::Call;
use crate::cluster::reply::decode;
use crate::cluster::{Api, Cache};
use crate::model::{Code, Failure, Key, Resource};
use crate::telemetry::metrics;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct LeaseTerms {
    pub name: String,
    pub namespace: Option<String>,
    pub duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

pub struct Election {
    api: Api,
    terms: LeaseTerms,
    key: Key,
    identity: String,
    /// The Lease as this replica last wrote it.
    held: Option<Value>,
    /// Whether it has sent a claim, answered or not.
    has_claimed: bool,
    last_failure: Option<Failure>,
}

/// Another's claim, and when it was first seen.
type Seen = Option<(Record, Instant)>;

impl Election {
    /// From here on, `api` and its clones send no write until the election is won.
    pub fn new(api: &Api, terms: LeaseTerms) -> Self {
        let machine = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname"));
        let machine = machine.as_deref().unwrap_or("capstan").trim();
        let identity = api
            .leadership
            .identity
            .get_or_init(|| format!("{machine}_{:016x}", RandomState::new().hash_one(())));
        api.leadership.stand_by();
        metrics::set_leading(&terms.name, false);
        let key = Key::new(terms.namespace.as_deref().unwrap_or(api.default_namespace()), &terms.name);
        Self {
            api: api.clone(),
            terms,
            key,
            identity: identity.clone(),
            held: None,
            has_claimed: false,
            last_failure: None,
        }
    }

    /// Returns as the leader. Reads from `cache` then show all that the last leader wrote.
    pub async fn win(&mut self, cache: &Cache) {
        info!(lease = self.key.to_string(), identity = self.identity, "standing by for the lease");
        // Only to hear of a release at once. Without it, the next try still comes.
        let sighting = Sighting::start(&self.api, Some(&self.key.namespace), &self.key.name);
        let mut seen = None;
        loop {
            let began = Instant::now();
            let mut next_try = began + self.terms.retry_period;
            let attempt = timeout(self.terms.renew_deadline / 2, self.try_to_take(&mut seen)).await;
            match attempt.unwrap_or_else(|_| Err(too_slow())) {
                Ok(None) => {
                    cache.catch_up();
                    self.api.leadership.begin(began + self.terms.renew_deadline);
                    metrics::set_leading(&self.terms.name, true);
                    return info!(
                        lease = self.key.to_string(),
                        identity = self.identity,
                        "became the leader"
                    );
                }
                Ok(Some(expiry)) => next_try = next_try.min(expiry),
                Err(failure) if matches!(failure.code, Code::Conflict | Code::AlreadyExists) => {}
                Err(failure) => self.report(failure, "cannot take the lease; retrying"),
            }
            let _ = timeout_at(next_try, sighting.changed.notified()).await;
        }
    }

    /// Gives the time at which another's claim expires, if there is one.
    async fn try_to_take(&mut self, seen: &mut Seen) -> Result<Option<Instant>, Failure> {
        let stored = self.read().await?;
        // Deleting the Lease does not stop its holder at once, so what was seen before still counts.
        if let Some(record) = stored.as_ref().map(Record::of)
            && seen.as_ref().is_none_or(|(earlier, _)| *earlier != record)
        {
            *seen = Some((record, Instant::now()));
        }
        let others = seen.as_ref().filter(|(it, _)| !["", &self.identity].contains(&&*it.holder_identity));
        let expiry = others.map(|(record, since)| *since + record.duration());
        if expiry.is_some_and(|expiry| Instant::now() < expiry) {
            return Ok(expiry);
        }
        self.has_claimed = true;
        self.claim(stored).await.map(|()| None)
    }

    /// Renews the lease until that fails for good, and says why. The replica may then no longer act.
    pub async fn keep(&mut self) -> String {
        let (leadership, deadline) = (self.api.leadership.clone(), self.terms.renew_deadline);
        let cause = tokio::select! {
            biased;
            () = leadership.ended() => format!("it was not renewed within {deadline:?}"),
            holder = self.renew_until_taken() => format!("{holder:?} holds it now"),
        };
        self.step_down();
        format!("lost the lease {}: {cause}", self.key)
    }

    async fn renew_until_taken(&mut self) -> String {
        let mut began = Instant::now();
        loop {
            sleep_until(began + self.terms.retry_period).await;
            began = Instant::now();
            let attempt = timeout(self.terms.renew_deadline / 2, self.renew()).await;
            match attempt.unwrap_or_else(|_| Err(too_slow())) {
                Ok(None) => self.api.leadership.extend(began + self.terms.renew_deadline),
                Ok(Some(holder)) => return holder,
                Err(failure) => self.report(failure, "cannot renew the lease; retrying"),
            }
        }
    }

    /// Gives the holder, if that is no longer this replica.
    async fn renew(&mut self) -> Result<Option<String>, Failure> {
        match self.claim(self.held.clone()).await {
            Err(failure) if failure.code.is_lost_race() => {}
            result => return result.map(|()| None),
        }
        let stored = self.read().await?;
        match stored.as_ref().map(|lease| Record::of(lease).holder_identity) {
            Some(holder) if holder != self.identity => Ok(Some(holder)),
            _ => self.claim(stored).await.map(|()| None),
        }
    }

    /// Stops acting, and then frees the Lease so that a standby need not wait for it to expire.
    pub async fn release(&mut self) {
        self.step_down();
        if !self.has_claimed {
            return;
        }
        let release = async {
            while let Some(mut lease) = self.read().await?
                && Record::of(&lease).holder_identity == self.identity
            {
                json_patch::merge(
                    &mut lease,
                    &json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}}),
                );
                match self.write(Call::object(Method::PUT, &leases(), &self.key), &lease).await {
                    // A renewal that was on its way has landed.
                    Err(failure) if failure.code == Code::Conflict => {}
                    result => {
                        return result.map(|_| info!(lease = self.key.to_string(), "released the lease"));
                    }
                }
            }
            Ok(())
        };
        if let Err(failure) = timeout(RELEASE_TIMEOUT, release).await.unwrap_or_else(|_| Err(too_slow())) {
            self.report(failure, "cannot release the lease, so it has to expire");
        }
    }

    fn step_down(&self) {
        self.api.leadership.stand_by();
        metrics::set_leading(&self.terms.name, false);
    }

    async fn read(&self) -> Result<Option<Value>, Failure> {
        match self.api.send(Call::object(Method::GET, &leases(), &self.key)).await {
            Err(failure) if failure.code == Code::NotFound => Ok(None),
            reply => decode(&reply?).map(Some),
        }
    }

    /// Fails if the Lease is no longer as `stored`.
    async fn claim(&mut self, stored: Option<Value>) -> Result<(), Failure> {
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string();
        let before = stored.as_ref().map(Record::of);
        let call = match stored {
            Some(_) => Call::object(Method::PUT, &leases(), &self.key),
            None => Call::collection(Method::POST, &leases(), &self.key.namespace),
        };
        let mut lease = stored.unwrap_or_else(|| json!({"metadata": {"name": *self.key.name}}));
        let seconds = self.terms.duration.as_millis().div_ceil(1000) as u64;
        let spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        json_patch::merge(&mut lease, &json!({"spec": spec}));
        if before.as_ref().is_none_or(|before| before.holder_identity != self.identity) {
            let transitions = before.map_or(0, |before| before.lease_transitions.saturating_add(1));
            json_patch::merge(
                &mut lease,
                &json!({"spec": {"acquireTime": now, "leaseTransitions": transitions}}),
            );
        }
        (self.held, self.last_failure) = (Some(self.write(call, &lease).await?), None);
        Ok(())
    }

    async fn write(&self, call: Call, lease: &Value) -> Result<Value, Failure> {
        decode(&self.api.send(call.json(lease).even_on_standby()).await?)
    }

    fn report(&mut self, failure: Failure, message: &str) {
        if self.last_failure.as_ref() != Some(&failure) {
            warn!(lease = self.key.to_string(), error = failure.message, "{message}");
        }
        self.last_failure = Some(failure);
    }
}

fn leases() -> Resource {
    Resource { kind: super::kind(), plural: "leases".into(), namespaced: true }
}

fn too_slow() -> Failure {
    Failure::unavailable("the API server did not answer in time")
}
