//! `capstan run`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use super::args::{DataArgs, SandboxArgs, ScopeArgs};
use super::election::{ElectionArgs, lead};
use super::observe::ObserveArgs;
use crate::admin::Server;
use crate::cluster::{Api, Election};
use crate::outbound::Outbound;
use crate::plugin::{DataDir, Host, Plugins};
use crate::reconcile::{Reconciler, Scope};
use crate::sandbox::private_folder;
use crate::telemetry::{self, LogFormat};

/// Run the plugins in a folder, against the cluster that kubectl would use
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  KUBECONFIG=management.yaml capstan run --plugins plugins --namespace team-a"
)]
pub struct Run {
    /// The folder of NAME.wasm files, each with an optional NAME.yaml. Changes need no restart
    #[arg(long, value_name = "DIR", required_unless_present = "tenants")]
    plugins: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Also run the cluster's ClusterPlugins, and tenants' Plugins within a PluginPolicy
    #[arg(long)]
    tenants: bool,
    /// How much of --data-dir plugins' downloads may take
    #[arg(long, value_name = "SIZE", default_value = "2Gi")]
    download_cache_size: ByteSize,
    #[command(flatten)]
    observe: ObserveArgs,
    /// Save each object's latest failed pass here, for `capstan replay`. These can hold Secrets
    #[arg(long, value_name = "DIR")]
    record_failures: Option<PathBuf>,
    /// How log lines are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// What is logged, such as `warn` or `info,capstan=debug`
    #[arg(long, value_name = "FILTER", env = "RUST_LOG", default_value = "info")]
    log_level: String,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    election: ElectionArgs,
}

impl Run {
    pub async fn run(self) -> anyhow::Result<()> {
        let filter = telemetry::parse_filter(&self.log_level).context("invalid --log-level")?;
        let _telemetry = self.observe.init(self.log_format, filter)?;
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

        let readable = |folder: PathBuf| {
            let absolute = folder.read_dir().and_then(|_| std::path::absolute(&folder));
            absolute.with_context(|| format!("cannot read {}", folder.display()))
        };
        let plugins = self.plugins.map(readable).transpose()?;
        let failures = self
            .record_failures
            .as_deref()
            .map(private_folder)
            .transpose()
            .context("cannot use --record-failures")?;
        let terms = self.election.terms()?;
        let (api, scope) = (Api::from_environment().await?, Scope::from(self.scope));
        ensure!(
            !(self.tenants && api.is_impersonating),
            "--tenants needs a kubeconfig without `as`, since the host impersonates each tenant"
        );
        let election = terms.map(|terms| Election::new(&api, terms));
        let stated = |value: &Option<String>| value.clone().unwrap_or_default();
        let served = [
            plugins.iter().flat_map(|folder| folder.components()).collect::<PathBuf>().display().to_string(),
            api.address.to_string(),
            scope.namespaces.join(","),
            stated(&scope.watch_filter),
        ];
        let mut data = DataDir::open(self.data.data_dir, &served.join("\n"))?;

        let mut stop = std::pin::pin!(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
        tokio::select! {
            locked = data.lock(election.is_some()) => locked.context("cannot lock the data folder")?,
            () = &mut stop => return Ok(()),
        }

        let (socket, reconciler) = (data.socket(), Arc::new(Reconciler::new(api, scope, failures)));
        let outbound = Outbound::new(data.downloads(), self.download_cache_size);
        let host = Host::new(self.sandbox.start()?, reconciler.clone(), outbound, data);
        let folder = Arc::new(Plugins::open(host, plugins, self.tenants));
        let _endpoints = self.observe.serve(&folder, &reconciler).await?;
        let server = Server::start(socket.clone(), folder.clone(), reconciler.clone());
        let socket = socket.display().to_string();
        match &server {
            Ok(_) => info!(socket, "listening for `capstan status` and `capstan why`"),
            Err(error) => {
                warn!(socket, error = error.to_string(), "`capstan status` and `capstan why` will not work")
            }
        }

        tokio::select! {
            ended = lead(election, &reconciler, stop) => ended,
            panic = folder.serve() => bail!("the host can no longer follow its plugins: {panic}"),
        }
    }
}
