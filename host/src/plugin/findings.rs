//! What follows from setting versions against one spec. Ticks ask often, and it is worked out once.

use std::cell::RefCell;

use crate::access::Grants;
use crate::reconcile::Version;

/// The last answer, and the digests that it is for.
type Last<T> = RefCell<Option<([String; 2], T)>>;

#[derive(Default)]
pub struct Findings {
    withheld: Last<Vec<String>>,
    gain: Last<Option<String>>,
}

fn once<T: Clone>(last: &Last<T>, versions: [&Version; 2], find: impl FnOnce() -> T) -> T {
    let (digests, mut last) = (versions.map(|version| version.identity.digest.clone()), last.borrow_mut());
    last.take_if(|(known, _)| *known != digests);
    last.get_or_insert_with(|| (digests, find())).1.clone()
}

impl Findings {
    pub fn withheld(&self, grants: &Grants, version: &Version) -> Vec<String> {
        once(&self.withheld, [version; 2], || grants.withheld_from(version.wants()))
    }

    pub fn unnamed_gain(&self, grants: &Grants, old: &Version, new: &Version) -> Option<String> {
        once(&self.gain, [old, new], || grants.unnamed_gain(old.wants(), new.wants()))
    }
}
