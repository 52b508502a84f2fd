//! Finds the objects whose last pass read something that has changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Work;
use crate::model::{Change, Dependency, Key, Kind, Probe, Subject};

// A read set outlives its pass, and is searched at every change. Past these it loses detail, which
// can only add wake-ups.
const MOST_ON_A_SHELF: usize = 16;
const HEAVIEST_READ_SET: usize = 256 << 10;

/// Where in a kind a dependency is filed, so that a change looks at few of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Slot {
    Object(Key),
    /// `None` is all namespaces.
    Lists(Option<Arc<str>>),
    Availability,
}

type Shelf = (Kind, Slot);

fn shelf_of(dependency: &Dependency) -> Shelf {
    let slot = match &dependency.subject {
        Subject::Object(key) | Subject::Only(key) => Slot::Object(key.clone()),
        Subject::Selection { namespace, .. } => Slot::Lists(namespace.clone()),
        Subject::Availability => Slot::Availability,
    };
    (dependency.kind.clone(), slot)
}

#[derive(Default)]
pub struct WakeIndex {
    readers: HashMap<Shelf, HashSet<Work>>,
    read_sets: HashMap<Work, ReadSet>,
}

#[derive(Default)]
struct ReadSet {
    shelves: HashMap<Shelf, Vec<Dependency>>,
    weight: usize,
}

impl WakeIndex {
    pub fn add(&mut self, work: &Work, dependency: Dependency) {
        let read_set = self.read_sets.entry(work.clone()).or_default();
        let weight = dependency.weight();
        let dependency =
            if read_set.weight + weight > HEAVIEST_READ_SET { dependency.widened() } else { dependency };
        let shelf = shelf_of(&dependency);
        self.readers.entry(shelf.clone()).or_default().insert(work.clone());
        let filed = read_set.shelves.entry(shelf).or_insert_with(|| Vec::with_capacity(1));
        if filed.len() >= MOST_ON_A_SHELF {
            *filed = vec![dependency.without_detail()];
        } else if !filed.contains(&dependency) {
            read_set.weight += weight;
            filed.push(dependency);
        }
    }

    pub fn forget(&mut self, work: &Work) {
        for shelf in self.read_sets.remove(work).unwrap_or_default().shelves.into_keys() {
            self.unshelve(work, &shelf);
        }
    }

    pub fn forget_object(&mut self, work: &Work, kind: &Kind, key: &Key) {
        let shelf = (kind.clone(), Slot::Object(key.clone()));
        self.read_sets.get_mut(work).map(|read_set| read_set.shelves.remove(&shelf));
        self.unshelve(work, &shelf);
    }

    fn unshelve(&mut self, work: &Work, shelf: &Shelf) {
        if self.readers.get_mut(shelf).is_some_and(|readers| readers.remove(work) && readers.is_empty()) {
            self.readers.remove(shelf);
        }
    }

    /// It may name one object twice.
    pub fn woken_by(&self, change: &Change) -> Vec<Work> {
        let readers = |shelf| self.readers.get(shelf).into_iter().flatten();
        let (kind, delta) = match *change {
            Change::Available(kind) => {
                return readers(&(kind.clone(), Slot::Availability)).cloned().collect();
            }
            Change::Reset(kind) => {
                let shelves = self.readers.iter().filter(|((shelved, _), _)| shelved == kind);
                return shelves.flat_map(|(_, readers)| readers).cloned().collect();
            }
            Change::Object(kind, delta) => (kind, delta),
        };
        let slots = [
            Slot::Object(delta.key.clone()),
            Slot::Lists(Some(delta.key.namespace.clone())),
            Slot::Lists(None),
        ];
        let [old, new] = [&delta.old, &delta.new].map(|object| object.as_deref().map(Probe::new));
        let mut woken = Vec::new();
        for shelf in slots.map(|slot| (kind.clone(), slot)) {
            let is_concerned = |work: &&Work| {
                let mut filed = self
                    .read_sets
                    .get(*work)
                    .and_then(|read_set| read_set.shelves.get(&shelf))
                    .into_iter()
                    .flatten();
                filed.any(|dependency| dependency.is_changed_by(old.as_ref(), new.as_ref()))
            };
            woken.extend(self.readers.get(&shelf).into_iter().flatten().filter(is_concerned).cloned());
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
            assert!(index.read_sets[&work].shelves.values().map(Vec::len).sum::<usize>() < 500);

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
        index.forget(&work);
        assert!(index.readers.is_empty() && index.read_sets.is_empty());
    }
}
