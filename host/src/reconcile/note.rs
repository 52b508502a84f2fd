//! A pass as `why` and `try` tell it, and the compact form in which a fleet's passes are kept.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::playback::describe;
use super::recording::{Exchange, Recording};
use crate::model::{Acquisition, Redactor, title};
use crate::outbound::call::Call;
use crate::sandbox::{Answer, Ask};
use crate::telemetry::shorten;

const MOST_LINES: usize = 32;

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
    pub(super) failed: bool,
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

    pub(super) fn is_eventful(&self) -> bool {
        self.failed || self.acted || !self.wrote.is_empty()
    }
}

/// A version's number and its digest.
type Author = (Box<str>, Box<str>);

/// A note in one allocation, where it had one for each line.
pub(super) struct Packed {
    time: jiff::Timestamp,
    author: Arc<Author>,
    /// The rest, as a JSON array.
    json: Box<[u8]>,
    pub is_eventful: bool,
}

impl Packed {
    pub fn unpack(&self) -> Option<Note> {
        let (millis, woken_by, read, waits_for, called, wrote, result, failed, acted) =
            serde_json::from_slice(&self.json).ok()?;
        let (time, (version, digest)) = (self.time, Author::clone(&self.author));
        Some(Note {
            time,
            millis,
            version,
            digest,
            woken_by,
            read,
            waits_for,
            called,
            wrote,
            result,
            failed,
            acted,
        })
    }
}

#[derive(Default)]
pub(super) struct Packer {
    /// Notes share it for as long as the version stays the same.
    last_author: Mutex<Arc<Author>>,
}

impl Packer {
    pub fn pack(&self, note: Note) -> Packed {
        let is_eventful = note.is_eventful();
        let Note {
            time,
            millis,
            version,
            digest,
            woken_by,
            read,
            waits_for,
            called,
            wrote,
            result,
            failed,
            acted,
        } = note;
        let rest = (millis, woken_by, read, waits_for, called, wrote, result, failed, acted);
        // Copied, since a buffer that shrinks in place leaves a hole in the heap.
        let json = serde_json::to_vec(&rest).unwrap_or_default().as_slice().into();
        let (author, mut last_author) = ((version, digest), self.last_author.lock());
        if **last_author != author {
            *last_author = author.into();
        }
        Packed { time, author: last_author.clone(), json, is_eventful }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_packed_note_comes_back_whole_with_its_own_version() {
        let note = |digest| {
            json!({
                "time": "2026-01-01T00:00:00Z", "millis": 3, "version": "1.0.0", "digest": digest,
                "wokenBy": "start", "read": ["a", "\"b\"\n\0"], "waitsFor": ["c"], "called": [""],
                "wrote": ["d"], "result": "done",
            })
        };
        let (packer, notes) = (Packer::default(), ["old", "new", "new", "old"].map(note));
        let packed = notes.clone().map(|note| packer.pack(serde_json::from_value(note).unwrap()));
        assert!(Arc::ptr_eq(&packed[1].author, &packed[2].author));
        assert_eq!(packed.map(|note| json!(note.unpack())), notes);
    }
}
