//! Keeps an order for each ClusterPlugin and Plugin, as they, the policies and the namespaces change.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tracing::warn;

use super::client::Client;
use super::order::{Permit, Request, Tenancy};
use super::policy::PluginPolicy;
use super::{Courier, Order, own_crds, own_kind};
use crate::access::Access;
use crate::cluster::install_crds;
use crate::model::{Code, Failure, Kind, Object};
use crate::plugin::Host;
use crate::reconcile::Account;

/// Changes that come faster than this are taken together.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);

type Orders = BTreeMap<Arc<str>, Arc<Order>>;

pub struct Catalog {
    pub courier: Arc<Courier>,
    published: Arc<Published>,
    _tasks: JoinSet<()>,
}

#[derive(Default)]
struct Published {
    orders: Mutex<Option<Arc<Orders>>>,
    has_tried: AtomicBool,
}

impl Catalog {
    pub fn start(host: &Arc<Host>) -> Self {
        let client = Client::new(&host.reconciler.cache, None);
        let (published, mut tasks, api) = (Arc::default(), JoinSet::new(), host.reconciler.api.clone());
        tasks.spawn(async move {
            install_crds(&api, "capstan", own_crds(), &Access::of_host()).await;
        });
        let (requests, policies, accounts) = Default::default();
        let reader = Reader { host: host.clone(), client: client.clone(), requests, policies, accounts };
        tasks.spawn(reader.run(Arc::clone(&published)));
        Self { courier: Arc::new(Courier::new(host.clone(), client)), published, _tasks: tasks }
    }

    /// `None` until the cluster has answered. While it is away, the last orders stand.
    pub fn orders(&self) -> Option<Arc<Orders>> {
        self.published.orders.lock().clone()
    }

    pub fn has_tried(&self) -> bool {
        self.published.has_tried.load(Relaxed)
    }
}

/// What it has parsed is kept by UID, so that only changes cost anything.
struct Reader {
    host: Arc<Host>,
    client: Client,
    requests: HashMap<Box<str>, Arc<Request>>,
    policies: Vec<Arc<PluginPolicy>>,
    /// A tenant cannot renew its quota by making its Plugins again.
    accounts: HashMap<Box<str>, (Weak<Object>, Arc<Account>)>,
}

impl Reader {
    async fn run(mut self, published: Arc<Published>) {
        let changed = Arc::new(Notify::new());
        let own = ["ClusterPlugin", "Plugin", "PluginPolicy"].map(own_kind);
        for kind in own.into_iter().chain([Kind::new("v1", "Namespace"), Kind::config_map()]) {
            self.host.reconciler.observe(kind, changed.clone());
        }
        let mut last_error = None;
        loop {
            let result = self.read().await.map(|orders| *published.orders.lock() = Some(orders.into()));
            published.has_tried.store(true, Relaxed);
            self.host.stirred.notify_one();
            let error = result.err().map(|failure| failure.message);
            if error != last_error && error.is_some() {
                warn!(error, "cannot read the cluster's plugins; retrying");
            }
            last_error = error;
            tokio::time::sleep(if last_error.is_some() { RETRY } else { PAUSE }).await;
            if last_error.is_none() {
                changed.notified().await;
            }
        }
    }

    async fn all(&self, kind: &Kind) -> Result<Vec<Arc<Object>>, Failure> {
        match self.client.all(kind).await {
            Err(failure) if failure.code == Code::UnknownKind => Ok(Vec::new()),
            objects => objects,
        }
    }

    async fn read(&mut self) -> Result<Orders, Failure> {
        let mut objects = self.all(&own_kind("ClusterPlugin")).await?;
        objects.extend(self.all(&own_kind("Plugin")).await?);
        objects.retain(|object| self.host.reconciler.selects(object));
        let request_for = |object: Arc<Object>| {
            let known = self.requests.get(&object.uid).filter(|known| known.object.version == object.version);
            (object.uid.clone(), known.cloned().unwrap_or_else(|| Request::read(object).into()))
        };
        self.requests = objects.into_iter().map(request_for).collect();
        self.read_policies().await?;

        let mut requests: Vec<_> = self.requests.values().cloned().collect();
        requests.sort_by(|a, b| (&a.standing, &a.id).cmp(&(&b.standing, &b.id)));
        let (mut orders, mut counts) = (Orders::new(), HashMap::<Arc<str>, usize>::new());
        for request in requests {
            let permit = match (request.namespace(), request.excess) {
                (_, Some(part)) => Permit::Barred(format!("its {part} is too large or too deeply nested")),
                (None, _) => Permit::Operator,
                (Some(namespace), _) => {
                    let older = counts.entry(namespace.clone()).and_modify(|count| *count += 1).or_default();
                    self.permit(namespace, *older).await?
                }
            };
            let revision = self.revision(&request).await;
            orders.insert(request.id.clone(), Order { request, permit, revision }.into());
        }
        // The cache holds the last reference to a namespace, until it changes or goes.
        self.accounts
            .retain(|_, (namespace, account)| namespace.strong_count() > 0 || Arc::strong_count(account) > 1);
        Ok(orders)
    }

    async fn read_policies(&mut self) -> Result<(), Failure> {
        let mut objects = self.all(&own_kind("PluginPolicy")).await?;
        objects.sort_by(|a, b| a.key.cmp(&b.key));
        let policy_for = |object: Arc<Object>| {
            let known = self.policies.iter().find(|known| known.object.version == object.version);
            known.cloned().unwrap_or_else(|| {
                let policy = PluginPolicy::read(object);
                let _ = policy.terms.as_ref().inspect_err(|error| warn!(error, "its tenants run nothing"));
                policy.into()
            })
        };
        self.policies = objects.into_iter().map(policy_for).collect();
        Ok(())
    }

    /// `older` is how many Plugins of the namespace come before this one.
    async fn permit(&mut self, name: &Arc<str>, older: usize) -> Result<Permit, Failure> {
        let namespace = self.client.get("Namespace", "", name, Value::Null).await?;
        let policy = namespace.as_ref().and_then(|it| self.policies.iter().find(|policy| policy.selects(it)));
        let Some((namespace, policy)) = namespace.zip(policy) else {
            return Ok(Permit::Barred(format!("no PluginPolicy selects the namespace {name}")));
        };
        let terms = match &policy.terms {
            Err(error) => return Ok(Permit::Barred(error.clone())),
            Ok(terms) if older >= terms.quota.plugins => {
                return Ok(Permit::Barred(format!(
                    "the PluginPolicy {} allows {} plugins in a namespace (quota.plugins), and the older ones come first",
                    policy.object.key, terms.quota.plugins
                )));
            }
            Ok(terms) => terms.clone(),
        };
        let open = || (Weak::new(), Account::new(&self.host.reconciler.cache, name.clone(), &terms.quota));
        let (seen, account) = self.accounts.entry(namespace.uid.clone()).or_insert_with(open);
        *seen = Arc::downgrade(&namespace);
        account.set_quota(&terms.quota);
        Ok(Permit::Tenant(Tenancy {
            policy: policy.object.key.name.clone(),
            terms,
            account: account.clone(),
        }))
    }

    /// A failure shows when the code is fetched, in that plugin's status.
    async fn revision(&self, request: &Request) -> Option<u64> {
        let map = request.source.as_ref().ok()?.config_map()?;
        let namespace = map.namespace_from(&request.object.key.namespace);
        Some(self.client.get("ConfigMap", namespace, &map.name, json!([])).await.ok()??.version)
    }
}
