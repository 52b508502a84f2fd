//! What the host remembers of a plugin's passes: a few notes per object, and some whole recordings.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Work;
use super::note::{Note, Packed, Packer};
use super::recording::Recording;
use crate::model::FailedWrite;

const EVENTFUL_NOTES: usize = 4;
const MOST_RECORDINGS: usize = 64;
const RECORDING_BYTES: usize = 4 << 20;

/// An object, as a person names it on the command line.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Subject {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Subject {
    pub(super) fn means(&self, work: &Work) -> bool {
        let spellings = [self.kind.as_str(), self.kind.strip_suffix('s').unwrap_or(&self.kind)];
        *work.key.name == *self.name
            && self.namespace.as_deref().is_none_or(|namespace| *namespace == *work.key.namespace)
            && spellings.iter().any(|kind| {
                kind.eq_ignore_ascii_case(work.kind_name()) || kind.eq_ignore_ascii_case(&work.kind)
            })
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Explanation {
    pub plugin: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub next: Option<String>,
    pub passes: Vec<Note>,
}

/// About one object. A namesake with another UID starts afresh.
#[derive(Default)]
pub(super) struct Memory {
    uid: Box<str>,
    /// The write that stopped its last plan, and the digest of the version that made the plan.
    pub failed_write: Option<Box<(String, FailedWrite)>>,
    /// A candidate's failures in a row, and that candidate's digest.
    pub strikes: Option<Box<(String, u32)>>,
    notes: Vec<Packed>,
}

/// The latest recordings, bounded in number and size.
#[derive(Default)]
struct Shelf {
    /// Each with its serial number and size.
    recordings: VecDeque<(u64, usize, Arc<Recording>)>,
    bytes: usize,
}

impl Shelf {
    fn add(&mut self, serial: u64, size: usize, recording: Arc<Recording>) {
        if size > RECORDING_BYTES {
            return;
        }
        self.bytes += size;
        self.recordings.push_back((serial, size, recording));
        while self.bytes > RECORDING_BYTES || self.recordings.len() > MOST_RECORDINGS {
            self.bytes -= self.recordings.pop_front().map_or(self.bytes, |(_, size, _)| size);
        }
    }
}

#[derive(Default)]
struct Shelves {
    wrote: Shelf,
    /// Passes that only made outside calls. Polling would soon push out those that wrote.
    called: Shelf,
    failed: Shelf,
    added: u64,
}

#[derive(Default)]
pub(super) struct Journal {
    objects: Mutex<HashMap<Work, Memory>>,
    shelves: Mutex<Shelves>,
    packer: Packer,
}

impl Journal {
    pub fn with<T>(&self, work: &Work, uid: &str, access: impl FnOnce(&mut Memory) -> T) -> T {
        let mut objects = self.objects.lock();
        let memory = objects.entry(work.clone()).or_default();
        if *memory.uid != *uid {
            *memory = Memory { uid: uid.into(), ..Memory::default() };
        }
        access(memory)
    }

    pub fn forget(&self, work: &Work) {
        self.objects.lock().remove(work);
    }

    pub fn add(&self, work: &Work, recording: &Arc<Recording>, note: Note) {
        if note.is_eventful() || !note.called.is_empty() {
            let size = recording.size();
            let Shelves { wrote, called, failed, added } = &mut *self.shelves.lock();
            let shelf = match (note.failed, note.wrote.is_empty()) {
                (true, _) => failed,
                (false, true) => called,
                (false, false) => wrote,
            };
            *added += 1;
            shelf.add(*added, size, recording.clone());
        }
        let note = self.packer.pack(note);
        self.with(work, &recording.object.0.uid, |memory| {
            memory.notes.retain(|note| note.is_eventful);
            memory.notes.drain(..memory.notes.len().saturating_sub(EVENTFUL_NOTES));
            memory.notes.reserve_exact(1);
            memory.notes.push(note);
        });
    }

    pub fn notes_on(&self, work: &Work) -> Vec<Note> {
        let objects = self.objects.lock();
        objects.get(work).into_iter().flat_map(|memory| &memory.notes).filter_map(Packed::unpack).collect()
    }

    /// The passes that wrote or called since this serial number, and the next one to ask with.
    pub fn wrote_since(&self, serial: u64) -> (Vec<Arc<Recording>>, u64) {
        let Shelves { wrote, called, added, .. } = &*self.shelves.lock();
        let newer = wrote.recordings.iter().chain(&called.recordings).filter(|(number, ..)| *number > serial);
        (newer.map(|(.., recording)| recording.clone()).collect(), *added)
    }

    pub fn last_of(&self, work: &Work, failed: bool) -> Option<Arc<Recording>> {
        let shelves = self.shelves.lock();
        let last_on = |shelf: &Shelf| {
            let mut recordings = shelf.recordings.iter().map(|(.., recording)| recording);
            recordings
                .rfind(|it| it.object.0.key == work.key && it.kind().qualified_name() == work.kind)
                .cloned()
        };
        if failed {
            last_on(&shelves.failed)
        } else {
            last_on(&shelves.wrote).or_else(|| last_on(&shelves.called))
        }
    }
}
