//! Running it in production: probes, metrics, traces, `deploy/`, RBAC and moving from a Go provider.

pub mod account;
mod deploy;
mod endpoints;
pub mod manifests;
mod metrics;
mod migrate;
mod rbac;
mod scrape;
mod system;
mod traces;
mod upstream;
