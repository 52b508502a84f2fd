//! A test's own way into the in-memory clusters.

use std::cell::RefCell;
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::Value;

use super::imports::World;
use super::parse;
use super::store::Key;

/// The management cluster or a workload cluster. Clones share it, so a handler may keep one: a
/// scripted machine can then read the clock, or add its Node.
#[derive(Clone)]
pub struct TestCluster {
    pub(super) world: Rc<RefCell<World>>,
    /// As [`Key::cluster`].
    pub(super) name: String,
}

impl TestCluster {
    /// Creates or replaces an object, as [`TestHost::put`](super::TestHost::put) does.
    pub fn put(&self, object: Value) {
        self.world.borrow_mut().store.put(&self.name, object);
    }

    /// Merge-patches an object, status and all.
    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        let mut object = self.get(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"));
        json_patch::merge(&mut object, &patch);
        self.put(object);
    }

    /// Deletes an object, or marks it as being deleted if it has finalizers.
    pub fn delete(&self, kind: &str, name: &str) {
        let key = self.key(kind, name);
        self.world.borrow_mut().store.delete(&key);
    }

    /// An object, as JSON.
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        let store = &self.world.borrow().store;
        store.find(&self.name, kind, name).map(|key| store.objects[&key].clone())
    }

    /// An object, as its Rust type.
    pub fn get_as<T: crate::Resource>(&self, name: &str) -> Option<T> {
        self.get(T::KIND, name).map(|object| parse(&object))
    }

    /// Every object of a kind, ordered by namespace and name.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.world.borrow().store.of_kind(&self.name, kind).map(|(_, object)| object.clone()).collect()
    }

    /// Makes a workload cluster answer the plugin, or not. The test can always reach it.
    pub fn set_reachable(&self, is_reachable: bool) {
        assert!(!self.name.is_empty(), "the management cluster is always reachable");
        self.world.borrow_mut().store.reachable.insert(self.name.clone(), is_reachable);
    }

    /// The time that passes see.
    pub fn now(&self) -> Timestamp {
        self.world.borrow().store.now
    }

    pub(super) fn key(&self, kind: &str, name: &str) -> Key {
        let found = self.world.borrow().store.find(&self.name, kind, name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }
}
