//! Notices when a plugin's files have changed, and have stopped changing.
//!
//! It asks for their metadata, through links, and does not subscribe to the file system's events.
//! That treats a copy, a rename, a ConfigMap volume's flip and a network mount alike.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::document::EXTENSIONS;

const QUIET_AFTER_CHANGE: Duration = Duration::from_millis(150);
/// Longer, because some tools remove a file just before they write it again.
const QUIET_AFTER_REMOVAL: Duration = Duration::from_secs(2);

/// `None` if absent, and `Some(None)` if it is there but cannot be followed or examined.
type Signature = Option<Option<[i64; 6]>>;

#[derive(Debug, PartialEq)]
pub enum Look {
    Same,
    Changing,
    Changed,
    Removed,
}

pub struct Files {
    /// The `.wasm` first.
    paths: [PathBuf; 3],
    last: [Signature; 3],
    last_changed: Option<Instant>,
    accepted: Option<[Signature; 3]>,
}

impl Files {
    /// Files that were there `at_start` are not waited for.
    pub fn new(wasm: &Path, at_start: bool) -> Self {
        let paths = [wasm.to_owned(), wasm.with_extension(EXTENSIONS[0]), wasm.with_extension(EXTENSIONS[1])];
        Self {
            last: paths.each_ref().map(|path| signature(path)),
            paths,
            last_changed: (!at_start).then(Instant::now),
            accepted: None,
        }
    }

    pub fn wasm(&self) -> &Path {
        &self.paths[0]
    }

    pub fn is_settled(&self) -> bool {
        self.accepted == Some(self.last)
    }

    pub fn look(&mut self, now: Instant) -> Look {
        let current = self.paths.each_ref().map(|path| signature(path));
        if std::mem::replace(&mut self.last, current) != current {
            self.last_changed = Some(now);
        }
        let lost_one =
            self.accepted.iter().flatten().zip(&current).any(|(old, new)| old.is_some() && new.is_none());
        let quiet = if lost_one { QUIET_AFTER_REMOVAL } else { QUIET_AFTER_CHANGE };
        if self.is_settled() {
            Look::Same
        } else if self.last_changed.is_some_and(|at| now < at + quiet) {
            Look::Changing
        } else if current[0].is_none() {
            Look::Removed
        } else {
            self.accepted = Some(current);
            Look::Changed
        }
    }
}

fn signature(path: &Path) -> Signature {
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return None;
    }
    let file = path.metadata().ok();
    Some(file.map(|f| [f.ino() as i64, f.len() as i64, f.mtime(), f.mtime_nsec(), f.ctime(), f.ctime_nsec()]))
}

pub fn read_file(path: &Path, limit: ByteSize) -> io::Result<Vec<u8>> {
    // Asked before opening, which would block on a pipe.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > limit.as_u64() {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {limit}")));
    }
    let mut content = Vec::with_capacity(metadata.len() as usize);
    File::open(path)?.take(metadata.len()).read_to_end(&mut content)?;
    Ok(content)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_is_taken_once_it_is_quiet_and_a_brief_absence_is_no_removal() {
        let folder = tempfile::tempdir().unwrap();
        let wasm = folder.path().join("a.wasm");
        fs::write(&wasm, "1").unwrap();
        let (mut files, start) = (Files::new(&wasm, true), Instant::now());
        let mut at = |millis| files.look(start + Duration::from_millis(millis));
        assert_eq!([at(0), at(200)], [Look::Changed, Look::Same]);

        fs::remove_file(&wasm).unwrap();
        assert_eq!([at(400), at(1400)], [Look::Changing, Look::Changing]);
        fs::write(&wasm, "12").unwrap();
        assert_eq!(at(1600), Look::Changing);
        fs::write(&wasm, "123").unwrap();
        assert_eq!([at(1800), at(2000)], [Look::Changing, Look::Changed]);

        fs::remove_file(&wasm).unwrap();
        assert_eq!([at(3000), at(5000)], [Look::Changing, Look::Removed]);
    }
}
