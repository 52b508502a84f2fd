//! The bodies of objects that are watched as metadata only, bounded by size.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::model::Object;

/// The part of the capacity that is for written bodies.
const WRITTEN_PART: usize = 8;
/// Enough until the pass that a write wakes.
const MOST_WRITTEN: usize = 512 << 10;

pub struct Bodies {
    read: Mutex<Kept>,
    /// Those that only a write has shown. Most are never read, and must not push out those that are.
    written: Mutex<Kept>,
    fetching: Box<[tokio::sync::Mutex<()>]>,
    hasher: RandomState,
}

struct Kept {
    by_uid: LruCache<Box<str>, Arc<Object>>,
    bytes: usize,
    capacity: usize,
}

impl Kept {
    fn new() -> Mutex<Self> {
        Mutex::new(Self { by_uid: LruCache::unbounded(), bytes: 0, capacity: 0 })
    }

    fn resize(&mut self, capacity: usize) {
        self.capacity = capacity;
        self.make_room();
    }

    fn insert(&mut self, body: Arc<Object>) {
        self.bytes += body.weight();
        self.bytes -= self.by_uid.put(body.uid.clone(), body).map_or(0, |replaced| replaced.weight());
        self.make_room();
    }

    fn take(&mut self, uid: &str) -> Option<Arc<Object>> {
        self.by_uid.pop(uid).inspect(|taken| self.bytes -= taken.weight())
    }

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
        let fetching = (0..lanes).map(|_| tokio::sync::Mutex::default()).collect();
        let bodies = Self { read: Kept::new(), written: Kept::new(), fetching, hasher: RandomState::new() };
        bodies.resize(capacity);
        bodies
    }

    pub fn resize(&self, capacity: usize) {
        let written = (capacity / WRITTEN_PART).min(MOST_WRITTEN);
        self.written.lock().resize(written);
        self.read.lock().resize(capacity - written);
    }

    /// The body that goes with this metadata.
    pub fn get(&self, metadata: &Object) -> Option<Arc<Object>> {
        let mut read = self.read.lock();
        if let Some(body) = read.by_uid.get(&metadata.uid).filter(|body| body.version == metadata.version) {
            return Some(body.clone());
        }
        let written = self.written.lock().take(&metadata.uid);
        written.filter(|body| body.version == metadata.version).inspect(|body| read.insert(body.clone()))
    }

    pub fn insert(&self, body: Arc<Object>) {
        self.read.lock().insert(body);
    }

    pub fn insert_written(&self, body: Arc<Object>) {
        let mut read = self.read.lock();
        match read.take(&body.uid) {
            Some(_) => read.insert(body),
            None => self.written.lock().insert(body),
        }
    }

    pub fn remove(&self, uid: &str) {
        self.read.lock().take(uid);
        self.written.lock().take(uid);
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
        let bodies = Bodies::new(a.weight() * 3, 1);
        bodies.insert(a.clone());
        bodies.insert(b.clone());
        bodies.get(&a);
        bodies.insert(c.clone());
        assert_eq!([a, b, c].map(|object| bodies.get(&object).is_some()), [true, false, true]);
    }

    #[test]
    fn bodies_that_were_only_written_push_out_none_that_was_read() {
        let body = |number: usize| Object::example("w", &format!("{number:03}"), 1, json!({}));
        let bodies = Bodies::new(body(0).weight() * WRITTEN_PART, 1);
        bodies.insert_written(body(0));
        assert!(bodies.get(&body(0)).is_some());
        (1..100).for_each(|number| bodies.insert_written(body(number)));
        assert_eq!([0, 1, 99].map(|number| bodies.get(&body(number)).is_some()), [true, false, true]);
    }

    #[test]
    fn a_body_of_another_version_is_not_served() {
        let bodies = Bodies::new(1 << 20, 1);
        bodies.insert(Object::example("a", "a", 1, json!({})));
        assert!(bodies.get(&Object::example("a", "a", 2, json!({}))).is_none());
    }
}
