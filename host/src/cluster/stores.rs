//! A kind's objects in all the namespaces that are watched. Each watch has its own position, and so
//! its own store.

use std::sync::Arc;

use super::store::Store;
use crate::model::{Delta, Key, Object};

/// In order of namespace. An empty one stands for all, and is then the only one.
#[derive(Default)]
pub(super) struct Stores(Vec<(Arc<str>, Store)>);

impl Stores {
    pub fn new(namespaces: &[Arc<str>]) -> Self {
        Self(namespaces.iter().map(|namespace| (namespace.clone(), Store::default())).collect())
    }

    pub fn is_synced(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, store)| store.is_synced())
    }

    pub fn at(&mut self, namespace: &str) -> Option<&mut Store> {
        let mut stores = self.0.iter_mut();
        stores.find(|(watched, _)| watched.is_empty() || **watched == *namespace).map(|(_, store)| store)
    }

    /// The object, and the doubt about it.
    pub fn look_up(&mut self, key: &Key) -> (Option<Arc<Object>>, Option<u64>) {
        self.at(&key.namespace).map(|store| (store.get(key), store.doubt_about(key))).unwrap_or_default()
    }

    pub fn learn(&mut self, object: Arc<Object>) -> Option<Delta> {
        self.at(&object.key.namespace)?.learn(object)
    }

    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        self.0.iter().flat_map(|(_, store)| store.list(namespace)).collect()
    }

    pub fn doubted(&self, namespace: Option<&str>) -> Vec<Key> {
        self.0.iter().flat_map(|(_, store)| store.doubted(namespace)).collect()
    }

    pub fn reset(&mut self) -> Vec<Delta> {
        self.0.iter_mut().flat_map(|(_, store)| store.reset()).collect()
    }
}
