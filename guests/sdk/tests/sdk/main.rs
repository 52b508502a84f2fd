//! The SDK through its public API, against the in-memory host.

mod crds;
mod passes;
mod reads;
mod widget;
mod writes;
