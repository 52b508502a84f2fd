//! The Incus/LXD infrastructure provider.
