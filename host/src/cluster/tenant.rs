//! A namespace whose plugins act as its ServiceAccount, within a quota.
//!
//! The API server judges what is sent to it. The shared cache was filled with the host's rights, so
//! each read from that is authorized here first.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Cache;
use super::account::Account;
use super::bodies::Bodies;
use super::budget::{Allowance, Share};
use super::pace::Bucket;
use super::rights::{Right, Rights};
use crate::model::{Code, Failure, Key, Kind, Quota, Resource};

/// Fixed, so that a plugin cannot borrow another account's rights.
pub const SERVICE_ACCOUNT: &str = "capstan-plugin";
const FETCH_LANES: usize = 4;

pub struct Tenant {
    pub namespace: Arc<str>,
    pub(super) account: Arc<Account>,
    pub(super) allowance: Allowance,
    pace: Arc<Bucket>,
    rights: Rights,
    /// The management cluster's kinds that its plugins have named.
    kinds: Mutex<HashMap<Kind, Weak<Share>>>,
}

/// How much of a kind a right covers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sight {
    EveryObject,
    OneObject,
}

/// A resource in one namespace, which is empty for all and for a cluster-scoped kind.
#[derive(Clone, Copy)]
pub(super) struct Shelf<'a> {
    pub group: &'a str,
    pub resource: &'a str,
    pub namespace: &'a str,
}

impl Tenant {
    pub fn new(cache: &Arc<Cache>, namespace: Arc<str>) -> Arc<Self> {
        let quota = Quota::default();
        let (pace, allowance) = (Arc::new(Bucket::new(quota.api_calls)), Allowance::of_tenant());
        let user = format!("system:serviceaccount:{namespace}:{SERVICE_ACCOUNT}");
        let api = cache.shared.api.acting_as(user.into(), pace.clone());
        let account = cache.shared.accounts.open(api, Bodies::new(allowance.follow(&quota), FETCH_LANES));
        Arc::new(Self {
            namespace,
            account,
            allowance,
            pace,
            rights: Rights::default(),
            kinds: Mutex::default(),
        })
    }

    /// Watches that are running stay, even if there are now too many.
    pub fn set_quota(&self, quota: &Quota) {
        self.pace.set_rate(quota.api_calls);
        self.account.bodies.resize(self.allowance.follow(quota));
    }

    /// For when a plugin has lost destinations. Those who may still connect do so again.
    pub fn leave_workload_clusters(&self) {
        self.account.workloads.close(|_| true);
    }

    /// Counts a kind toward the quota, once for all its plugins.
    pub(super) fn count(&self, kind: &Kind) -> Result<Arc<Share>, Failure> {
        let mut kinds = self.kinds.lock();
        if let Some(share) = kinds.get(kind).and_then(Weak::upgrade) {
            return Ok(share);
        }
        kinds.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new(self.allowance.watches.take(1)?);
        kinds.insert(kind.clone(), Arc::downgrade(&share));
        Ok(share)
    }

    /// A resource where the tenant would normally find it.
    pub(super) fn shelf<'a>(&'a self, resource: &'a Resource) -> Shelf<'a> {
        let namespace = if resource.namespaced { &self.namespace } else { "" };
        Shelf { group: resource.kind.group(), resource: &resource.plural, namespace }
    }

    /// The name is asked about only if need be, for rules with `resourceNames`.
    pub(super) async fn authorize_get(&self, shelf: Shelf<'_>, key: &Key) -> Result<Sight, Failure> {
        if self.may("get", shelf, "").await? {
            Ok(Sight::EveryObject)
        } else if self.may("get", shelf, &key.name).await? {
            Ok(Sight::OneObject)
        } else {
            Err(self.refusal("get", shelf))
        }
    }

    pub(super) async fn authorize(&self, verb: &'static str, shelf: Shelf<'_>) -> Result<(), Failure> {
        if self.may(verb, shelf, "").await? { Ok(()) } else { Err(self.refusal(verb, shelf)) }
    }

    /// Either verb will do.
    pub(super) async fn authorize_reading(&self, shelf: Shelf<'_>) -> Result<(), Failure> {
        if self.may("get", shelf, "").await? || self.may("list", shelf, "").await? {
            return Ok(());
        }
        Err(self.refusal("get", shelf))
    }

    async fn may(&self, verb: &'static str, shelf: Shelf<'_>, name: &str) -> Result<bool, Failure> {
        let [group, resource, namespace, name] =
            [shelf.group, shelf.resource, shelf.namespace, name].map(str::to_owned);
        self.rights.allow(&self.account.api, &Right { verb, group, resource, namespace, name }).await
    }

    fn refusal(&self, verb: &str, Shelf { group, resource, namespace }: Shelf) -> Failure {
        let (place, role) = match namespace {
            "" => ("cluster-wide".to_owned(), "ClusterRole"),
            _ => (format!("in namespace {namespace}"), "Role"),
        };
        Failure::new(
            Code::Forbidden,
            format!(
                "ServiceAccount {}/{SERVICE_ACCOUNT} may not {verb} {resource} {place}: bind it a {role} with \
                 {{apiGroups: [{group:?}], resources: [{resource:?}], verbs: [{verb:?}]}}",
                self.namespace
            ),
        )
    }
}
