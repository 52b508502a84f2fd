//! Plugins that the cluster asks for: the operator's ClusterPlugins, and tenants' Plugins.
//!
//! ```text
//! Plugin, PluginPolicy, Namespace ─▶ Catalog ─▶ Order ─▶ supervisor ─▶ Report ─▶ Clerk ─▶ status
//!                                                            │
//!                            ConfigMap, registry, HTTPS ◀─ Courier
//! ```

mod catalog;
mod clerk;
mod client;
mod copies;
mod courier;
mod definitions;
mod order;
mod policy;
mod report;
mod source;
mod trust;

pub use catalog::Catalog;
pub use clerk::Clerk;
pub use courier::{Courier, Errand, FetchError, Fetched};
pub use definitions::own_crds;
pub use order::Order;
pub use report::{Reason, Report};
pub use source::{Provenance, SourceSpec};
pub use trust::Trust;

use crate::model::Kind;

const API_VERSION: &str = "capstan.dev/v1alpha1";

fn own_kind(name: &str) -> Kind {
    Kind::new(API_VERSION, name)
}
