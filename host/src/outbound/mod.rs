//! Work that the host does for a guest outside the cluster.

pub mod keys;
