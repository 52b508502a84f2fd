//! `capstan run`.

use std::path::PathBuf;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::SandboxArgs;
use crate::cluster::Api;
use crate::model::{Failure, check_namespace};
use crate::plugin::Folder;
use crate::reconcile::{Reconciler, Scope};
use crate::telemetry::{self, LogFormat};

/// Run the plugins in a folder, against the cluster that kubectl would use
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  KUBECONFIG=management.yaml capstan run --plugins plugins --namespace team-a"
)]
pub struct Run {
    /// The folder of NAME.wasm files, each with an optional NAME.yaml
    #[arg(long, value_name = "DIR")]
    plugins: PathBuf,
    /// Watch, read and write in this namespace only [default: all]
    #[arg(long, value_parser = namespace_or_empty)]
    namespace: Option<String>,
    /// Reconcile only objects labelled cluster.x-k8s.io/watch-filter=VALUE
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,
    /// How log lines are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// What is logged, such as `warn` or `info,capstan=debug`
    #[arg(long, value_name = "FILTER", env = "RUST_LOG", default_value = "info")]
    log_level: String,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

fn namespace_or_empty(text: &str) -> Result<String, Failure> {
    if !text.is_empty() {
        check_namespace(text)?;
    }
    Ok(text.to_owned())
}

impl Run {
    pub async fn run(self) -> anyhow::Result<()> {
        let filter = EnvFilter::try_new(if self.log_level.is_empty() { "info" } else { &self.log_level });
        telemetry::init(self.log_format, filter.context("--log-level is not a filter")?);
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

        let folder =
            Folder::scan(&self.plugins).with_context(|| format!("cannot read {}", self.plugins.display()))?;
        let api = Api::from_environment().await?;
        let sandbox = self.sandbox.start()?;
        // As in Go providers, an empty value is the same as none.
        let stated = |value: Option<String>| value.filter(|value| !value.is_empty());
        let reconciler = Reconciler::new(
            api,
            Scope { namespace: stated(self.namespace), watch_filter: stated(self.watch_filter) },
        );

        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let load_plugins = async {
            folder.serve(&sandbox, &reconciler).await;
            std::future::pending().await
        };
        tokio::select! {
            () = reconciler.run(stop) => Ok(()),
            never = load_plugins => never,
        }
    }
}
