//! What a pass depends on, and the changes that concern it.

use std::cell::OnceCell;
use std::sync::Arc;

use serde_json::Value;

use super::{Fields, Key, Kind, Object, Selector};

/// One entry of a pass's read set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dependency {
    pub kind: Kind,
    pub subject: Subject,
    /// `None` is every field.
    pub fields: Option<Fields>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// One object, present or absent.
    Object(Key),
    /// The same, for a reader that may not learn when its neighbours change.
    Only(Key),
    /// A list, in one namespace or in all.
    Selection { namespace: Option<Arc<str>>, selector: Selector },
    /// The kind itself, which could not be read.
    Availability,
}

impl Dependency {
    pub fn on_object(kind: &Kind, key: &Key, fields: Option<Fields>) -> Self {
        Self { kind: kind.clone(), subject: Subject::Object(key.clone()), fields }
    }

    pub fn on_availability(kind: &Kind) -> Self {
        Self { kind: kind.clone(), subject: Subject::Availability, fields: None }
    }

    /// One that takes no room, and wakes for at least as much.
    pub fn without_detail(self) -> Self {
        let subject = match self.subject {
            Subject::Selection { namespace, .. } => {
                Subject::Selection { namespace, selector: Selector::default() }
            }
            other => other,
        };
        Self { kind: self.kind, subject, fields: None }
    }

    /// The same, for the whole namespace.
    pub fn widened(self) -> Self {
        let Subject::Object(key) = self.subject else { return self.without_detail() };
        let subject = Subject::Selection { namespace: Some(key.namespace), selector: Selector::default() };
        Self { kind: self.kind, subject, fields: None }
    }

    /// What is left without the place, which a fleet's many objects then have in common.
    pub fn placeless(self) -> Self {
        let subject = match self.subject {
            Subject::Object(_) | Subject::Only(_) => Subject::Object(Key::new("", "")),
            Subject::Selection { selector, .. } => Subject::Selection { namespace: None, selector },
            Subject::Availability => Subject::Availability,
        };
        Self { subject, ..self }
    }

    /// Roughly its size in the wake index.
    pub fn weight(&self) -> usize {
        let subject = match &self.subject {
            Subject::Object(key) | Subject::Only(key) => key.name.len(),
            Subject::Selection { selector, .. } => selector.weight(),
            Subject::Availability => 0,
        };
        512 + subject + self.fields.as_ref().map_or(0, Fields::weight)
    }

    /// Whether the read would now give another answer. The object must be of this kind and place.
    pub fn is_changed_by(&self, old: Option<&Probe>, new: Option<&Probe>) -> bool {
        let is_seen = |probe: &&Probe| match &self.subject {
            Subject::Object(_) | Subject::Only(_) => true,
            Subject::Selection { selector, .. } => selector.may_match_probe(probe),
            Subject::Availability => false,
        };
        match (old.filter(is_seen), new.filter(is_seen)) {
            (None, None) => false,
            (Some(old), Some(new)) => old.object.uid != new.object.uid || !self.sees_no_difference(old, new),
            _ => true,
        }
    }

    fn sees_no_difference(&self, old: &Probe, new: &Probe) -> bool {
        let hidden_part_may_differ = new.object.partial && self.needs_bodies();
        let Some(fields) = self.fields.as_ref().filter(|_| !hidden_part_may_differ) else { return false };
        old.value().zip(new.value()).is_some_and(|(old, new)| fields.agree(old, new))
    }

    /// Whether metadata alone cannot answer the read.
    pub fn needs_bodies(&self) -> bool {
        let selects_by_body =
            matches!(&self.subject, Subject::Selection { selector, .. } if !selector.fields.only_metadata());
        selects_by_body || !self.fields.as_ref().is_some_and(Fields::only_metadata)
    }
}

/// An object that many dependencies will look into. It is parsed at most once.
pub struct Probe<'a> {
    pub(super) object: &'a Object,
    value: OnceCell<Option<Value>>,
}

impl<'a> Probe<'a> {
    pub fn new(object: &'a Object) -> Self {
        Self { object, value: OnceCell::new() }
    }

    pub(super) fn value(&self) -> Option<&Value> {
        self.value.get_or_init(|| self.object.value()).as_ref()
    }
}

/// What the cache publishes.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Object(&'a Kind, &'a Delta),
    /// The kind can be read now.
    Available(&'a Kind),
    /// The kind was removed, or is back after that. Nothing that was read of it can be relied on.
    Reset(&'a Kind),
}

/// One object before and after a change.
#[derive(Debug)]
pub struct Delta {
    pub key: Key,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

/// Tells one change from all others, whether a reply or the watch reported it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub kind: Kind,
    pub key: Key,
    /// `None` for a deletion.
    pub version: Option<u64>,
}

impl Stamp {
    pub fn of(kind: &Kind, delta: &Delta) -> Self {
        Self {
            kind: kind.clone(),
            key: delta.key.clone(),
            version: delta.new.as_ref().map(|new| new.version),
        }
    }
}

/// The changes that a pass made itself.
#[derive(Debug, Default)]
pub struct Footprint {
    pub writes: Vec<Stamp>,
    /// Locks that it took and let go. They must not wake it, or it would take them again for ever.
    pub dropped_locks: Vec<Key>,
    /// Waiting is no success. If it reset the backoff, passes that fail in turn under one lock would spin.
    pub was_refused_a_lock: bool,
}

impl Footprint {
    pub fn is_dropped_lock(&self, kind: &Kind, key: &Key) -> bool {
        self.dropped_locks.contains(key) && *kind == Kind::config_map()
    }
}
