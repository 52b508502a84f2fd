//! Runs passes one small step at a time, between changes, against the real index and queue.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::*;
use crate::model::{Delta, Fields, Selector, Subject};

const NAMES: [&str; 3] = ["0", "1", "2"];

#[derive(Clone, Copy, Debug)]
enum Read {
    Get { name: usize, size_only: bool },
    List { size_only: bool },
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Put {
        name: usize,
        size: u8,
        colour: u8,
        labelled: bool,
    },
    Delete {
        name: usize,
    },
    StartPass,
    /// Takes one of the running passes one step on: to subscribe, to read, or to finish.
    Advance(usize),
}

struct Pass {
    work: Work,
    answers: Vec<Value>,
    subscribed: bool,
}

struct Simulation {
    scheduler: Scheduler,
    /// What each reader reads. The size of the first object that it gets decides where it goes on.
    scripts: Vec<Vec<Read>>,
    objects: BTreeMap<usize, Arc<Object>>,
    version: u64,
    running: Vec<Pass>,
    last_answers: HashMap<Work, Vec<Value>>,
}

fn labelled() -> Selector {
    Selector { labels: from_value(json!({"matchLabels": {"a": "true"}})).unwrap(), ..Selector::default() }
}

impl Simulation {
    fn new(scripts: Vec<Vec<Read>>) -> Self {
        let (scheduler, reader) = (Scheduler::new(8, None), Kind::new("example.com/v1", "Reader"));
        scheduler.set_plugin(&"p".into(), Width { plugin: 8, tenant: None }, std::slice::from_ref(&reader));
        let readers: Vec<_> =
            NAMES[..scripts.len()].iter().map(|name| Object::example(name, name, 1, json!({}))).collect();
        scheduler.wake_all("p", &reader, &readers, &Cause::Start);
        let (objects, running, last_answers) = Default::default();
        Self { scheduler, scripts, objects, version: 1, running, last_answers }
    }

    fn next_read(&self, work: &Work, answers: &[Value]) -> Option<Read> {
        let script = &self.scripts[work.key.name.parse::<usize>().unwrap()];
        let shift = answers.first().and_then(|first| first[0][1].as_u64()).unwrap_or(0) as usize;
        (answers.len() < script.len()).then(|| script[(answers.len() + shift) % script.len()])
    }

    fn dependency(read: Read) -> Dependency {
        let (subject, size_only) = match read {
            Read::Get { name, size_only } => (Subject::Object(Key::new("ns", NAMES[name])), size_only),
            Read::List { size_only } => {
                (Subject::Selection { namespace: Some("ns".into()), selector: labelled() }, size_only)
            }
        };
        Dependency {
            kind: Object::example_kind(),
            subject,
            fields: size_only.then(|| Fields::of(&["/spec/size"])),
        }
    }

    fn answer(&self, read: Read) -> Value {
        let (objects, size_only): (Vec<_>, _) = match read {
            Read::Get { name, size_only } => (self.objects.get(&name).into_iter().collect(), size_only),
            Read::List { size_only } => {
                (self.objects.values().filter(|o| o.label("a") == Some("true")).collect(), size_only)
            }
        };
        let seen = |object: &&Arc<Object>| {
            let value = object.value().unwrap();
            json!([object.uid, value["spec"]["size"], if size_only { Value::Null } else { value }])
        };
        objects.iter().map(seen).collect()
    }

    fn change(&mut self, name: usize, new: Option<Arc<Object>>) {
        let old = self.objects.remove(&name);
        self.objects.extend(new.clone().map(|new| (name, new)));
        let delta = Delta { key: Key::new("ns", NAMES[name]), old, new };
        self.scheduler.changed(Change::Object(&Object::example_kind(), &delta));
    }

    fn play(&mut self, step: Step) {
        self.version += 1;
        match step {
            Step::Put { name, size, colour, labelled } => {
                let uid = self.objects.get(&name).map_or(self.version.to_string(), |old| old.uid.to_string());
                let rest = json!({"metadata": {"labels": {"a": labelled.to_string()}}, "spec": {"size": size, "colour": colour}});
                self.change(name, Some(Object::example(NAMES[name], &uid, self.version, rest)));
            }
            Step::Delete { name } => self.change(name, None),
            Step::StartPass => {
                if let Ok((work, _)) = self.scheduler.try_next(Instant::now()) {
                    assert!(self.running.iter().all(|pass| pass.work != work), "two passes for one object");
                    self.running.push(Pass { work, answers: Vec::new(), subscribed: false });
                }
            }
            Step::Advance(which) if which < self.running.len() => self.advance(which),
            Step::Advance(_) => {}
        }
    }

    fn advance(&mut self, which: usize) {
        let mut pass = self.running.remove(which);
        let Some(read) = self.next_read(&pass.work, &pass.answers) else {
            self.scheduler.finish(
                &pass.work,
                Verdict::Done { resync: Duration::from_secs(86_400) },
                &Footprint::default(),
            );
            self.last_answers.insert(pass.work, pass.answers);
            return;
        };
        if std::mem::replace(&mut pass.subscribed, true) {
            pass.answers.push(self.answer(read));
            pass.subscribed = false;
        } else {
            self.scheduler.subscribe(&pass.work, Self::dependency(read));
        }
        self.running.insert(which, pass);
    }

    /// Lets all due passes run, and says whether each reader's last pass saw what is there now.
    fn ends_current(mut self) -> bool {
        loop {
            self.play(Step::StartPass);
            if self.running.is_empty() {
                break;
            }
            self.advance(0);
        }
        self.last_answers.len() == self.scripts.len()
            && self.last_answers.iter().all(|(work, answers)| {
                (0..answers.len()).all(|n| {
                    self.next_read(work, &answers[..n]).is_some_and(|read| self.answer(read) == answers[n])
                })
            })
    }
}

fn read() -> impl Strategy<Value = Read> {
    prop_oneof![
        (0..3usize, any::<bool>()).prop_map(|(name, size_only)| Read::Get { name, size_only }),
        any::<bool>().prop_map(|size_only| Read::List { size_only }),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => (0..3usize, 0..2u8, 0..2u8, any::<bool>()).prop_map(|(name, size, colour, labelled)| Step::Put { name, size, colour, labelled }),
        1 => (0..3usize).prop_map(|name| Step::Delete { name }),
        2 => Just(Step::StartPass),
        8 => (0..2usize).prop_map(Step::Advance),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_interleaving_of_reads_and_changes_loses_a_wake_up(
        scripts in prop::collection::vec(prop::collection::vec(read(), 1..4), 1..4),
        steps in prop::collection::vec(step(), 0..60),
    ) {
        let mut simulation = Simulation::new(scripts);
        steps.into_iter().for_each(|step| simulation.play(step));
        prop_assert!(simulation.ends_current());
    }
}

#[test]
fn the_simulation_notices_a_lost_wake_up() {
    let mut simulation = Simulation::new(vec![vec![Read::Get { name: 0, size_only: true }]]);
    for step in [Step::StartPass, Step::Advance(0), Step::Advance(0), Step::Advance(0)] {
        simulation.play(step);
    }
    simulation.scheduler.state.lock().index.forget(&Work::example("p", "0"));
    simulation.play(Step::Put { name: 0, size: 0, colour: 0, labelled: false });
    assert!(!simulation.ends_current());
}
