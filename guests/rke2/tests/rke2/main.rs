//! Whole passes, in the SDK's in-memory host.

mod afresh;
mod cloud_config;
mod crds;
#[path = "../../../capi/tests/support/disturbed.rs"]
mod disturbed;
mod ignition;
mod init;
mod join;
mod pool;
mod recovery;
mod references;
mod settings;
mod status;
#[path = "../support/mod.rs"]
mod support;
mod text;
