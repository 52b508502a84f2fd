//! The folder of downloads. It never holds more than its limit, counting those under way.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use bytesize::ByteSize;
use parking_lot::Mutex;
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;
use tokio::sync::{OnceCell, OwnedMutexGuard};

use crate::model::{Code, Failure};

const UNFINISHED: &str = ".part";
/// What even an empty file costs.
const BLOCK: u64 = 4096;

pub(super) struct Cache {
    folder: PathBuf,
    most: ByteSize,
    /// The folder is read at its first use, by when it is this host's alone.
    is_read: OnceCell<()>,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    files: HashMap<String, Entry>,
    /// Of the files, and of the downloads under way.
    bytes: u64,
    turns: HashMap<String, Weak<tokio::sync::Mutex<()>>>,
}

struct Entry {
    size: u64,
    used: SystemTime,
    /// Each reader has a clone.
    readers: Arc<()>,
}

/// A file that stays in the cache for as long as this lives.
pub(super) struct Cached {
    pub file: tokio::fs::File,
    pub size: u64,
    _reading: Arc<()>,
}

/// A file being written. If it is dropped, it is removed and its room is free again.
pub(super) struct Draft {
    file: tokio::fs::File,
    path: TempPath,
    size: u64,
    room: Room,
}

struct Room {
    cache: Arc<Cache>,
    bytes: u64,
}

impl Drop for Room {
    fn drop(&mut self) {
        self.cache.index.lock().bytes -= self.bytes;
    }
}

impl Cache {
    pub fn new(folder: PathBuf, most: ByteSize) -> Arc<Self> {
        Arc::new(Self { folder, most, is_read: OnceCell::new(), index: Mutex::default() })
    }

