//! What is kept of one plugin across restarts: `state.json`, and the code of the versions that it names.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracing::warn;

use super::load::{Source, digest_of};
use crate::reconcile::{Identity, write_private};

const FORMAT: u32 = 1;
const STATE: &str = "state.json";

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Saved {
    /// The last valid `NAME.yaml`.
    pub document: Option<String>,
    pub stable: Option<Identity>,
    pub candidate: Option<Candidate>,
    pub rejected: Vec<Rejection>,
    /// The `rollout.attempt` under which those were rejected.
    pub attempt: u64,
    /// Why it suspended itself.
    pub tripped: Option<String>,
}

/// A candidate that has real objects, or is held. One that is still in shadow starts again.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Candidate {
    #[serde(flatten)]
    pub identity: Identity,
    /// The `NAME.yaml` that was last beside it.
    pub document: Option<String>,
    pub held: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Rejection {
    #[serde(flatten)]
    pub identity: Identity,
    pub reason: String,
}

#[derive(Deserialize, Serialize)]
struct File {
    format: u32,
    #[serde(flatten)]
    saved: Saved,
}

#[derive(Clone)]
pub struct Shelf(PathBuf);

impl Shelf {
    pub fn new(plugins: &Path, name: &str) -> Self {
        Self(plugins.join(name))
    }

    /// A file that cannot be understood is set aside, never overwritten.
    pub fn read(&self) -> Saved {
        let path = self.0.join(STATE);
        let error = match fs::read(&path).map(|json| serde_json::from_slice::<File>(&json)) {
            Ok(Ok(File { format: ..=FORMAT, saved })) => return saved,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Saved::default(),
            Ok(Ok(File { format, .. })) => format!("it has format {format}, from a later release"),
            Ok(Err(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        warn!(file = path.display().to_string(), error, "setting aside saved state that cannot be read");
        let _ = fs::rename(&path, path.with_extension("unreadable"));
        Saved::default()
    }

    pub fn write(&self, saved: &Saved) -> io::Result<()> {
        self.put(&self.0.join(STATE), &serde_json::to_vec(&File { format: FORMAT, saved: saved.clone() })?)
    }

    pub fn keep_code(&self, source: &Source) -> io::Result<()> {
        self.put(&self.code_path(&source.identity), &source.wasm)
    }

    pub fn code(&self, identity: &Identity) -> Option<Source> {
        let wasm =
            fs::read(self.code_path(identity)).ok().filter(|wasm| digest_of(wasm) == identity.digest)?;
        Some(Source { wasm, identity: identity.clone() })
    }

    pub fn drop_code_except<'a>(&self, wanted: impl Iterator<Item = &'a Identity>) {
        let wanted: Vec<_> = wanted.map(|identity| self.code_path(identity)).collect();
        for path in fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|end| end == "wasm") && !wanted.contains(&path) {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// For a plugin that was removed. Its rejections and suspension stay.
    pub fn forget_versions(&self) {
        let saved = self.read();
        if saved.stable.is_some() {
            let _ = self.write(&Saved { document: None, stable: None, candidate: None, ..saved });
        }
        self.drop_code_except([].into_iter());
    }

    fn code_path(&self, identity: &Identity) -> PathBuf {
        self.0.join(identity.digest.replace(|c: char| !c.is_ascii_alphanumeric(), "-") + ".wasm")
    }

    fn put(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        write_private(path, content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read_whole() {
        let folder = tempfile::tempdir().unwrap();
        let identity = r#""digest":"sha256:ab","settings":{"a":1}"#;
        let text = format!(
            r#"{{"format":1,"document":"kind: x","stable":{{{identity}}},"candidate":{{{identity},"document":null,"held":"h"}},"rejected":[{{{identity},"reason":"r"}}],"attempt":2,"tripped":"t"}}"#
        );
        let shelf = Shelf::new(folder.path(), "p");
        shelf.put(&shelf.0.join(STATE), text.as_bytes()).unwrap();
        shelf.write(&shelf.read()).unwrap();
        assert_eq!(fs::read_to_string(shelf.0.join(STATE)).unwrap(), text);
    }

    #[test]
    fn state_that_cannot_be_read_is_set_aside() {
        let folder = tempfile::tempdir().unwrap();
        let shelf = Shelf::new(folder.path(), "p");
        for text in ["{", r#"{"format":2}"#] {
            shelf.put(&shelf.0.join(STATE), text.as_bytes()).unwrap();
            assert!(shelf.read() == Saved::default());
            assert_eq!(fs::read_to_string(shelf.0.join("state.unreadable")).unwrap(), text);
        }
    }
}
