//! Everything that talks to an API server.
//!
//! [`Cache`] is shared by all plugins, a [`PluginClient`] adds one plugin's access, and a
//! [`PassClient`] makes one pass's reads, locks and writes.

mod account;
mod api;
mod bodies;
mod brake;
mod budget;
mod cache;
mod call;
mod client;
mod definitions;
mod events;
mod install;
mod lease;
mod lifecycle;
mod listing;
mod locks;
mod pace;
mod place;
mod plan_check;
mod preconditions;
mod preview;
mod reader;
mod reply;
mod rights;
mod schema;
mod sender;
mod source;
mod store;
mod stores;
mod stream;
mod survey;
mod tenant;
mod view;
mod watch;
mod workload;
mod writer;

pub use api::Api;
pub use brake::Brake;
pub use cache::{Cache, Listener, Watch, WorkloadStandIns};
pub use client::{Mandate, PassClient, PluginClient};
pub use install::{install_crds, with_clusterctl_label};
pub use lease::{Election, LeaseTerms};
pub use preview::Effect;
pub use tenant::{SERVICE_ACCOUNT as TENANT_ACCOUNT, Tenant};