    /// Whoever downloads a file holds this, so that the others find it here.
    pub async fn turn(&self, name: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let turns = &mut self.index.lock().turns;
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(name).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(name.to_owned(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    pub async fn open(&self, name: &str) -> Result<Option<Cached>, Failure> {
        self.is_read.get_or_try_init(|| self.read_folder()).await.map_err(broken)?;
        let now = SystemTime::now();
        let found = self.index.lock().files.get_mut(name).map(|entry| {
            entry.used = now;
            (entry.size, entry.readers.clone())
        });
        let Some((size, _reading)) = found else { return Ok(None) };
        let path = self.folder.join(name);
        // The time outlasts a restart.
        match off_thread(move || File::open(path).inspect(|file| drop(file.set_modified(now)))).await {
            Ok(file) if file.metadata().is_ok_and(|it| it.len() == size) => {
                Ok(Some(Cached { file: file.into(), size, _reading }))
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(broken(error)),
            _ => {
                self.remove(name);
                Ok(None)
            }
        }
    }

    pub fn remove(&self, name: &str) {
        self.index.lock().remove(&self.folder, name);
    }

    pub fn check_size(&self, size: u64) -> Result<(), Failure> {
        if size <= self.most.as_u64() {
            return Ok(());
        }
        let message = format!("the download is larger than the host's --download-cache-size ({})", self.most);
        Err(Failure::new(Code::TooLarge, message))
    }

    pub async fn draft(self: &Arc<Self>) -> Result<Draft, Failure> {
        let folder = self.folder.clone();
        let creating = off_thread(move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            tempfile::Builder::new().suffix(UNFINISHED).tempfile_in(folder)
        });
        let (file, path) = creating.await.map_err(broken)?.into_parts();
        Ok(Draft { file: file.into(), path, size: 0, room: Room { cache: self.clone(), bytes: 0 } })
    }

    async fn read_folder(&self) -> io::Result<()> {
        let folder = self.folder.clone();
        let files = off_thread(move || list(&folder)).await?;
        let mut index = self.index.lock();
        (index.bytes, index.files) = (files.values().map(|entry| entry.size.max(BLOCK)).sum(), files);
        self.make_room(&mut index, 0);
        Ok(())
    }

    /// Removes the files that were used longest ago, and says whether that was enough.
    fn make_room(&self, index: &mut Index, bytes: u64) -> bool {
        while index.bytes + bytes > self.most.as_u64() {
            let unread = index.files.iter().filter(|(_, entry)| Arc::strong_count(&entry.readers) == 1);
            let Some(oldest) = unread.min_by_key(|(_, entry)| entry.used).map(|(name, _)| name.clone())
            else {
                return false;
            };
            index.remove(&self.folder, &oldest);
        }
        true
    }
}

impl Index {
    fn remove(&mut self, folder: &Path, name: &str) {
        if let Some(entry) = self.files.remove(name) {
            self.bytes -= entry.size.max(BLOCK);
            let _ = fs::remove_file(folder.join(name));
        }
    }
}

impl Draft {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.grow(bytes.len() as u64)?;
        self.file.write_all(bytes).await.map_err(broken)
    }

    pub async fn keep(mut self, name: &str) -> Result<(), Failure> {
        self.grow(0)?;
        self.file.flush().await.and(self.file.sync_all().await).map_err(broken)?;
        let cache = &self.room.cache;
        cache.remove(name);
        self.path.persist(cache.folder.join(name)).map_err(|error| broken(error.error))?;
        let entry = Entry { size: self.size, used: SystemTime::now(), readers: Arc::default() };
        cache.index.lock().files.insert(name.to_owned(), entry);
        self.room.bytes = 0;
        Ok(())
    }

    fn grow(&mut self, bytes: u64) -> Result<(), Failure> {
        self.size += bytes;
        let Room { cache, bytes: taken } = &mut self.room;
        cache.check_size(self.size)?;
        let (mut index, more) = (cache.index.lock(), self.size.max(BLOCK) - *taken);
        if !cache.make_room(&mut index, more) {
            let message =
                format!("the host's --download-cache-size ({}) is taken by files in use", cache.most);
            return Err(Failure::new(Code::TooLarge, message));
        }
        (index.bytes, *taken) = (index.bytes + more, *taken + more);
        Ok(())
    }
}

/// Also removes what a crash left unfinished.
fn list(folder: &Path) -> io::Result<HashMap<String, Entry>> {
    let mut files = HashMap::new();
    if !folder.try_exists()? {
        return Ok(files);
    }
    for file in fs::read_dir(folder)? {
        let file = file?;
        match (file.file_name().into_string(), file.metadata()?) {
            (Ok(name), _) if name.ends_with(UNFINISHED) => fs::remove_file(file.path())?,
            (Ok(name), facts) if facts.is_file() => {
                files.insert(
                    name,
                    Entry { size: facts.len(), used: facts.modified()?, readers: Arc::default() },
                );
            }
            _ => {}
        }
    }
    Ok(files)
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn broken(error: io::Error) -> Failure {
    Failure::unavailable(format!("the host's download cache failed: {}", error.kind()))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn add(cache: &Arc<Cache>, name: &str, blocks: usize) -> Result<(), Failure> {
        assert!(cache.open(name).await?.is_none());
        let mut draft = cache.draft().await?;
        for _ in 0..blocks {
            draft.write(&[0; BLOCK as usize]).await?;
        }
        draft.keep(name).await
    }

    fn names(folder: &Path) -> Vec<String> {
        let files = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[tokio::test]
    async fn a_file_that_is_being_read_stays_and_a_failed_download_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), ByteSize(3 * BLOCK));
        add(&cache, "a", 2).await.unwrap();
        let reading = cache.open("a").await.unwrap();
        assert!(add(&cache, "b", 2).await.unwrap_err().message.contains("files in use"));
        assert_eq!(names(folder.path()), ["a"]);
        drop(reading);
        add(&cache, "b", 3).await.unwrap();
        assert_eq!(names(folder.path()), ["b"]);
    }

    #[tokio::test]
    async fn a_restart_drops_unfinished_files_and_meets_a_lower_limit() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("new", 1), ("old", 2), ("x.part", 0)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::now() - std::time::Duration::from_secs(age * 60)).unwrap();
        }
        let cache = Cache::new(folder.path().to_owned(), ByteSize(BLOCK));
        assert!(cache.open("new").await.unwrap().is_some());
        assert_eq!(names(folder.path()), ["new"]);
        fs::remove_file(folder.path().join("new")).unwrap();
        add(&cache, "new", 1).await.unwrap();
    }
}
