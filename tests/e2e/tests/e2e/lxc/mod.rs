//! The Incus/LXD provider.

mod system;
