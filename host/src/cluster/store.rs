//! The objects of one kind: what the watch has delivered, overlaid with what replies have shown.
//!
//! Replies and watch events race, so each fact is placed by its resourceVersion. A deletion's
//! reply has none; it leaves a tombstone until the watch reports the same deletion.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::model::{Delta, Key, Object};

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Key, Arc<Object>>,
    /// Every change up to this version has been applied. `None` before the first list.
    watched: Option<u64>,
    /// The last known state of each object whose deletion the watch has yet to report.
    tombstones: HashMap<Key, Arc<Object>>,
    /// Keys that need a live read, each with the number of its latest doubt.
    doubts: HashMap<Key, u64>,
    doubts_raised: u64,
}

pub enum WatchEvent {
    Applied(Arc<Object>),
    Deleted(Arc<Object>),
    Bookmark(u64),
}

impl WatchEvent {
    pub fn version(&self) -> u64 {
        match self {
            Self::Applied(object) | Self::Deleted(object) => object.version,
            Self::Bookmark(version) => *version,
        }
    }
}

impl Store {
    pub fn is_synced(&self) -> bool {
        self.watched.is_some()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.objects.get(key).cloned()
    }

    /// In order of namespace and name. `None` is all namespaces.
    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        let from_first = self.objects.range(Key::new(namespace.unwrap_or_default(), "")..);
        from_first.take_while(|(key, _)| is_in(key, namespace)).map(|(_, object)| object.clone()).collect()
    }

    pub fn apply_event(&mut self, event: WatchEvent) -> Option<Delta> {
        self.watched = self.watched.max(Some(event.version()));
        let (object, is_deleted) = match event {
            WatchEvent::Applied(object) => (object, false),
            WatchEvent::Deleted(object) => (object, true),
            WatchEvent::Bookmark(_) => return None,
        };
        if let Some(tombstone) = self.tombstones.get(&object.key) {
            // Events come in order, so all up to the deletion that we know of are old news.
            if is_deleted && tombstone.uid == object.uid {
                self.tombstones.remove(&object.key);
            }
            return None;
        }
        if !is_deleted {
            return self.insert_if_newer(object);
        }
        if self.objects.get(&object.key)?.version > object.version {
            return None;
        }
        Some(Delta { key: object.key.clone(), old: self.objects.remove(&object.key), new: None })
    }

    /// Takes in the reply to a write or a live read.
    pub fn learn(&mut self, object: Arc<Object>) -> Option<Delta> {
        let is_buried =
            |tombstone: &Arc<Object>| tombstone.uid == object.uid || tombstone.version >= object.version;
        if Some(object.version) <= self.watched || self.tombstones.get(&object.key).is_some_and(is_buried) {
            return None;
        }
        self.insert_if_newer(object)
    }

    /// Takes in a reply which showed that the object with this UID is gone.
    pub fn learn_gone(&mut self, key: &Key, uid: &str) -> Option<Delta> {
        // If it is not here, its deletion has been seen, and a tombstone would never be lifted.
        let old = self.get(key).filter(|old| &*old.uid == uid)?;
        self.objects.remove(key);
        self.tombstones.insert(key.clone(), old.clone());
        Some(Delta { key: key.clone(), old: Some(old), new: None })
    }

    fn insert_if_newer(&mut self, object: Arc<Object>) -> Option<Delta> {
        if self.objects.get(&object.key).is_some_and(|known| known.version >= object.version) {
            return None;
        }
        let old = self.objects.insert(object.key.clone(), object.clone());
        Some(Delta { key: object.key.clone(), old, new: Some(object) })
    }

    /// Replaces the contents with a list, but keeps what is known to be newer than the list.
    pub fn replace(&mut self, version: u64, listed: Vec<Arc<Object>>) -> Vec<Delta> {
        let mut objects: BTreeMap<_, _> =
            listed.into_iter().map(|object| (object.key.clone(), object)).collect();
        let was_restored_from_backup = Some(version) < self.watched;
        if was_restored_from_backup {
            self.tombstones.clear();
        } else {
            self.tombstones.retain(|key, tombstone| {
                tombstone.version > version
                    || objects.get(key).is_some_and(|listed| listed.uid == tombstone.uid)
            });
            objects.retain(|key, _| !self.tombstones.contains_key(key));
            let newer = self.objects.values().filter(|known| known.version > version);
            objects.extend(newer.map(|known| (known.key.clone(), known.clone())));
        }
        self.watched = Some(version);
        self.swap(objects)
    }

    /// Forgets everything, and is no longer synced.
    pub fn reset(&mut self) -> Vec<Delta> {
        self.watched = None;
        self.tombstones.clear();
        self.swap(BTreeMap::new())
    }

    fn swap(&mut self, objects: BTreeMap<Key, Arc<Object>>) -> Vec<Delta> {
        let mut before = std::mem::replace(&mut self.objects, objects);
        let mut deltas = Vec::new();
        for (key, new) in &self.objects {
            let old = before.remove(key);
            if old.as_ref().is_none_or(|old| (&old.uid, old.version) != (&new.uid, new.version)) {
                deltas.push(Delta { key: key.clone(), old, new: Some(new.clone()) });
            }
        }
        deltas.extend(before.into_iter().map(|(key, old)| Delta { key, old: Some(old), new: None }));
        deltas
    }

    /// Marks a key whose true state is unknown.
    pub fn doubt(&mut self, key: &Key) {
        self.doubts_raised += 1;
        self.doubts.insert(key.clone(), self.doubts_raised);
    }

    pub fn doubt_about(&self, key: &Key) -> Option<u64> {
        self.doubts.get(key).copied()
    }

    pub fn doubted(&self, namespace: Option<&str>) -> Vec<Key> {
        self.doubts.keys().filter(|key| is_in(key, namespace)).cloned().collect()
    }

    /// A live read settles only the doubt that stood when it began.
    pub fn settle(&mut self, key: &Key, doubt: Option<u64>) {
        if self.doubt_about(key) == doubt {
            self.doubts.remove(key);
        }
    }
}

fn is_in(key: &Key, namespace: Option<&str>) -> bool {
    namespace.is_none_or(|namespace| &*key.namespace == namespace)
}

#[cfg(test)]
mod tests;
