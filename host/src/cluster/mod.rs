//! Everything that talks to the API server.
//!
//! [`Cache`] is shared by all plugins, a [`PluginClient`] adds one plugin's access, and a
//! [`PassClient`] makes one pass's reads, locks and writes.

mod api;
mod bodies;
mod brake;
mod cache;
mod client;
mod definitions;
mod events;
mod install;
mod lifecycle;
mod locks;
mod plan_check;
mod preconditions;
mod preview;
mod reader;
mod schema;
mod sender;
mod source;
mod store;
mod tenant;
mod watch;
mod writer;

pub use api::Api;
pub use brake::Brake;
pub use cache::{Cache, Listener, Watch};
pub use client::{Mandate, PassClient, PluginClient};
pub use install::{install_crds, with_clusterctl_label};
pub use preview::Effect;
pub use tenant::Tenant;
