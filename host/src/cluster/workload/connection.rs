//! One workload cluster's client, and its watches.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::kubeconfig::Server;
use crate::access::Reach;
use crate::cluster::account::Account;
use crate::cluster::api::Remote;
use crate::cluster::bodies::Bodies;
use crate::cluster::budget::{Allowance, Share};
use crate::cluster::cache::{Origin, Shared};
use crate::cluster::pace::Pauses;
use crate::cluster::{Api, Listener, Watch};
use crate::model::{Change, Dependency, Failure, Key, Kind, Object, Workload};

/// Its Secrets and ConfigMaps are kept apart from all others, since its server chooses their UIDs.
const BODIES_PER_ALLOWANCE: usize = 64;
const FETCH_LANES: usize = 4;
/// An outage that follows another within this time goes on with its pauses.
const RELAPSE: Duration = Duration::from_secs(60);

pub(super) struct Terms<'a> {
    pub secret: &'a Object,
    pub key: &'a str,
    pub server: Server,
    /// What the client checks its connections against.
    pub reach: Reach,
    pub client: kube::Client,
    /// The management cluster's, of the account that it is for.
    pub api: &'a Api,
    pub listener: Arc<dyn Listener>,
    pub allowance: Allowance,
}

pub struct Connection {
    pub(in crate::cluster) secret: Key,
    pub(in crate::cluster) account: Arc<Account>,
    secret_version: u64,
    server: Server,
    reach: Reach,
    name: Arc<Workload>,
    shared: Arc<Shared>,
    allowance: Allowance,
    watches: Mutex<Watches>,
    used: Mutex<Instant>,
    prober: AbortHandle,
}

struct Watches {
    by_kind: HashMap<Kind, Arc<Watch>>,
    /// At least one, so that connections are bounded too.
    counted: Vec<Share>,
}

impl Connection {
    pub(super) fn open(terms: Terms) -> Result<Self, Failure> {
        static OPENED: AtomicU64 = AtomicU64::new(1);
        let Terms { secret, key, server, reach, client, api, listener, allowance } = terms;
        let watches = Watches { by_kind: HashMap::new(), counted: vec![allowance.watches.take(1)?] };
        let name = Arc::new(Workload {
            secret: secret.key.name.to_string(),
            key: key.to_owned(),
            namespace: Some(secret.key.namespace.to_string()),
            connection: OPENED.fetch_add(1, Ordering::Relaxed),
        });
        let remote = Arc::new(Remote { outage: Default::default(), replies: allowance.replies.clone() });
        let api = api.elsewhere(client, remote.clone());
        let shared =
            Shared::new(api.clone(), Origin::Workload(allowance.objects.clone()), Vec::new(), listener);
        let bodies = Bodies::new(allowance.objects.limit() / BODIES_PER_ALLOWANCE, FETCH_LANES);
        Ok(Self {
            secret: secret.key.clone(),
            account: shared.accounts.open(api, bodies),
            secret_version: secret.version,
            prober: tokio::spawn(end_outages(shared.clone(), remote, name.clone())).abort_handle(),
            watches: Mutex::new(watches),
            used: Mutex::new(Instant::now()),
            server,
            reach,
            name,
            shared,
            allowance,
        })
    }

    /// A name may resolve anywhere at the next connection, so only callers with the same grants share it.
    pub(super) fn serves(&self, secret: &Object, key: &str, reach: &Reach) -> bool {
        self.secret_version == secret.version
            && (&self.secret, &*self.name.key) == (&secret.key, key)
            && self.is_open_to(reach)
    }

    /// Whether it was opened under these grants, or could have been shared with them.
    pub(in crate::cluster) fn is_open_to(&self, reach: &Reach) -> bool {
        self.reach == *reach || self.server.is_address() && self.server.check(reach).is_ok()
    }

    pub(super) fn note_use(&self) {
        *self.used.lock() = Instant::now();
    }

    pub(super) fn idle_time(&self) -> Duration {
        self.used.lock().elapsed()
    }

    /// Wakes a pass when the server answers again.
    pub(super) fn on_recovery(&self) -> Dependency {
        Dependency::on_availability(&whole(&self.name))
    }

    /// The kind's watch, which now lives as long as the connection.
    pub(in crate::cluster) fn watch(&self, kind: &Kind) -> Result<Arc<Watch>, Failure> {
        let kind = kind.clone().within(Some(&self.name));
        let mut watches = self.watches.lock();
        if let Some(watch) = watches.by_kind.get(&kind) {
            return Ok(watch.clone());
        }
        kind.check()?;
        if watches.by_kind.len() == watches.counted.len() {
            watches.counted.push(self.allowance.watches.take(1)?);
        }
        Ok(watches.by_kind.entry(kind.clone()).or_insert(Watch::spawn(&self.shared, kind)).clone())
    }

    /// A write at one API version also changes what the others show.
    pub(in crate::cluster) fn doubt_other_versions(&self, written: &Kind, key: &Key) {
        let watches = self.watches.lock();
        let others =
            watches.by_kind.iter().filter(|(kind, _)| *kind != written && kind.is_version_of(written));
        others.for_each(|(_, watch)| watch.doubt(key));
    }
}

impl Drop for Connection {
    /// Whoever relied on it to be woken has to read again, through the next connection.
    fn drop(&mut self) {
        self.prober.abort();
        let listener = &self.shared.listener;
        self.watches.get_mut().by_kind.keys().for_each(|kind| listener.changed(Change::Reset(kind)));
        if self.shared.api.check_answering().is_err() {
            listener.changed(Change::Available(&whole(&self.name)));
        }
    }
}

/// Stands for the cluster itself in read sets.
fn whole(name: &Arc<Workload>) -> Kind {
    Kind::new("", "").within(Some(name))
}

async fn end_outages(shared: Arc<Shared>, remote: Arc<Remote>, name: Arc<Workload>) {
    let (mut outage, mut pauses, cluster) = (remote.outage.subscribe(), Pauses::default(), name.to_string());
    loop {
        let answering_since = Instant::now();
        let cause = outage.wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone());
        warn!(cluster, error = cause.map(|failure| failure.message), "a workload cluster does not answer");
        if answering_since.elapsed() > RELAPSE {
            pauses = Pauses::default();
        }
        loop {
            sleep(pauses.next()).await;
            if shared.api.probe().await {
                break;
            }
        }
        info!(cluster, "a workload cluster answers again");
        remote.outage.send_replace(None);
        shared.listener.changed(Change::Available(&whole(&name)));
    }
}
