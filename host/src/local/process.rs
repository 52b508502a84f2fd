//! Processes and folders that cannot outlive this process.
//!
//! Destructors do not run after a signal, nor for statics. So each resource has a guard: a shell
//! that reads a pipe from this process, and cleans up when the kernel closes it. Guards have their
//! own process groups, out of reach of the terminal's Ctrl-C.

use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

struct Guard {
    shell: Child,
    lifeline: PipeWriter,
}

impl Guard {
    fn spawn(cleanup: &str, folder: &Path, stdout: Stdio) -> Result<Self> {
        let (reader, lifeline) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {cleanup}"), "capstan-guard"])
            .arg(folder)
            .stdin(reader)
            .stdout(stdout)
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("starting /bin/sh")?;
        Ok(Self { shell, lifeline })
    }

    /// The group's id cannot be reused while its leader, the shell, has not been waited for.
    fn kill_group(&self) {
        let _ = kill_process_group(Pid::from_child(&self.shell), Signal::KILL);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.kill_group();
        let _ = self.shell.wait();
    }
}

/// A private temporary folder. Drop the processes that use it first.
pub struct Scratch {
    folder: TempDir,
    guard: Guard,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("capstan-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .context("making a temporary folder")?;
        // A killed process can still finish one system call, and so defeat the first try.
        let cleanup = r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let guard = Guard::spawn(cleanup, folder.path(), Stdio::null())?;
        Ok(Self { folder, guard })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, content).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// Starts a program, in this folder unless the command names another.
    pub fn spawn(&self, command: &mut Command) -> Result<Process> {
        // While the process's guard holds the folder's lifeline, the folder stays.
        let guard = Guard::spawn("kill -s KILL 0", self.path(), self.guard.lifeline.try_clone()?.into())?;
        let folder = command.get_current_dir().unwrap_or(self.path()).to_owned();
        let child = command
            .current_dir(folder)
            .stdin(Stdio::null())
            .process_group(Pid::from_child(&guard.shell).as_raw_nonzero().get())
            .spawn()
            .with_context(|| format!("starting {}", command.get_program().display()))?;
        Ok(Process { child, guard })
    }

    /// Like [`Self::spawn`], with its output in the file `log`.
    pub fn spawn_logged(&self, command: &mut Command, log: &str) -> Result<Process> {
        let file = File::create(self.path().join(log))?;
        self.spawn(command.stdout(file.try_clone()?).stderr(file))
    }

    pub fn log_tail(&self, log: &str) -> String {
        let bytes = fs::read(self.path().join(log)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

/// A running program. Dropping it kills it and its children.
pub struct Process {
    pub(crate) child: Child,
    guard: Guard,
}

impl Process {
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub fn kill(&mut self) {
        self.guard.kill_group();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A loopback port that is free now. It lies below the kernel's ephemeral range, so that no
/// outgoing connection takes it while its server restarts.
pub fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .take(100)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .context("finding a free port on 127.0.0.1")
}

#[cfg(test)]
mod tests {
    use super::super::pace::Pace;
    use super::*;

    async fn eventually(what: &str, holds: impl Fn() -> bool) {
        let mut pace = Pace::new();
        while !holds() {
            assert!(pace.next().await, "waited in vain for {what}");
        }
    }

    /// What the kernel does when this process dies.
    fn close_lifeline(guard: &mut Guard) {
        guard.lifeline = io::pipe().unwrap().1;
    }

    /// Starts a shell with a child, and gives a pipe that both hold open.
    fn family(scratch: &Scratch) -> (Process, io::PipeReader) {
        let (mut output, pipe) = io::pipe().unwrap();
        let process = scratch.spawn(Command::new("sh").args(["-c", "sleep 600 & echo; wait"]).stdout(pipe));
        io::Read::read_exact(&mut output, &mut [0]).unwrap();
        (process.unwrap(), output)
    }

    async fn wait_for_close(output: io::PipeReader) {
        let reader = std::thread::spawn(|| io::read_to_string(output));
        eventually("the program and its child to end", || reader.is_finished()).await;
    }

    #[tokio::test]
    async fn dropping_kills_a_program_and_its_children_and_removes_the_folder() {
        let scratch = Scratch::new().unwrap();
        let folder = scratch.path().to_owned();
        let (process, output) = family(&scratch);
        drop((process, scratch));
        assert!(!folder.exists());
        wait_for_close(output).await;
    }

    #[tokio::test]
    async fn the_guards_clean_up_when_no_destructor_runs() {
        let mut scratch = Scratch::new().unwrap();
        let (mut process, output) = family(&scratch);
        close_lifeline(&mut scratch.guard);
        close_lifeline(&mut process.guard);
        wait_for_close(output).await;
        eventually("the folder to go", || !scratch.path().exists()).await;
    }
}
