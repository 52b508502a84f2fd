//! The flags of `capstan run` for probes, metrics and traces.

use std::sync::Arc;

use anyhow::Context;
use tracing::info;
use tracing_subscriber::EnvFilter;

use crate::admin::{BindAddress, Endpoints};
use crate::plugin::Plugins;
use crate::reconcile::Reconciler;
use crate::telemetry::{self, LogFormat, traces};

#[derive(clap::Args)]
pub struct ObserveArgs {
    /// Where to serve /metrics, such as :8080; 0 is off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    metrics_bind_address: BindAddress,
    /// Where to serve /healthz and /readyz, such as :8081; 0 is off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    health_probe_bind_address: BindAddress,
}

impl ObserveArgs {
    pub fn init(&self, format: LogFormat, filter: EnvFilter) -> anyhow::Result<Option<traces::Exporter>> {
        telemetry::init(format, filter);
        traces::init().context("cannot send traces")
    }

    pub async fn serve(
        &self,
        plugins: &Arc<Plugins>,
        reconciler: &Arc<Reconciler>,
    ) -> anyhow::Result<Endpoints> {
        let mut endpoints = Endpoints::new(plugins.clone(), reconciler.clone());
        let (metrics, probes) = (&self.metrics_bind_address, &self.health_probe_bind_address);
        for address in [metrics].into_iter().chain((probes != metrics).then_some(probes)) {
            let listener = address.bind().await.with_context(|| format!("cannot listen on {address}"))?;
            let Some(listener) = listener else { continue };
            let (has_metrics, has_probes) = (address == metrics, address == probes);
            let address = listener.local_addr()?.to_string();
            if has_metrics {
                info!(address, "serving metrics");
            }
            if has_probes {
                info!(address, "serving probes");
            }
            endpoints.serve(listener, has_probes, has_metrics);
        }
        Ok(endpoints)
    }
}
