//! `capstan replay`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::args::SandboxArgs;
use super::output::{OutputArgs, exit_code, finding, sections};
use crate::reconcile::{self, Recording};

/// Run a recorded pass offline against any version, and compare the plans
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 the same plan, 1 another, 2 failed or inconclusive.\n\n\
                        Example:\n  capstan replay pass.json plugins/widgets.wasm")]
pub struct Replay {
    /// A file from `capstan record`
    recording: PathBuf,
    /// The plugin's .wasm file
    file: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Replay {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let read = || anyhow::Ok(Recording::parse(&std::fs::read(&self.recording)?)?);
        let recording = read().with_context(|| format!("cannot read {}", self.recording.display()))?;
        let (title, loaded) = (recording.title(), self.sandbox.load(&self.file).await?);
        let replay = reconcile::replay(recording, &loaded.version, &loaded.policy).await;
        let replay = replay.with_context(|| {
            format!("{} does not reconcile {title} at the recorded API version", self.file.display())
        })?;
        self.output.print(&replay, |replay| {
            let plan =
                if replay.writes.is_empty() { vec!["no writes".to_owned()] } else { replay.writes.clone() };
            let backtrace = replay
                .backtrace
                .iter()
                .flat_map(|text| text.lines().skip(1))
                .map(|line| line.trim().to_owned());
            let digests = [("Digest", &replay.plan_digest), ("Recorded", &replay.recorded_plan_digest)];
            let rows = [("Calls", replay.calls.clone()), ("Plan", plan), ("Backtrace", backtrace.collect())]
                .into_iter();
            finding(&replay.finding)
                + "\n"
                + &sections("", rows.chain(digests.map(|(title, digest)| (title, vec![digest.clone()]))))
        })?;
        Ok(exit_code([replay.finding.result]))
    }
}
