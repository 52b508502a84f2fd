//! The contract's imports, answered from memory.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::Value;

use super::access::Access;
use super::outside::Handlers;
use super::reads::Read;
use super::store::{Key, Store};
use super::timing::{Answer, Answers};
use super::{pki_stand_in, text};
use crate::{Error, Event, Result, Verb, code};

pub(super) struct World {
    pub(super) store: Store,
    pub(super) access: Access,
    /// Writes that the test wants to fail, each once.
    pub(super) failures: Vec<(String, Error)>,
    /// Writes that take effect but seem to fail, each once.
    pub(super) lost_replies: Vec<String>,
    pub(super) session: Session,
    draws: u64,
}

/// The pass that is running.
#[derive(Default)]
pub(super) struct Session {
    pub(super) namespace: String,
    pub(super) reads: Vec<Read>,
    pub(super) writes: Vec<String>,
    pub(super) calls: Vec<String>,
    pub(super) events: Vec<Event>,
    pub(super) logs: Vec<String>,
    pub(super) new_locks: Vec<Key>,
    pub(super) has_sent_plan_write: bool,
    pub(super) is_afresh: bool,
    crash_after: Option<usize>,
}

impl Session {
    pub(super) fn has_crashed(&self) -> bool {
        self.crash_after.is_some_and(|limit| self.writes.len() + self.calls.len() >= limit)
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        if self.has_crashed() { Err(Error::new(code::UNAVAILABLE, "the host crashed")) } else { Ok(()) }
    }

    pub(super) fn begin_outside_call(&mut self, call: String) -> Result<()> {
        self.check_alive()?;
        if self.is_afresh {
            return Err(Error::new(code::DENIED, "a preview makes no outside call"));
        }
        self.calls.push(call);
        Ok(())
    }
}

impl World {
    pub(super) fn new(access: Access) -> Self {
        Self {
            store: Store::new(),
            access,
            failures: Vec::new(),
            lost_replies: Vec::new(),
            session: Session::default(),
            draws: 0,
        }
    }

    pub(super) fn begin(&mut self, key: &Key, crash_after: Option<usize>) {
        self.session = Session { namespace: key.namespace.clone(), crash_after, ..Session::default() };
        self.session.reads.push(Read::object(&self.store, key, &Value::Null));
    }

    /// The key that a query, target or object names, if the pass may do this to it.
    pub(super) fn permitted(&self, subject: &Value, verb: Verb) -> Result<Key> {
        self.permitted_in(None, subject, verb)
    }

    /// The same, in the workload cluster that a `cluster` member names.
    pub(super) fn permitted_in(&self, cluster: Option<&Value>, subject: &Value, verb: Verb) -> Result<Key> {
        let mut key = self.store.key_of(subject, &self.session.namespace);
        if let Some(cluster) = cluster {
            key.cluster = self.kubeconfig_key(cluster)?.path();
            if !key.namespace.is_empty() && subject.get("metadata").unwrap_or(subject)["namespace"].is_null()
            {
                return Err(Error::invalid(format!(
                    "a {} in a workload cluster needs a namespace",
                    key.kind
                )));
            }
        }
        self.access.check(&key, &self.store.plural(&key), verb, &self.session.namespace)?;
        Ok(key)
    }

    fn readable(&mut self, query: &Value, verb: Verb) -> Result<Key> {
        let key = self.permitted_in(query.get("cluster"), query, verb)?;
        query.get("cluster").map(|cluster| self.connect(cluster)).transpose()?;
        Ok(key)
    }

    fn remember(&mut self, read: Read) -> &Value {
        self.session.reads.push_mut(read).answer()
    }
}

pub(crate) struct Imports {
    pub(super) world: Rc<RefCell<World>>,
    pub(super) handlers: Rc<RefCell<Handlers>>,
    pub(super) answers: Option<Answers>,
}

impl Imports {
    pub(crate) fn get(&self, query: &Value) -> Result<Option<Vec<u8>>> {
        self.tabled(query, Self::read)
    }

    /// While a pass is timed, each query is worked out only once.
    fn tabled(&self, query: &Value, answer: fn(&Self, &Value) -> Answer) -> Answer {
        let Some(answers) = &self.answers else { return answer(self, query) };
        let key = serde_json::to_vec(query).unwrap_or_default();
        answers.borrow_mut().entry(key).or_insert_with(|| answer(self, query)).clone()
    }

    fn read(&self, query: &Value) -> Result<Option<Vec<u8>>> {
        let world = &mut *self.world.borrow_mut();
        let key = world.readable(query, Verb::Get)?;
        let read = Read::object(&world.store, &key, query);
        Ok(world.remember(read).get(0).map(bytes))
    }

    pub(crate) fn list(&self, query: &Value) -> Result<Vec<Vec<u8>>> {
        let world = &mut *self.world.borrow_mut();
        let key = world.readable(query, Verb::List)?;
        let read = Read::selection(&world.store, &key, query);
        Ok(world.remember(read).as_array().into_iter().flatten().map(bytes).collect())
    }

    pub(crate) fn kind(&self, query: &Value) -> Answer {
        self.tabled(query, Self::describe_kind)
    }

    fn describe_kind(&self, query: &Value) -> Answer {
        let world = &mut *self.world.borrow_mut();
        world.access.check_group(text(&query["group"]))?;
        let read = Read::crd(&world.store, text(&query["group"]), text(&query["kind"]));
        Ok(world.remember(read).get(0).map(bytes))
    }

    pub(crate) fn acquire(&self, lock: &Value) -> Result<Vec<u8>> {
        self.world.borrow_mut().acquire(lock).map(|answer| bytes(&answer))
    }

    pub(crate) fn generate_key(&self, request: &Value) -> Result<String> {
        pki_stand_in::generate_key(request, &self.random_bytes(16)?)
    }

    pub(crate) fn sign(&self, request: &Value) -> Result<String> {
        pki_stand_in::sign(request, &self.random_bytes(8)?)
    }

    pub(crate) fn inspect(&self, certificate: &str) -> Result<Vec<u8>> {
        pki_stand_in::inspect(certificate).map(|facts| bytes(&facts))
    }

    pub(crate) fn log(&self, level: &str, message: &str, fields: &Value) {
        self.world.borrow_mut().session.logs.push(format!("{level} {message} {fields}"));
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.world.borrow().store.now
    }

    /// Different at each call, and the same in each run of a test.
    pub(crate) fn random_bytes(&self, count: usize) -> Result<Vec<u8>> {
        let draws = &mut self.world.borrow_mut().draws;
        let draw = |_| {
            *draws += 1;
            let mut hasher = DefaultHasher::new();
            draws.hash(&mut hasher);
            hasher.finish().to_le_bytes()[0]
        };
        Ok((0..count).map(draw).collect())
    }
}

fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}
