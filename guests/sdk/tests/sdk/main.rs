//! The SDK through its public API, against the in-memory host.

mod crds;
mod outside;
mod passes;
mod reads;
mod time;
mod widget;
mod workload;
mod writes;
