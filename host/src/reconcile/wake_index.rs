//! Finds the objects whose last pass read something that has changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::Work;
use crate::model::{Change, Dependency, Key, Kind, Probe, Subject};

// A read set outlives its pass, and is searched at every change. Past these it loses detail, which
// can only add wake-ups.
const MOST_ON_A_SHELF: usize = 16;
const HEAVIEST_READ_SET: usize = 256 << 10;

/// Where in a kind a dependency is filed, so that a change looks at few of them.
#[derive(Hash)]
enum Slot<'a> {
    Object(&'a Key),
    /// `None` is all namespaces.
    Lists(Option<&'a str>),
    Availability,
}

/// A kind and a slot, each as a keyed hash. A collision could only add a wake-up.
type Shelf = (u64, u64);
/// Stands for a read set, in less room than its work.
type Serial = u64;

#[derive(Default)]
pub struct WakeIndex {
    hasher: RandomState,
    readers: BTreeSet<(Shelf, Serial)>,
    serials: HashMap<Arc<Work>, Serial>,
    read_sets: HashMap<Serial, ReadSet>,
    /// Each distinct [`Dependency::placeless`], for as long as a read set has it.
    patterns: HashSet<Arc<Dependency>>,
    last_serial: Serial,
}

struct ReadSet {
    work: Arc<Work>,
    /// In order of shelf.
    filed: Vec<(Shelf, Arc<Dependency>)>,
    weight: usize,
}

impl ReadSet {
    fn on(&self, shelf: Shelf) -> std::ops::Range<usize> {
        self.filed.partition_point(|(it, _)| *it < shelf)..self.filed.partition_point(|(it, _)| *it <= shelf)
    }
}

fn release(patterns: &mut HashSet<Arc<Dependency>>, pattern: Arc<Dependency>) {
    if Arc::strong_count(&pattern) == 2 {
        patterns.remove(&pattern);
    }
}

impl WakeIndex {
    fn shelf(&self, kind: &Kind, slot: Slot) -> Shelf {
        (self.hasher.hash_one(kind), self.hasher.hash_one(slot))
    }

    fn shelf_of(&self, dependency: &Dependency) -> Shelf {
        let slot = match &dependency.subject {
            Subject::Object(key) | Subject::Only(key) => Slot::Object(key),
            Subject::Selection { namespace, .. } => Slot::Lists(namespace.as_deref()),
            Subject::Availability => Slot::Availability,
        };
        self.shelf(&dependency.kind, slot)
    }

    fn serial_of(&mut self, work: &Work) -> Serial {
        self.serials.get(work).copied().unwrap_or_else(|| {
            let work = Arc::new(work.clone());
            self.last_serial += 1;
            self.serials.insert(work.clone(), self.last_serial);
            self.read_sets.insert(self.last_serial, ReadSet { work, filed: Vec::new(), weight: 0 });
            self.last_serial
        })
    }

    pub fn add(&mut self, work: &Work, dependency: Dependency) {
        let (serial, weight) = (self.serial_of(work), dependency.weight());
        let is_heavy = self.read_sets.get(&serial).is_some_and(|it| it.weight + weight > HEAVIEST_READ_SET);
        let dependency = if is_heavy { dependency.widened() } else { dependency };
        let shelf = self.shelf_of(&dependency);
        let Some(read_set) = self.read_sets.get_mut(&serial) else { return };
        let (mut pattern, places) = (dependency.placeless(), read_set.on(shelf));
        if read_set.filed[places.clone()].iter().any(|(_, filed)| **filed == pattern) {
            return;
        }
        if places.len() >= MOST_ON_A_SHELF {
            read_set.filed.drain(places.clone()).for_each(|(_, filed)| release(&mut self.patterns, filed));
            pattern = pattern.without_detail();
        }
        let pattern = self.patterns.get(&pattern).cloned().unwrap_or_else(|| {
            let pattern = Arc::new(pattern);
            self.patterns.insert(pattern.clone());
            pattern
        });
        read_set.weight += weight;
        read_set.filed.insert(places.start, (shelf, pattern));
        self.readers.insert((shelf, serial));
    }

    pub fn forget(&mut self, work: &Work) {
        let Some(serial) = self.serials.remove(work) else { return };
        for (shelf, pattern) in self.read_sets.remove(&serial).into_iter().flat_map(|it| it.filed) {
            self.readers.remove(&(shelf, serial));
            release(&mut self.patterns, pattern);
        }
    }

    pub fn forget_object(&mut self, work: &Work, kind: &Kind, key: &Key) {
        let shelf = self.shelf(kind, Slot::Object(key));
        let Some(serial) = self.serials.get(work) else { return };
        let Some(read_set) = self.read_sets.get_mut(serial) else { return };
        read_set.filed.drain(read_set.on(shelf)).for_each(|(_, filed)| release(&mut self.patterns, filed));
        self.readers.remove(&(shelf, *serial));
    }

    fn readers(&self, first: Shelf, last: Shelf) -> impl Iterator<Item = &ReadSet> {
        let readers = self.readers.range((first, Serial::MIN)..=(last, Serial::MAX));
        readers.filter_map(|(_, serial)| self.read_sets.get(serial))
    }

    /// It may name one object twice.
    pub fn woken_by(&self, change: &Change) -> Vec<Work> {
        let work = |read_set: &ReadSet| Work::clone(&read_set.work);
        let (kind, delta) = match *change {
            Change::Available(kind) => {
                let shelf = self.shelf(kind, Slot::Availability);
                return self.readers(shelf, shelf).map(work).collect();
            }
            Change::Reset(kind) => {
                let kind = self.hasher.hash_one(kind);
                return self.readers((kind, u64::MIN), (kind, u64::MAX)).map(work).collect();
            }
            Change::Object(kind, delta) => (kind, delta),
        };
        let slots = [Slot::Object(&delta.key), Slot::Lists(Some(&delta.key.namespace)), Slot::Lists(None)];
        let [old, new] = [&delta.old, &delta.new].map(|object| object.as_deref().map(Probe::new));
        let mut woken = Vec::new();
        for shelf in slots.map(|slot| self.shelf(kind, slot)) {
            let is_concerned = |read_set: &&ReadSet| {
                let mut filed = read_set.filed[read_set.on(shelf)].iter();
                filed.any(|(_, pattern)| pattern.is_changed_by(old.as_ref(), new.as_ref()))
            };
            woken.extend(self.readers(shelf, shelf).filter(is_concerned).map(work));
        }
        woken
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::model::{Delta, Fields, Object, Selector};

    fn wakes(dependency: Dependency, old: Option<Value>, new: Option<Value>) -> bool {
        let mut index = WakeIndex::default();
        index.add(&Work::example("p", "reader"), dependency);
        let at = |version| move |rest| Object::example("w", "u", version, rest);
        let delta = Delta { key: Key::new("ns", "w"), old: old.map(at(1)), new: new.map(at(2)) };
        !index.woken_by(&Change::Object(&Object::example_kind(), &delta)).is_empty()
    }

    fn on(name: &str, fields: Option<Fields>) -> Dependency {
        Dependency::on_object(&Object::example_kind(), &Key::new("ns", name), fields)
    }

    #[test]
    fn a_reader_wakes_for_its_object_and_no_other() {
        assert!(wakes(on("w", None), None, Some(json!({}))));
        assert!(wakes(on("w", Some(Fields::default())), Some(json!({})), None));
        assert!(!wakes(on("other", None), None, Some(json!({}))));
    }

    #[test]
    fn a_reader_of_some_fields_sleeps_through_changes_to_others() {
        let size = || on("w", Some(Fields::of(&["/spec/size"])));
        assert!(wakes(size(), Some(json!({})), Some(json!({"spec": {"size": 1}}))));
        assert!(!wakes(size(), Some(json!({})), Some(json!({"spec": {"colour": 1}}))));
    }

    #[test]
    fn a_list_wakes_when_an_object_enters_or_leaves_it() {
        let list = |namespace: &str| {
            let selector = Selector {
                labels: from_value(json!({"matchLabels": {"a": "1"}})).unwrap(),
                ..Default::default()
            };
            let subject = Subject::Selection { namespace: Some(namespace.into()), selector };
            Dependency { kind: Object::example_kind(), subject, fields: None }
        };
        let labelled = |value| Some(json!({"metadata": {"labels": {"a": value}}}));
        assert!(wakes(list("ns"), labelled("0"), labelled("1")));
        assert!(wakes(list("ns"), labelled("1"), labelled("0")));
        assert!(!wakes(list("ns"), labelled("0"), labelled("2")));
        assert!(!wakes(list("elsewhere"), labelled("0"), labelled("1")));
    }

    #[test]
    fn an_endless_read_set_stays_small_and_loses_no_wake_up() {
        let on_field = |name: &str, field| on(name, Some(Fields::of(&[&format!("/spec/{field}")])));
        let many_fields = (0..1000).map(|field| on_field("w", field));
        let many_objects = (0..10_000).map(|name| on_field(&name.to_string(), 0)).chain([on_field("w", 0)]);
        for reads in [many_fields.collect::<Vec<_>>(), many_objects.collect()] {
            let (mut index, work) = (WakeIndex::default(), Work::example("p", "reader"));
            reads.into_iter().for_each(|read| index.add(&work, read));
            assert!(index.read_sets[&index.serials[&work]].filed.len() < 500);

            let at = |version| Some(Object::example("w", "u", version, json!({"spec": {"0": version}})));
            let delta = Delta { key: Key::new("ns", "w"), old: at(1), new: at(2) };
            assert!(index.woken_by(&Change::Object(&Object::example_kind(), &delta)).contains(&work));
        }
    }

    #[test]
    fn a_reader_that_may_see_one_object_never_wakes_for_its_neighbours() {
        let only = Dependency { subject: Subject::Only(Key::new("ns", "other")), ..on("other", None) };
        assert!(wakes(on("other", None).widened(), None, Some(json!({}))));
        assert!(!wakes(only.widened(), None, Some(json!({}))));
    }

    #[test]
    fn forgetting_leaves_nothing_behind() {
        let (mut index, work) = (WakeIndex::default(), Work::example("p", "reader"));
        index.add(&work, on("a", None));
        index.add(&work, on("b", None));
        assert_eq!(index.patterns.len(), 1);
        index.forget(&work);
        assert!(index.readers.is_empty() && index.read_sets.is_empty() && index.patterns.is_empty());
    }
}
