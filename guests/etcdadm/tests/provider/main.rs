//! The provider as a whole, in the SDK's in-memory host.

mod afresh;
mod bottlerocket;
mod cloud_config;
mod fixture;
mod init_lock;
mod lifecycle;
mod text_stays_text;
