//! `capstan rbac`.

use std::process::ExitCode;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Rbac {}

impl Rbac {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::bail!("this command is not available")
    }
}
