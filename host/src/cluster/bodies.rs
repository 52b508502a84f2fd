//! The bodies of objects that are watched as metadata only, bounded by size.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::model::Object;

pub struct Bodies {
    kept: Mutex<Kept>,
    fetching: Box<[tokio::sync::Mutex<()>]>,
    hasher: RandomState,
}

struct Kept {
    by_uid: LruCache<Box<str>, Arc<Object>>,
    bytes: usize,
    capacity: usize,
}

impl Kept {
    fn make_room(&mut self) {
        while self.bytes > self.capacity
            && let Some((_, evicted)) = self.by_uid.pop_lru()
        {
            self.bytes -= evicted.weight();
        }
    }
}

impl Bodies {
    /// `lanes` is how many bodies can be fetched at once.
    pub fn new(capacity: usize, lanes: usize) -> Self {
        Self {
            kept: Mutex::new(Kept { by_uid: LruCache::unbounded(), bytes: 0, capacity }),
            fetching: (0..lanes).map(|_| tokio::sync::Mutex::default()).collect(),
            hasher: RandomState::new(),
        }
    }

    pub fn resize(&self, capacity: usize) {
        let mut kept = self.kept.lock();
        kept.capacity = capacity;
        kept.make_room();
    }

    /// The body that goes with this metadata.
    pub fn get(&self, metadata: &Object) -> Option<Arc<Object>> {
        self.kept.lock().by_uid.get(&metadata.uid).filter(|body| body.version == metadata.version).cloned()
    }

    pub fn insert(&self, body: Arc<Object>) {
        let mut kept = self.kept.lock();
        kept.bytes += body.weight();
        kept.bytes -= kept.by_uid.put(body.uid.clone(), body).map_or(0, |replaced| replaced.weight());
        kept.make_room();
    }

    pub fn remove(&self, uid: &str) {
        let mut kept = self.kept.lock();
        kept.bytes -= kept.by_uid.pop(uid).map_or(0, |removed| removed.weight());
    }

    /// Held while fetching, so that passes which want the same body make one request.
    pub async fn turn_to_fetch(&self, metadata: &Object) -> tokio::sync::MutexGuard<'_, ()> {
        self.fetching[self.hasher.hash_one(&metadata.uid) as usize % self.fetching.len()].lock().await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_least_recently_read_body_makes_room() {
        let [a, b, c] = ["a", "b", "c"].map(|name| Object::example(name, name, 1, json!({})));
        let bodies = Bodies::new(a.weight() * 2, 1);
        bodies.insert(a.clone());
        bodies.insert(b.clone());
        bodies.get(&a);
        bodies.insert(c.clone());
        assert_eq!([a, b, c].map(|object| bodies.get(&object).is_some()), [true, false, true]);
    }

    #[test]
    fn a_body_of_another_version_is_not_served() {
        let bodies = Bodies::new(1 << 20, 1);
        bodies.insert(Object::example("a", "a", 1, json!({})));
        assert!(bodies.get(&Object::example("a", "a", 2, json!({}))).is_none());
    }
}
