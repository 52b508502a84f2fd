//! An in-memory host, for native unit tests.
//!
//! [`TestHost`] follows the contract: it selects fields, checks the manifest's access, applies
//! plans in order with their preconditions, skips writes that change nothing, keeps locks and
//! remembers what each pass read. It is no API server: it prunes by schema but neither validates
//! nor defaults, collects no garbage, and treats `apply` as a merge. Its keys and certificates are
//! stand-ins that no TLS library accepts.
//!
//! Objects are named by kind and `name`, or `namespace/name`. The default namespace is `default`.
//! A mistake in a test is a panic.

mod access;
mod imports;
mod locks;
mod pki_stand_in;
mod plan_check;
mod reads;
mod store;
mod writer;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::access::Access;
pub(crate) use self::imports::Imports;
use self::imports::{Session, World};
pub use self::reads::Read;
use self::store::Key;
use crate::{Error, Event, FailedWrite, Next, Plugin, Result};

/// More rounds than any controller that converges needs.
const MAX_ROUNDS: usize = 100;

/// One plugin, and a cluster for it to act on.
pub struct TestHost {
    plugin: Plugin,
    world: Rc<RefCell<World>>,
    settings: Value,
    last_passes: BTreeMap<Key, Pass>,
}

/// What one pass did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// What the plugin returned, or why its plan was refused.
    pub result: Result<Next>,
    /// What it read, in order. The first is its own object.
    pub reads: Vec<Read>,
    /// The writes that took effect, such as `create Secret demo`. Taking a lock is one.
    pub writes: Vec<String>,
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
        let manifest = plugin.manifest();
        let world = Rc::new(RefCell::new(World::new(Access::new(&plugin.rules))));
        let mut host = Self { plugin, world, settings: json!({}), last_passes: BTreeMap::new() };
        manifest["crds"].as_array().into_iter().flatten().for_each(|crd| host.install_crd(crd.clone()));
        host
    }

    /// Installs or replaces a CRD. Kinds without one are served too, with no schema.
    pub fn install_crd(&mut self, crd: Value) {
        self.world.borrow_mut().store.install_crd(crd);
    }

    /// Sets the operator's settings.
    pub fn set_settings(&mut self, settings: Value) {
        self.settings = settings;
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

    /// Moves the clock on.
    pub fn advance(&mut self, time: Duration) {
        self.world.borrow_mut().store.now += time;
    }

    /// Creates or replaces an object, status and all. A Secret may use `stringData`, and an owner
    /// reference may leave out the UID of an object that exists.
    pub fn put(&mut self, object: Value) {
        self.world.borrow_mut().store.put(object);
    }

    /// Merge-patches an object, status and all.
    pub fn patch(&mut self, kind: &str, name: &str, patch: Value) {
        let mut object = self.get(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"));
        json_patch::merge(&mut object, &patch);
        self.put(object);
    }

    /// Deletes an object, or marks it as being deleted if it has finalizers.
    pub fn delete(&mut self, kind: &str, name: &str) {
        let key = self.key(kind, name);
        self.world.borrow_mut().store.delete(&key);
    }

    /// An object, as JSON.
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        let store = &self.world.borrow().store;
        store.find(kind, name).map(|key| store.objects[&key].clone())
    }

    /// An object, as its Rust type.
    pub fn get_as<T: crate::Resource>(&self, name: &str) -> Option<T> {
        self.get(T::KIND, name).map(|object| parse(&object))
    }

    /// Every object of a kind, ordered by namespace and name.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        let objects = &self.world.borrow().store.objects;
        objects.iter().filter(|(key, _)| key.kind == kind).map(|(_, object)| object.clone()).collect()
    }

    /// Makes cached reads of an object keep its present state, until [`catch_up`](Self::catch_up).
    pub fn hold_back_cache(&mut self, kind: &str, name: &str) {
        let key = self.key(kind, name);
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
        self.run(self.key(kind, name), None)
    }

    /// Runs one pass in a host that dies after this many writes, and remembers nothing.
    pub fn reconcile_and_crash(&mut self, kind: &str, name: &str, after_writes: usize) -> Pass {
        let pass = self.run(self.key(kind, name), Some(after_writes));
        self.last_passes.clear();
        pass
    }

    /// Runs one pass as `capstan diff --ignore-status` does. [`Pass::writes`] lists what would have
    /// taken effect, and the cluster stays as it was.
    pub fn reconcile_afresh(&mut self, kind: &str, name: &str) -> Pass {
        let key = self.key(kind, name);
        let mut request = self.request(&key);
        json_patch::merge(&mut request, &json!({"afresh": true, "object": {"status": null}}));
        let before = self.world.borrow().store.clone();
        let pass = self.answer(&key, &request, None);
        self.world.borrow_mut().store = before;
        pass
    }

    /// Whether an object has had no pass yet, or something that its last pass read has changed.
    pub fn is_awake(&self, kind: &str, name: &str) -> bool {
        self.needs_pass(&self.key(kind, name))
    }

    /// Runs passes until no object is awake, and returns them. Timers and retries do not fire.
    pub fn settle(&mut self) -> Vec<Pass> {
        let mut passes = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let before = passes.len();
            let keys: Vec<_> = self.world.borrow().store.objects.keys().cloned().collect();
            for key in keys {
                if self.controller_of(&key).is_some() && self.needs_pass(&key) {
                    passes.push(self.run(key, None));
                }
            }
            if passes.len() == before {
                return passes;
            }
        }
        panic!("still awake after {MAX_ROUNDS} rounds; the last pass was {:#?}", passes.last());
    }

    fn key(&self, kind: &str, name: &str) -> Key {
        self.world.borrow().store.find(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    fn controller_of(&self, key: &Key) -> Option<&str> {
        let mut controllers = self.plugin.controllers.iter();
        let found = controllers.find(|c| c.kind == key.kind && crate::group_of(c.api_version) == key.group);
        found.map(|controller| controller.name.as_str())
    }

    fn needs_pass(&self, key: &Key) -> bool {
        let store = &self.world.borrow().store;
        let has_news = |pass: &Pass| pass.reads.iter().any(|read| read.has_changed(store));
        store.objects.contains_key(key) && self.last_passes.get(key).is_none_or(has_news)
    }

    fn run(&mut self, key: Key, crash_after: Option<usize>) -> Pass {
        let mut request = self.request(&key);
        if let Some(write) = self.last_passes.get(&key).and_then(|pass| pass.failed_write.as_ref()) {
            request["failedWrite"] = json!(write);
        }
        let pass = self.answer(&key, &request, crash_after);
        self.last_passes.insert(key, pass.clone());
        pass
    }

    fn request(&self, key: &Key) -> Value {
        json!({
            "controller": self.controller_of(key).unwrap_or_else(|| panic!("nothing reconciles {key}")),
            "object": self.world.borrow().store.objects[key],
            "settings": self.settings,
        })
    }

    fn answer(&self, key: &Key, request: &Value, crash_after: Option<usize>) -> Pass {
        self.world.borrow_mut().begin(key, crash_after);
        let (result, plan) =
            self.plugin.reconcile(Imports(self.world.clone()), request.to_string().as_bytes());

        let mut world = self.world.borrow_mut();
        let (result, failed_write) = match world.check_plan(&plan) {
            Ok(checked) => (result, world.apply_plan(&plan, checked)),
            Err(refusal) => (Err(refusal.error.clone()), Some(*refusal)),
        };
        world.give_back_unused_locks();
        let Session { reads, writes, events, logs, .. } = std::mem::take(&mut world.session);
        Pass { result, reads, writes, failed_write, events, logs }
    }
}

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_else(|error| panic!("{}", crate::json::unreadable("a document", &error)))
}

/// A member that is text, or empty.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
