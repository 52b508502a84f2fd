//! The KubeKey infrastructure provider.
