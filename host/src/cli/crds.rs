//! `capstan crds`.

use std::path::PathBuf;

use super::args::SandboxArgs;
use super::output::print;
use crate::cluster::with_clusterctl_label;

/// Print a plugin's CRDs, to install them yourself
#[derive(clap::Args)]
#[command(after_help = "Example:\n  capstan crds plugins/widgets.wasm | kubectl apply --server-side -f -")]
pub struct Crds {
    /// The plugin's .wasm file
    file: PathBuf,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Crds {
    pub async fn run(self) -> anyhow::Result<()> {
        for crd in &self.sandbox.load(&self.file).await?.version.manifest.crds {
            print(&format!("---\n{}", serde_saphyr::to_string(&with_clusterctl_label(crd))?))?;
        }
        Ok(())
    }
}
