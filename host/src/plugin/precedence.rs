//! Which of two plugins gets the objects that both want.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::model::Kind;

/// The lesser wins. Among files, the one that is running keeps its kinds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    File,
    /// With its time of creation.
    ClusterPlugin(String),
    Plugin(String),
}

/// A namespace, or `None` for all of them.
type Place = Option<Arc<str>>;

/// What stronger plugins want. Supervisors go through it in order of standing, at each tick.
#[derive(Default)]
pub struct Taken {
    kinds: HashMap<(Place, Arc<str>), Arc<str>>,
    /// Where one is still loading, as the host starts.
    undecided: HashSet<Place>,
}

impl Taken {
    pub fn rival(&self, place: &Place, mut kinds: impl Iterator<Item = Kind>) -> Option<String> {
        kinds.find_map(|kind| {
            let owner = |place: &Place| self.kinds.get(&(place.clone(), kind.qualified_name()));
            let rival = owner(&None).or_else(|| owner(place))?;
            Some(format!(
                "the plugin {rival} has {kind}: the operator's plugins come first, and then the older one"
            ))
        })
    }

    /// Takes qualified names, such as `Widget.example.com`.
    pub fn take(&mut self, place: &Place, plugin: &Arc<str>, kinds: impl Iterator<Item = Arc<str>>) {
        for kind in kinds {
            self.kinds.entry((place.clone(), kind)).or_insert_with(|| plugin.clone());
        }
    }

    pub fn is_decided(&self, place: &Place) -> bool {
        !self.undecided.contains(&None) && !self.undecided.contains(place)
    }

    pub fn leave_undecided(&mut self, place: Place) {
        self.undecided.insert(place);
    }
}
