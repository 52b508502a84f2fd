//! `capstan crds`.

use std::path::PathBuf;

use super::args::SandboxArgs;
use super::output::print;
use crate::cluster::with_clusterctl_label;
use crate::plugin::own_crds;

/// Print a plugin's CRDs, or Capstan's own, to install them yourself
#[derive(clap::Args)]
#[command(after_help = "Example:\n  capstan crds plugins/widgets.wasm | kubectl apply --server-side -f -")]
pub struct Crds {
    /// The plugin's .wasm file [default: none, for ClusterPlugin, Plugin and PluginPolicy]
    file: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Crds {
    pub async fn run(self) -> anyhow::Result<()> {
        let crds: Vec<_> = match &self.file {
            Some(file) => self.sandbox.load(file).await?.version.manifest.crds().collect(),
            None => own_crds().into(),
        };
        for crd in crds {
            print(&format!("---\n{}", serde_saphyr::to_string(&with_clusterctl_label(crd))?))?;
        }
        Ok(())
    }
}
