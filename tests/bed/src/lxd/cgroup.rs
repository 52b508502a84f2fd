//! A cgroup that cannot outlive the test process.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::process::Scratch;
use crate::system;

/// Waits for the end of its input. A cgroup can be removed only once its processes have ended, and
/// until then they may also keep the folder from going.
const GUARD: &str = r#"read -r _
echo 1 >"$1/cgroup.kill"
for _ in $(seq 600); do find "$1" -depth -type d -delete && break; sleep 0.1; done
rm -rf "$2""#;

pub struct Cgroup {
    path: PathBuf,
    guard: Child,
}

impl Cgroup {
    /// A cgroup for the processes that work in this folder, named after it.
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let mounts = system::run(Command::new("findmnt").args(["-nt", "cgroup2", "-o", "TARGET"]));
        let root = Path::new(mounts.lines().next().context("no cgroup2 file system is mounted")?);
        let path = root.join(scratch.path().file_name().context("the folder has no name")?);
        fs::create_dir(&path).with_context(|| format!("making {}, which needs root", path.display()))?;
        let guard = Command::new("/bin/sh")
            .args(["-c", GUARD, "capstan-testbed"])
            .args([&path, scratch.path()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("starting /bin/sh")?;
        Ok(Self { path, guard })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Waiting closes the guard's input first.
        let _ = self.guard.wait();
    }
}
