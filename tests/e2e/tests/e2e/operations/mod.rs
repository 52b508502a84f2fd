//! Running it in production: probes, metrics, traces, `deploy/`, RBAC and moving from a Go provider.

mod deploy;
mod endpoints;
mod manifests;
mod metrics;
mod migrate;
mod rbac;
mod scrape;
mod system;
mod traces;
mod upstream;
