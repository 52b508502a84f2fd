//! The flags of `capstan run` for probes, metrics and traces.

use std::sync::Arc;

use tracing_subscriber::EnvFilter;

use crate::plugin::Plugins;
use crate::reconcile::Reconciler;
use crate::telemetry::{self, LogFormat};

#[derive(clap::Args)]
pub struct ObserveArgs {}

impl ObserveArgs {
    pub fn init(&self, format: LogFormat, filter: EnvFilter) -> anyhow::Result<impl Sized + use<>> {
        telemetry::init(format, filter);
        Ok(())
    }

    pub async fn serve(&self, _: &Arc<Plugins>, _: &Arc<Reconciler>) -> anyhow::Result<impl Sized + use<>> {
        Ok(())
    }
}
