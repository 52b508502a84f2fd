//! The real promtool, kustomize and kubectl.

mod kubectl;
mod promtool;
