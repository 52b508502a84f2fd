//! `capstan time-pass`, which `cargo xtask bench pass` runs.

use std::path::PathBuf;

use anyhow::Context;

use super::args::SandboxArgs;
use super::output::print;
use crate::reconcile::{Recording, time_pass};

/// Print the mean time of a recorded pass, in µs
#[derive(clap::Args)]
pub struct TimePass {
    recording: PathBuf,
    file: PathBuf,
    repeats: u32,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl TimePass {
    pub async fn run(self) -> anyhow::Result<()> {
        let recording = Recording::parse(&std::fs::read(&self.recording)?)?;
        let loaded = self.sandbox.load(&self.file).await?;
        let time = time_pass(recording, &loaded.version, &loaded.policy, self.repeats).await;
        print(&format!("{}\n", time.context("the pass failed")?.as_secs_f64() * 1e6))
    }
}
