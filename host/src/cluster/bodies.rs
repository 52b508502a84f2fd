//! The bodies of objects that are watched as metadata only, bounded by size.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::model::Object;

const FETCH_LANES: usize = 64;

pub struct Bodies {
    capacity: usize,
    kept: Mutex<Kept>,
    fetching: [tokio::sync::Mutex<()>; FETCH_LANES],
    hasher: RandomState,
}

struct Kept {
    by_uid: LruCache<Box<str>, Arc<Object>>,
    bytes: usize,
}

impl Bodies {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            kept: Mutex::new(Kept { by_uid: LruCache::unbounded(), bytes: 0 }),
            fetching: std::array::from_fn(|_| tokio::sync::Mutex::default()),
            hasher: RandomState::new(),
        }
    }

    /// The body that goes with this metadata.
    pub fn get(&self, metadata: &Object) -> Option<Arc<Object>> {
        self.kept.lock().by_uid.get(&metadata.uid).filter(|body| body.version == metadata.version).cloned()
    }

    pub fn insert(&self, body: Arc<Object>) {
        let mut kept = self.kept.lock();
        kept.bytes += body.size();
        kept.bytes -= kept.by_uid.put(body.uid.clone(), body).map_or(0, |replaced| replaced.size());
        while kept.bytes > self.capacity
            && let Some((_, evicted)) = kept.by_uid.pop_lru()
        {
            kept.bytes -= evicted.size();
        }
    }

    pub fn remove(&self, uid: &str) {
        let mut kept = self.kept.lock();
        kept.bytes -= kept.by_uid.pop(uid).map_or(0, |removed| removed.size());
    }

    /// Held while fetching, so that passes which want the same body make one request.
    pub async fn turn_to_fetch(&self, metadata: &Object) -> tokio::sync::MutexGuard<'_, ()> {
        self.fetching[self.hasher.hash_one(&metadata.uid) as usize % FETCH_LANES].lock().await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_least_recently_read_body_makes_room() {
        let [a, b, c] = ["a", "b", "c"].map(|name| Object::example(name, name, 1, json!({})));
        let bodies = Bodies::new(a.size() * 2);
        bodies.insert(a.clone());
        bodies.insert(b.clone());
        bodies.get(&a);
        bodies.insert(c.clone());
        assert_eq!([a, b, c].map(|object| bodies.get(&object).is_some()), [true, false, true]);
    }

    #[test]
    fn a_body_of_another_version_is_not_served() {
        let bodies = Bodies::new(1 << 20);
        bodies.insert(Object::example("a", "a", 1, json!({})));
        assert!(bodies.get(&Object::example("a", "a", 2, json!({}))).is_none());
    }
}
