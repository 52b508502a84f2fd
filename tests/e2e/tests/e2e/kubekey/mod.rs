//! The KubeKey provider.
