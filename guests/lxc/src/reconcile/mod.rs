//! The two controllers, and what they share.

pub mod cluster;
mod identity;
pub mod kinds;
pub mod machine;
mod profile;
mod report;
