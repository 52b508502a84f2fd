//! `capstan diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::args::{SandboxArgs, ScopeArgs};
use super::output::{self, OutputArgs, exit_code};
use crate::cluster::Api;
use crate::reconcile::preview;

/// Show what a plugin would write in the cluster now. This only reads
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 nothing, 1 differences, 2 failed or inconclusive.\n\n\
                        Example:\n  capstan diff new/widgets.wasm --namespace team-a")]
pub struct Diff {
    /// The plugin's .wasm file
    file: PathBuf,
    /// Hide each object's status, so that finished work is done again and compared
    #[arg(long)]
    ignore_status: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Diff {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (api, loaded) = (Api::from_environment().await?, self.sandbox.load(&self.file).await?);
        let report =
            preview(api, self.scope.into(), &loaded.version, &loaded.policy, self.ignore_status).await?;
        if report.equal == 0 && report.findings.is_empty() {
            output::complain(
                "warning: found no object to reconcile; check the cluster, --namespace and --watch-filter",
            );
        }
        self.output.print(&report, output::report)?;
        Ok(exit_code(report.findings.iter().map(|finding| finding.result)))
    }
}
