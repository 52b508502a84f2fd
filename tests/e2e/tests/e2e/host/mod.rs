//! The host's own behaviour, seen through a guest that does what each test's `Script` says.

mod commands;
mod definitions;
mod frozen;
mod locks;
mod misbehaviour;
mod reads;
mod recovery;
mod refused_files;
pub mod stage;
mod writes;
