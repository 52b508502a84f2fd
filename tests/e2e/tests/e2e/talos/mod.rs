//! The Talos control plane provider.
