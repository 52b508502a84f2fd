//! Where plugins come from, and how a new version takes over.
//!
//! [`Plugins`] has one supervisor for each `NAME.wasm`, ClusterPlugin and Plugin. At every tick a supervisor
//! compares what is asked for with what is being served, and takes the next step. Slow steps run as jobs.

mod crds;
mod data_dir;
mod document;
mod files;
mod findings;
mod folder;
mod host;
mod job;
mod library;
mod load;
mod plugins;
mod precedence;
pub mod remote;
mod resource;
mod rollout;
mod saved;
mod supervisor;

pub use data_dir::{DataDir, sockets_in};
pub use host::Host;
pub use load::{Loaded, load};
pub use plugins::Plugins;
pub use resource::own_crds;
pub use supervisor::{PluginStatus, Release};
