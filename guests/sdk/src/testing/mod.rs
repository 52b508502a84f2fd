//! An in-memory host, for native unit tests.
//!
//! [`TestHost`] follows the contract: it selects fields, checks the manifest's access, applies
//! plans in order with their preconditions, skips writes that change nothing, keeps locks and
//! remembers what each pass read. It is no API server: it prunes by schema but neither validates
//! nor defaults, collects no garbage, and treats `apply` as a merge. Its keys and certificates are
//! stand-ins that no TLS library accepts. It has no network: the test's handlers answer outside calls.
//!
//! Objects are named by kind and `name`, or `namespace/name`. The default namespace is `default`.
//! A mistake in a test is a panic.

mod access;
mod calls;
mod cluster;
mod imports;
mod locks;
mod outside;
mod pki_stand_in;
mod plan_check;
mod reads;
mod schedule;
mod secrets;
mod store;
mod timing;
mod writer;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::access::Access;
pub use self::calls::{Call, Reply};
pub use self::cluster::TestCluster;
pub(crate) use self::imports::Imports;
use self::imports::{Session, World};
use self::outside::Handlers;
pub use self::reads::Read;
use self::schedule::Memory;
use self::store::{DEFAULT_NAMESPACE, Key};
use crate::crd::Crd;
use crate::http::{Request, Response};
use crate::{Controller, Error, Event, FailedWrite, Next, Plugin, Result};

/// One plugin, and a cluster for it to act on.
pub struct TestHost {
    plugin: Plugin,
    world: Rc<RefCell<World>>,
    management: TestCluster,
    handlers: Rc<RefCell<Handlers>>,
    settings: Value,
    releasing: bool,
    memories: BTreeMap<Key, Memory>,
}

/// What one pass did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// What the plugin returned, or why its plan was refused.
    pub result: Result<Next>,
    /// What it read, in order. The first is its own object.
    pub reads: Vec<Read>,
    /// The writes that took effect, such as `create Secret demo`. Taking a lock is one. One in a
    /// workload cluster ends with its Secret: `patch Node a in demo-kubeconfig`.
    pub writes: Vec<String>,
    /// The outside calls that reached a handler: `GET URL` without the query, `resolve NAME`, or a [`Call`].
    pub calls: Vec<String>,
    /// The write that stopped its plan, or for which the whole plan was refused.
    pub failed_write: Option<FailedWrite>,
    /// The Events that it recorded, without repeats from the last ten minutes.
    pub events: Vec<Event>,
    /// Its log lines, as `level message fields`.
    pub logs: Vec<String>,
}

impl TestHost {
    /// An empty cluster with the plugin's CRDs installed.
    pub fn new(plugin: Plugin) -> Self {
        let mut world = World::new(Access::new(&plugin));
        plugin.crds.iter().for_each(|build| world.store.install_crd(built_once(*build)));
        let world = Rc::new(RefCell::new(world));
        Self {
            plugin,
            management: TestCluster { world: world.clone(), name: String::new() },
            world,
            handlers: Rc::default(),
            settings: json!({}),
            releasing: false,
            memories: BTreeMap::new(),
        }
    }

    /// Installs or replaces a CRD. Kinds without one are served too, with no schema.
    pub fn install_crd(&mut self, crd: Value) {
        self.world.borrow_mut().store.install_crd(Rc::new(crd));
    }

    /// Sets the operator's settings.
    pub fn set_settings(&mut self, settings: Value) {
        self.settings = settings;
    }

    /// Tells passes that the operator is handing their objects back, or no longer is.
    pub fn set_releasing(&mut self, is_releasing: bool) {
        if std::mem::replace(&mut self.releasing, is_releasing) != is_releasing {
            self.restart();
        }
    }

    /// Answers HTTP requests, which are `denied` until then. Credentials arrive as text, and
    /// without the optional ones that are missing.
    pub fn on_http(&mut self, handler: impl FnMut(&Request) -> Result<Response> + 'static) {
        self.handlers.borrow_mut().http = Some(Box::new(handler));
    }

    /// Resolves names. An address resolves to itself without it.
    pub fn on_resolve(&mut self, handler: impl FnMut(&str) -> Result<Vec<IpAddr>> + 'static) {
        self.handlers.borrow_mut().resolve = Some(Box::new(handler));
    }

    /// Answers SSH calls and downloads, like [`on_http`](Self::on_http). Checking the host keys and
    /// the login is up to the handler.
    pub fn on_ssh(&mut self, handler: impl FnMut(&Call) -> Result<Reply> + 'static) {
        self.handlers.borrow_mut().ssh = Some(Box::new(handler));
    }

    /// The workload cluster behind a kubeconfig Secret. It answers from the first call of this on.
    /// The Secret must exist too, but what the kubeconfig says does not matter.
    pub fn workload(&self, secret: &str) -> TestCluster {
        let (namespace, name) = secret.split_once('/').unwrap_or((DEFAULT_NAMESPACE, secret));
        let name = Key { namespace: namespace.into(), name: name.into(), ..Key::default() }.path();
        self.world.borrow_mut().store.reachable.entry(name.clone()).or_insert(true);
        TestCluster { world: self.world.clone(), name }
    }

    /// The cluster that the plugin runs in, for a handler to keep.
    pub fn management(&self) -> TestCluster {
        self.management.clone()
    }

    /// Lets passes reach another namespace, or all with `*`.
    pub fn grant_namespace(&mut self, namespace: &str) {
        self.world.borrow_mut().access.namespaces.push(namespace.into());
    }

    /// Lets passes reach cluster-scoped objects.
    pub fn grant_cluster_scoped(&mut self) {
        self.world.borrow_mut().access.cluster_scoped = true;
    }

