//! Probes, metrics, traces, the manifests and migration.
