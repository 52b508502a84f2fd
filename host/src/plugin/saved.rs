//! What is kept of one plugin across restarts: its state, and the code of the versions that it names.
//!
//! A file's state is in `state.json`. A resource's is the same JSON, in its `status.saved`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracing::warn;

use super::load::Wasm;
use super::resource::{Provenance, Trust};
use crate::reconcile::{Identity, write_private};
use std::collections::BTreeMap;

const FORMAT: u32 = 1;
const TRUST: &str = "trust.json";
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
    /// Where each digest of a resource came from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, Provenance>,
    /// The kinds that a resource serves, which stay its own while its code is being fetched again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<String>,
}

impl Saved {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        match serde_json::from_slice(json).map_err(|error| error.to_string())? {
            File { format: ..=FORMAT, saved } => Ok(saved),
            File { format, .. } => Err(format!("it has format {format}, from a later release")),
        }
    }

    pub fn to_json(&self) -> String {
        // Nothing in it can fail to serialize: every map's keys are text.
        serde_json::to_string(&File { format: FORMAT, saved: self.clone() }).unwrap_or_default()
    }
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

    /// Each shelf in a folder, with its name.
    pub fn all_in(folder: &Path) -> Vec<(String, Self)> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Some((entry.file_name().into_string().ok()?, Self(entry.path()))))
            .collect()
    }

    /// A file that cannot be understood is set aside, never overwritten.
    pub fn read(&self) -> Saved {
        let path = self.0.join(STATE);
        let error = match fs::read(&path).map(|json| Saved::parse(&json)) {
            Ok(Ok(saved)) => return saved,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Saved::default(),
            Ok(Err(error)) => error,
            Err(error) => error.to_string(),
        };
        warn!(file = path.display().to_string(), error, "setting aside saved state that cannot be read");
        let _ = fs::rename(&path, path.with_extension("unreadable"));
        Saved::default()
    }

    pub fn write(&self, saved: &Saved) -> io::Result<()> {
        self.put(&self.0.join(STATE), saved.to_json().as_bytes())
    }

    pub fn keep_code(&self, wasm: &Wasm) -> io::Result<()> {
        self.put(&self.code_path(&wasm.digest), &wasm.bytes)
    }

    /// Also notes the policy that the code has passed.
    pub fn keep_trusted(&self, wasm: &Wasm, trust: &Trust) -> io::Result<()> {
        self.put(&self.0.join(TRUST), &serde_json::to_vec(trust)?)?;
        self.keep_code(wasm)
    }

    pub fn drop_code_unless_trusted(&self, trust: &Trust) {
        let passed = fs::read(self.0.join(TRUST)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if !passed.is_some_and(|passed: Trust| passed.is_within(trust)) {
            self.remove();
        }
    }

    pub fn code(&self, digest: &str) -> Option<Wasm> {
        fs::read(self.code_path(digest)).ok().map(Wasm::new).filter(|wasm| wasm.digest == digest)
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }

    pub fn drop_code_except(&self, digests: &[String]) {
        let wanted: Vec<_> = digests.iter().map(|digest| self.code_path(digest)).collect();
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
        self.drop_code_except(&[]);
    }

    fn code_path(&self, digest: &str) -> PathBuf {
        self.0.join(digest.replace(|c: char| !c.is_ascii_alphanumeric(), "-") + ".wasm")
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