    /// The time that passes see.
    pub fn now(&self) -> Timestamp {
        self.world.borrow().store.now
    }

    /// Moves the clock on, and runs nothing. See [`run_for`](Self::run_for).
    pub fn advance(&mut self, time: Duration) {
        self.world.borrow_mut().store.now += time;
    }

    /// Creates or replaces an object, status and all. A Secret may use `stringData`, and an owner
    /// reference may leave out the UID of an object that exists.
    pub fn put(&mut self, object: Value) {
        self.management.put(object);
    }

    /// Merge-patches an object, status and all.
    pub fn patch(&mut self, kind: &str, name: &str, patch: Value) {
        self.management.patch(kind, name, patch);
    }

    /// Deletes an object, or marks it as being deleted if it has finalizers.
    pub fn delete(&mut self, kind: &str, name: &str) {
        self.management.delete(kind, name);
    }

    /// An object, as JSON.
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.management.get(kind, name)
    }

    /// An object, as its Rust type.
    pub fn get_as<T: crate::Resource>(&self, name: &str) -> Option<T> {
        self.management.get_as(name)
    }

    /// Every object of a kind, ordered by namespace and name.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.management.list(kind)
    }

    /// Makes cached reads of an object keep its present state, until [`catch_up`](Self::catch_up).
    pub fn hold_back_cache(&mut self, kind: &str, name: &str) {
        let key = self.management.key(kind, name);
        let store = &mut self.world.borrow_mut().store;
        store.stale.insert(key.clone(), store.objects[&key].clone());
    }

    /// Brings the cache up to date.
    pub fn catch_up(&mut self) {
        self.world.borrow_mut().store.stale.clear();
    }

    /// Fails the next write with this description, as [`Pass::writes`] would show it.
    pub fn fail_write(&mut self, write: &str, error: Error) {
        self.world.borrow_mut().failures.push((write.into(), error));
    }

    /// Lets the next write with this description take effect, and fail as `unavailable` all the same.
    pub fn lose_reply(&mut self, write: &str) {
        self.world.borrow_mut().lost_replies.push(write.into());
    }

    /// Runs one pass over an object, and applies its plan.
    pub fn reconcile(&mut self, kind: &str, name: &str) -> Pass {
        self.run(self.management.key(kind, name), None)
    }

    /// Runs one pass in a host that dies after this many writes and outside calls together, and
    /// remembers nothing.
    pub fn reconcile_and_crash(&mut self, kind: &str, name: &str, after: usize) -> Pass {
        let pass = self.run(self.management.key(kind, name), Some(after));
        self.restart();
        pass
    }

    /// Runs one pass as `capstan diff --ignore-status` does. [`Pass::writes`] lists what would have
    /// taken effect, outside calls fail, and the cluster stays as it was.
    pub fn reconcile_afresh(&mut self, kind: &str, name: &str) -> Pass {
        let key = self.management.key(kind, name);
        let mut request = self.request(&key);
        json_patch::merge(&mut request, &json!({"afresh": true, "object": {"status": null}}));
        let before = self.world.borrow().store.clone();
        let pass = self.answer(&key, &request, None);
        self.world.borrow_mut().store = before;
        pass
    }

    fn controller_of(&self, key: &Key) -> Option<&Controller> {
        let reconciles = |c: &&Controller| c.kind == key.kind && crate::group_of(c.api_version) == key.group;
        self.plugin.controllers.iter().find(reconciles).filter(|_| key.cluster.is_empty())
    }

    fn run(&mut self, key: Key, crash_after: Option<usize>) -> Pass {
        let mut request = self.request(&key);
        if let Some(write) = self.memories.get(&key).and_then(|memory| memory.failed_write.as_ref()) {
            request["failedWrite"] = json!(write);
        }
        let pass = self.answer(&key, &request, crash_after);
        self.remember(key, &pass);
        pass
    }

    fn request(&self, key: &Key) -> Value {
        json!({
            "controller": self.controller_of(key).unwrap_or_else(|| panic!("nothing reconciles {key}")).name,
            "object": self.world.borrow().store.objects[key],
            "settings": self.settings,
            "releasing": self.releasing,
        })
    }

    fn answer(&self, key: &Key, request: &Value, crash_after: Option<usize>) -> Pass {
        self.world.borrow_mut().begin(key, crash_after);
        self.world.borrow_mut().session.is_afresh = request["afresh"] == true;
        let imports = Imports { world: self.world.clone(), handlers: self.handlers.clone(), answers: None };
        let (result, plan) = self.plugin.reconcile(imports, request.to_string().as_bytes());

        let mut world = self.world.borrow_mut();
        let (result, failed_write) = match world.check_plan(&plan) {
            Ok(checked) => (result, world.apply_plan(&plan, checked)),
            Err(refusal) => (Err(refusal.error.clone()), Some(*refusal)),
        };
        world.give_back_unused_locks();
        let Session { reads, writes, calls, events, logs, .. } = std::mem::take(&mut world.session);
        Pass { result, reads, writes, calls, failed_write, events, logs }
    }
}

/// Generating a schema costs more than a short history, and a simulation makes thousands of hosts.
fn built_once(build: fn() -> Crd) -> Rc<Value> {
    thread_local!(static BUILT: RefCell<BTreeMap<usize, Rc<Value>>> = RefCell::default());
    BUILT.with_borrow_mut(|built| {
        built.entry(build as usize).or_insert_with(|| build().to_json().into()).clone()
    })
}

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_else(|error| panic!("{}", crate::json::unreadable("a document", &error)))
}

/// A member that is text, or empty.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
