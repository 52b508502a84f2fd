//! Workload clusters, each named by a Secret that holds its kubeconfig.
//!
//! A connection belongs to one account, and to one version of the Secret. A pass is handed it only
//! after reading that Secret with its own rights, and only if its own grants reach the server.

mod connection;
mod kubeconfig;

use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

pub(super) use self::connection::Connection;
use self::kubeconfig::Kubeconfig;
use super::PassClient;
use super::budget::Allowance;
use crate::model::{Failure, SecretKey, Workload};

/// Longer than the usual resync, so that a sleeping reader keeps its watch.
const LONGEST_IDLE: Duration = Duration::from_secs(15 * 60);

/// One account's open connections.
pub(super) struct Workloads {
    open: Mutex<Vec<Arc<Connection>>>,
    sweeper: Once,
}

impl Default for Workloads {
    fn default() -> Self {
        Self { open: Mutex::default(), sweeper: Once::new() }
    }
}

impl Workloads {
    /// Each lasts until the passes that hold it have ended, and then wakes its readers.
    pub fn close(&self, is_over: impl Fn(&Connection) -> bool) {
        let closed: Vec<_> = self.open.lock().extract_if(.., |connection| is_over(connection)).collect();
        drop(closed);
    }

    fn find(&self, fits: impl Fn(&Connection) -> bool) -> Option<Arc<Connection>> {
        self.open.lock().iter().find(|connection| fits(connection)).cloned()
    }

    /// Gives the one that another pass has added meanwhile, if there is one.
    fn add(self: &Arc<Self>, new: Connection, fits: impl Fn(&Connection) -> bool) -> Arc<Connection> {
        self.sweeper.call_once(|| drop(tokio::spawn(sweep(Arc::downgrade(self)))));
        let (new, mut open) = (Arc::new(new), self.open.lock());
        open.iter().find(|connection| fits(connection)).cloned().unwrap_or_else(|| {
            open.push(new.clone());
            new.clone()
        })
    }
}

async fn sweep(workloads: Weak<Workloads>) {
    loop {
        tokio::time::sleep(LONGEST_IDLE / 15).await;
        let Some(workloads) = workloads.upgrade() else { return };
        workloads.close(|connection| connection.idle_time() > LONGEST_IDLE);
    }
}

impl PassClient {
    /// The same connection for the whole pass, so that its plan goes where its reads came from.
    /// Boxed, since reading the Secret is itself a read.
    pub(super) fn connect<'a>(
        &'a self,
        named: &'a Workload,
    ) -> BoxFuture<'a, Result<Arc<Connection>, Failure>> {
        let connect = async move {
            let known = self.trail.lock().connections.get(named).cloned();
            let connection = match known {
                Some(known) => known,
                None => {
                    let opened = self.open(named).await?;
                    (self.subscribe)(opened.on_recovery());
                    self.trail.lock().connections.insert(named.clone(), opened.clone());
                    opened
                }
            };
            connection.account.api.check_answering().map(|()| connection)
        };
        connect.boxed()
    }

    async fn open(&self, named: &Workload) -> Result<Arc<Connection>, Failure> {
        let Workload { secret, key, namespace, .. } = named.clone();
        let named = SecretKey { secret, key, namespace, optional: false };
        let (located, secret) = self.secret(&named).await?;
        let (account, reach) = (self.plugin.account(), self.reach());
        let fits = |connection: &Connection| connection.serves(&secret, &named.key, &reach);
        if let Some(open) = account.workloads.find(fits) {
            open.note_use();
            return Ok(open);
        }

        let text = super::reader::value_in(&secret, &named)?.unwrap_or_default();
        let unusable = |cause| Failure::invalid(format!("the kubeconfig in Secret {} {cause}", secret.key));
        let kubeconfig = Kubeconfig::parse(&text).map_err(unusable)?;
        kubeconfig.server.check(&reach)?;
        let client = match &self.plugin.cache.workload_stand_ins {
            Some(stand_in_for) => stand_in_for(&secret.key)?,
            None => kubeconfig.client(reach.clone()).map_err(unusable)?,
        };
        let allowance =
            self.plugin.tenant.as_ref().map_or_else(Allowance::of_one_cluster, |it| it.allowance.clone());
        let new = Connection::open(connection::Terms {
            secret: &secret,
            key: &named.key,
            server: kubeconfig.server,
            reach: reach.clone(),
            client,
            api: &account.api,
            listener: self.plugin.cache.shared.listener.clone(),
            allowance,
        })?;
        let opened = account.workloads.add(new, fits);
        // If the Secret or the grants changed before that, nothing else would close it soon.
        let is_outdated =
            located.place.watch.known(&located.key).is_none_or(|now| now.version != secret.version);
        if is_outdated || self.reach() != reach {
            account.workloads.close(|connection| std::ptr::eq(connection, &*opened));
        }
        Ok(opened)
    }
}
