use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::WatchEvent::{Applied, Deleted};
use super::*;

fn at(uid: &str, version: u64) -> Arc<Object> {
    Object::example("w", uid, version, json!({}))
}

fn key() -> Key {
    Key::new("ns", "w")
}

fn synced() -> Store {
    let mut store = Store::default();
    store.replace(1, Vec::new());
    store
}

fn version(store: &Store) -> Option<u64> {
    store.get(&key()).map(|object| object.version)
}

#[test]
fn a_late_event_does_not_undo_a_write() {
    let mut store = synced();
    store.learn(at("a", 5));
    assert!(store.apply_event(Applied(at("a", 4))).is_none());
    assert!(store.apply_event(Applied(at("a", 5))).is_none());
    assert_eq!(version(&store), Some(5));
}

#[test]
fn a_late_event_does_not_bring_back_a_deleted_object() {
    let mut store = synced();
    store.learn(at("a", 2));
    store.learn_gone(&key(), "a");
    store.apply_event(Applied(at("a", 2)));
    store.apply_event(Applied(at("a", 3)));
    assert_eq!(version(&store), None);
    store.apply_event(Deleted(at("a", 4)));
    store.apply_event(Applied(at("b", 5)));
    assert_eq!(version(&store), Some(5));
}

#[test]
fn a_late_reply_does_not_bring_back_an_object_that_a_list_showed_gone() {
    let mut store = synced();
    store.replace(9, Vec::new());
    store.learn(at("a", 7));
    assert_eq!(version(&store), None);
}

#[test]
fn a_server_restored_from_backup_is_believed() {
    let mut store = synced();
    store.apply_event(Applied(at("a", 90)));
    assert_eq!(store.replace(20, vec![at("a", 10)]).len(), 1);
    assert_eq!(version(&store), Some(10));
}

#[test]
fn a_doubt_raised_during_a_live_read_outlasts_it() {
    let mut store = synced();
    store.doubt(&key());
    let first = store.doubt_about(&key());
    store.doubt(&key());
    store.settle(&key(), first);
    assert_eq!(store.doubted(Some("ns")), [key()]);
    store.settle(&key(), store.doubt_about(&key()));
    assert_eq!(store.doubted(None), []);
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Write { ours: bool },
    Delete { ours: bool },
    DeliverEvent,
    DeliverReply(usize),
    StartList,
    FinishList,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => any::<bool>().prop_map(|ours| Step::Write { ours }),
        2 => any::<bool>().prop_map(|ours| Step::Delete { ours }),
        2 => Just(Step::DeliverEvent),
        3 => (0..4usize).prop_map(Step::DeliverReply),
        1 => Just(Step::StartList),
        1 => Just(Step::FinishList),
    ]
}

/// One name on a server, and the messages on their way to the store.
#[derive(Default)]
struct Network {
    /// The state after each change; the first has version 2.
    history: Vec<(Arc<Object>, bool)>,
    next_event: usize,
    replies: Vec<usize>,
    list: Option<usize>,
    /// How much of the history our own finished writes have shown.
    acknowledged: usize,
}

impl Network {
    fn state_after(&self, changes: usize) -> Option<Arc<Object>> {
        self.history[..changes].last().filter(|(_, is_deleted)| !is_deleted).map(|(object, _)| object.clone())
    }

    fn change(&mut self, uid: &str, is_deleted: bool, ours: bool) {
        self.history.push((at(uid, self.history.len() as u64 + 2), is_deleted));
        self.replies.extend(ours.then_some(self.history.len() - 1));
    }

    fn play(&mut self, step: Step, store: &mut Store) {
        let uid = self.state_after(self.history.len()).map(|object| object.uid.to_string());
        match (step, uid) {
            (Step::Write { ours }, uid) => {
                self.change(&uid.unwrap_or(self.history.len().to_string()), false, ours)
            }
            (Step::Delete { ours }, Some(uid)) => {
                // The writer deletes only what the store holds.
                let is_held = store.get(&key()).is_some_and(|held| *held.uid == uid);
                self.change(&uid, true, ours && is_held);
            }
            (Step::DeliverEvent, _) if self.list.is_none() && self.next_event < self.history.len() => {
                let (object, is_deleted) = self.history[self.next_event].clone();
                store.apply_event(if is_deleted { Deleted(object) } else { Applied(object) });
                self.next_event += 1;
            }
            (Step::DeliverReply(which), _) if which < self.replies.len() => {
                let index = self.replies.remove(which);
                let (object, is_deleted) = self.history[index].clone();
                drop(if is_deleted { store.learn_gone(&key(), &object.uid) } else { store.learn(object) });
                self.acknowledged = self.acknowledged.max(index + 1);
            }
            (Step::StartList, _) => self.list = Some(self.history.len()),
            (Step::FinishList, _) => {
                if let Some(changes) = self.list.take() {
                    store.replace(changes as u64 + 1, self.state_after(changes).into_iter().collect());
                    self.next_event = changes;
                }
            }
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_order_of_replies_events_and_lists_hides_a_finished_write(steps in prop::collection::vec(step(), 0..40)) {
        let (mut network, mut store) = (Network::default(), synced());
        for step in steps {
            network.play(step, &mut store);
            let mut allowed = (network.acknowledged..=network.history.len()).map(|n| network.state_after(n));
            prop_assert!(allowed.any(|state| state.map(|object| object.version) == version(&store)));
        }

        network.play(Step::FinishList, &mut store);
        for _ in 0..network.history.len() {
            network.play(Step::DeliverEvent, &mut store);
            network.play(Step::DeliverReply(0), &mut store);
        }
        let truth = network.state_after(network.history.len());
        prop_assert_eq!(version(&store), truth.map(|object| object.version));
        prop_assert!(store.tombstones.is_empty());
    }
}
