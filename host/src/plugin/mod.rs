//! Where plugins come from, and how a new version takes over.
//!
//! A [`Plugins`] has one supervisor for each `NAME.wasm`. At every tick a supervisor compares what the
//! files ask for with what is being served, and takes the next step. Slow steps run as jobs.

mod crds;
mod data_dir;
mod document;
mod files;
mod folder;
mod job;
mod load;
pub mod remote;
mod rollout;
mod saved;
mod supervisor;

pub use data_dir::{DataDir, sockets_in};
pub use folder::{Host, Plugins};
pub use load::{Loaded, load};
pub use supervisor::{PluginStatus, Release};
