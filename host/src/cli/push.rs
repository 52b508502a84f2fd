//! `capstan push`.

use std::process::ExitCode;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Push {}

impl Push {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::bail!("this command is not available")
    }
}
