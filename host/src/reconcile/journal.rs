//! What the host remembers of a plugin's passes: a few notes per object, and some whole recordings.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Work;
use super::playback::describe;
use super::recording::{Exchange, Recording};
use crate::model::{Acquisition, FailedWrite, Redactor, title};
use crate::outbound::call::Call;
use crate::sandbox::{Answer, Ask};
use crate::telemetry::shorten;

const EVENTFUL_NOTES: usize = 4;
const MOST_LINES: usize = 32;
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

/// One pass, in words that hold no Secret value.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub time: jiff::Timestamp,
    pub millis: u64,
    pub version: Box<str>,
    pub digest: Box<str>,
    pub woken_by: Box<str>,
    pub read: Box<[Box<str>]>,
    pub waits_for: Box<[Box<str>]>,
    #[serde(default)]
    pub called: Box<[Box<str>]>,
    pub wrote: Box<[Box<str>]>,
    pub result: Box<str>,
    #[serde(skip)]
    failed: bool,
    /// Whether a call may have changed something outside.
    #[serde(skip)]
    acted: bool,
}

impl Note {
    /// `sent` indexes the plan. `result` is `Err` if the pass failed.
    pub(super) fn of(
        recording: &Recording,
        woken_by: String,
        sent: &[usize],
        result: Result<String, String>,
        redactor: &Redactor,
    ) -> Self {
        let home = recording.home();
        let (mut read, mut waits_for) = (Vec::new(), Vec::new());
        for exchange in &recording.exchanges {
            let subject = describe(&exchange.question.ask, home);
            match (&exchange.question.ask, &exchange.answer) {
                (Ask::GenerateKey(_) | Ask::Sign(_), _) => continue,
                (Ask::Outside(call), _) => {
                    let secrets = call.secrets();
                    read.extend(secrets.map(|it| title("Secret", it.namespace.as_deref(), &it.secret, home)));
                    continue;
                }
                (Ask::Get(_), Answer::Objects(found)) if found.is_empty() => waits_for.push(subject.clone()),
                (_, Answer::Lock(Acquisition { acquired: false, holder })) => {
                    waits_for.push(format!("{subject}, held by {holder}"))
                }
                (_, Answer::Error(failure)) => {
                    waits_for.push(format!("{subject} ({})", failure.code.as_str()))
                }
                _ => {}
            }
            read.push(subject);
        }
        let written = || sent.iter().filter_map(|index| recording.ending.plan().get(*index));
        // What it found absent and then made, it does not wait for.
        waits_for.retain(|subject| written().all(|write| write.target.title(home) != *subject));

        let lines = |lines: Vec<String>| {
            let mut distinct: Vec<Box<str>> = Vec::new();
            for line in lines {
                let line = shorten(&redactor.scrub(&line), 320).into();
                if distinct.len() == MOST_LINES {
                    distinct.push("...".into());
                    break;
                } else if !distinct.contains(&line) {
                    distinct.push(line);
                }
            }
            distinct.into_boxed_slice()
        };
        let time = recording.chance.time;
        Self {
            time,
            millis: jiff::Timestamp::now().duration_since(time).as_millis().try_into().unwrap_or_default(),
            version: recording.version.as_str().into(),
            digest: recording.identity.digest.as_str().into(),
            woken_by: woken_by.into(),
            read: lines(read),
            waits_for: lines(waits_for),
            called: lines(recording.exchanges.iter().filter_map(Exchange::call_line).collect()),
            acted: recording.calls().any(Call::acts),
            wrote: lines(written().map(|write| write.title(home)).collect()),
            failed: result.is_err(),
            result: shorten(&result.unwrap_or_else(|error| error), 512).into(),
        }
    }

    fn is_eventful(&self) -> bool {
        self.failed || self.acted || !self.wrote.is_empty()
    }
}

/// About one object. A namesake with another UID starts afresh.
#[derive(Default)]
pub(super) struct Memory {
    uid: Box<str>,
    /// The write that stopped its last plan, and the digest of the version that made the plan.
    pub failed_write: Option<Box<(String, FailedWrite)>>,
    /// A candidate's failures in a row, and that candidate's digest.
    pub strikes: Option<Box<(String, u32)>>,
    notes: Vec<Note>,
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
        self.with(work, &recording.object.0.uid, |memory| {
            memory.notes.retain(Note::is_eventful);
            memory.notes.drain(..memory.notes.len().saturating_sub(EVENTFUL_NOTES));
            memory.notes.reserve_exact(1);
            memory.notes.push(note);
        });
    }

    pub fn notes_on(&self, work: &Work) -> Vec<Note> {
        self.objects.lock().get(work).map(|memory| memory.notes.clone()).unwrap_or_default()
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
