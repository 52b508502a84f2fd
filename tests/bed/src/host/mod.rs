//! The real `capstan` binary, as a child process.

mod builder;
mod log;
mod rollout;

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

pub use self::builder::HostBuilder;
use self::log::Log;
pub use self::log::LogLine;
use crate::ControlPlane;
use crate::api::expect;
use crate::process::{Process, Scratch};
use crate::wait::eventually;

const PLUGINS: &str = "plugins";
/// Short, because it holds a Unix socket, whose path is limited to about 100 bytes.
const DATA: &str = "d";
const LINES_SHOWN_ON_FAILURE: usize = 200;

/// A `capstan run`, killed when dropped. If the test is failing, the end of its log is printed.
pub struct Host {
    run: Run,
    scratch: Scratch,
    settings: HostBuilder,
    log: Log,
}

/// One life of the process.
struct Run {
    process: Mutex<Process>,
    reader: JoinHandle<()>,
    first_line: usize,
}

impl Run {
    fn start(settings: &HostBuilder, scratch: &Scratch, log: &Log) -> Result<Self> {
        let (output, pipe) = io::pipe()?;
        let mut command = settings.command(scratch);
        let process = scratch.spawn(command.stdout(pipe.try_clone()?).stderr(pipe))?;
        Ok(Self { process: Mutex::new(process), first_line: log.len(), reader: log.follow(output) })
    }
}

impl Host {
    pub fn builder(plane: &ControlPlane) -> HostBuilder {
        HostBuilder::new(plane.kubeconfig())
    }

    fn launch(settings: HostBuilder, scratch: Scratch) -> Self {
        let log = Log::default();
        Self { run: expect(Run::start(&settings, &scratch, &log)), scratch, settings, log }
    }

    pub fn plugins_dir(&self) -> PathBuf {
        self.home().join(PLUGINS)
    }

    /// Its `--data-dir`, which outlasts a restart.
    pub fn data_dir(&self) -> PathBuf {
        self.home().join(DATA)
    }

    pub fn pid(&self) -> u32 {
        self.run.process.lock().unwrap().id()
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Sends SIGKILL, and returns when the process is gone.
    pub fn kill(&self) {
        self.run.process.lock().unwrap().kill();
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "the host has ended");
        let pid = Pid::from_raw(self.pid().cast_signed()).expect("a child has an id");
        kill_process(pid, signal).expect("signalling the host");
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn terminate(&self) -> ExitStatus {
        self.run.process.lock().unwrap().send_sigterm();
        self.wait_for_exit().await
    }

    /// Waits until the process has ended and its log is complete.
    pub async fn wait_for_exit(&self) -> ExitStatus {
        let status = eventually("the host to exit", async || self.exit_status()).await;
        self.kill(); // A child of the host may still hold the pipe.
        eventually("the end of the host's log", async || self.run.reader.is_finished()).await;
        status
    }

    /// Kills the host if it is running, starts it again as before, and waits until it has started.
    pub async fn restart(&mut self) {
        self.kill();
        self.wait_for_exit().await;
        self.run = expect(Run::start(&self.settings, &self.scratch, &self.log));
        self.wait_until_started().await;
    }

    /// Every line so far, those from before a restart included.
    pub fn logs(&self) -> Vec<LogLine> {
        self.log.since(0)
    }

    /// Where the next line will go, for [`Self::wait_for_log_from`].
    pub fn log_position(&self) -> usize {
        self.log.len()
    }

    /// How many passes over an object have finished, those from before a restart included.
    pub fn passes(&self, namespace: &str, name: &str) -> usize {
        self.log.count(|line| {
            line.message() == "pass finished"
                && line.field("namespace") == namespace
                && line.field("object") == name
        })
    }

    /// Waits for a matching line since the last start. Fails at once if the host ends without it.
    pub async fn wait_for_log(&self, what: &str, matches: impl Fn(&LogLine) -> bool) -> LogLine {
        self.wait_for_log_from(self.run.first_line, what, matches).await
    }

    /// Like [`Self::wait_for_log`], but skips the lines before a [`Self::log_position`].
    pub async fn wait_for_log_from(
        &self,
        mut next: usize,
        what: &str,
        mut matches: impl FnMut(&LogLine) -> bool,
    ) -> LogLine {
        eventually(format!("the host to log {what}"), async || {
            let ended = self.run.reader.is_finished();
            let lines = self.log.since(next);
            next += lines.len();
            let found = lines.into_iter().find(&mut matches);
            assert!(
                found.is_some() || !ended,
                "the host ended ({:?}) before it logged {what}",
                self.exit_status()
            );
            found
        })
        .await
    }

    /// Waits until a controller of the plugin has synced its kind.
    pub async fn wait_for_controller(&self, plugin: &str) {
        let file = format!("{plugin}.wasm");
        let what = format!("a controller of {plugin}");
        let verdict = self.wait_for_log(&what, |line| match line.message() {
            "controller started" => line.field("plugin") == plugin,
            "plugin refused" => line.field("file").rsplit('/').next() == Some(&file),
            _ => false,
        });
        let line = verdict.await;
        assert!(line.message() != "plugin refused", "the host refused {file}: {}", line.field("error"));
    }

    async fn wait_until_started(&self) {
        self.wait_for_log("its start", |line| line.message() == "host started").await;
    }

    fn home(&self) -> PathBuf {
        self.settings.home(&self.scratch)
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.run.process.lock().unwrap().exit_status()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if thread::panicking() {
            let skipped = self.log.len().saturating_sub(LINES_SHOWN_ON_FAILURE);
            eprintln!("---- the host's log, from line {} ----", skipped + 1);
            for line in self.log.since(skipped) {
                eprintln!("{}", line.text);
            }
        }
    }
}
