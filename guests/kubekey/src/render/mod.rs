//! Jobs, as pure functions of the specs. Each is a bash script for root, and the files it needs.
//!
//! A job may be cut off and run again, so all that it does is safe to repeat, or is a
//! [step](cloud_config) that remembers having run.

mod artifact;
pub mod binaries;
pub mod cloud_config;
pub mod host;
pub mod runtime;
mod script;
pub mod upgrade;

pub use self::artifact::{Artifact, Catalog, Sum};
pub use self::script::Job;
