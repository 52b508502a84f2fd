//! The provider as a whole, in the SDK's in-memory host.

mod afresh;
mod bottlerocket;
mod cloud_config;
#[path = "../../../capi/tests/support/disturbed.rs"]
mod disturbed;
mod fixture;
mod init_lock;
mod lifecycle;
mod recovery;
mod text_stays_text;
