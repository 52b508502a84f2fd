//! The Incus/LXD provider.
