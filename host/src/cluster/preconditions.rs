//! What writes require of the stored objects.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

use super::place::Located;
use crate::model::{Key, Kind, Object};

#[derive(Clone, Copy, Default)]
pub(super) struct Preconditions<'a> {
    pub uid: Option<&'a str>,
    pub version: Option<&'a str>,
}

impl Preconditions<'_> {
    pub fn hold_for(self, object: &Object) -> bool {
        self.uid.is_none_or(|uid| uid == &*object.uid)
            && self.version.is_none_or(|version| version == object.version.to_string())
    }

    pub fn json(self) -> Value {
        let members = [("uid", self.uid), ("resourceVersion", self.version)];
        members.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// The body with these, and no others, in its metadata.
    pub fn added_to(self, body: &Map<String, Value>) -> BTreeMap<&str, Cow<'_, Value>> {
        let mut metadata = body.get("metadata").cloned().unwrap_or_default();
        json_patch::merge(&mut metadata, &json!({"uid": self.uid, "resourceVersion": self.version}));
        let members = body.iter().map(|(name, value)| (name.as_str(), Cow::Borrowed(value)));
        let mut members: BTreeMap<_, _> = members.collect();
        members.insert("metadata", Cow::Owned(metadata));
        members
    }
}

/// The resourceVersion that each object must have at its next write.
///
/// A version stated anywhere in the plan guards all of the plan's writes to that object. Otherwise
/// an unguarded first write could carry someone else's change past a guarded second one.
#[derive(Default)]
pub(super) struct Versions(HashMap<(Kind, Key), String>);

impl Versions {
    /// False if the plan has already stated another.
    pub fn state(&mut self, located: &Located, version: &str) -> bool {
        self.0.entry(located.identity()).or_insert_with(|| version.to_owned()) == version
    }

    pub fn required(&self, located: &Located) -> Option<&str> {
        self.0.get(&located.identity()).map(String::as_str)
    }

    pub fn require(&mut self, located: &Located, version: u64) {
        self.0.insert(located.identity(), version.to_string());
    }

    /// Moves a requirement past one of the plan's own writes.
    pub fn carry(&mut self, located: &Located, version: u64) {
        if self.required(located).is_some() {
            self.require(located, version);
        }
    }

    pub fn forget(&mut self, located: &Located) {
        self.0.remove(&located.identity());
    }
}
