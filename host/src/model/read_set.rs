//! What a pass depends on, and the changes that concern it.

use std::sync::Arc;

use super::{Fields, Key, Kind, Object, Selector};

/// One entry of a pass's read set.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    pub kind: Kind,
    pub subject: Subject,
    /// `None` is every field.
    pub fields: Option<Fields>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// One object, present or absent.
    Object(Key),
    /// A list, in one namespace or in all.
    Selection { namespace: Option<Arc<str>>, selector: Selector },
    /// The kind itself, which could not be read.
    Availability,
}

impl Dependency {
    pub fn on_object(kind: &Kind, key: &Key, fields: Option<Fields>) -> Self {
        Self { kind: kind.clone(), subject: Subject::Object(key.clone()), fields }
    }

    /// Whether the read would now give another answer. The delta must be of this kind and place.
    pub fn is_changed_by(&self, delta: &Delta) -> bool {
        let is_seen = |object: &&Object| match &self.subject {
            Subject::Object(_) => true,
            Subject::Selection { selector, .. } => selector.may_match(object),
            Subject::Availability => false,
        };
        match (delta.old.as_deref().filter(is_seen), delta.new.as_deref().filter(is_seen)) {
            (None, None) => false,
            (Some(old), Some(new)) => old.uid != new.uid || !self.sees_no_difference(old, new),
            _ => true,
        }
    }

    fn sees_no_difference(&self, old: &Object, new: &Object) -> bool {
        let hidden_part_may_differ = new.partial && self.needs_bodies();
        !hidden_part_may_differ && self.fields.as_ref().is_some_and(|fields| fields.agree(old, new))
    }

    /// Whether metadata alone cannot answer the read.
    pub fn needs_bodies(&self) -> bool {
        let selects_by_body =
            matches!(&self.subject, Subject::Selection { selector, .. } if !selector.fields.only_metadata());
        selects_by_body || !self.fields.as_ref().is_some_and(Fields::only_metadata)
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
}

impl Footprint {
    pub fn is_dropped_lock(&self, kind: &Kind, key: &Key) -> bool {
        self.dropped_locks.contains(key) && *kind == Kind::config_map()
    }
}
