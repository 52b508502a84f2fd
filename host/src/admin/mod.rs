//! What a running host answers: probes and metrics, and the socket behind `status`, `why` and `record`.
//!
//! Only the host's own user can use the socket. A client sends one JSON request, closes its side, and
//! reads one JSON reply.

mod client;
mod endpoints;
mod http;
mod server;

use serde::{Deserialize, Serialize};

pub use client::{ask, find_socket};
pub use endpoints::Endpoints;
pub use http::BindAddress;
pub use server::Server;

use crate::plugin::PluginStatus;
use crate::reconcile::{Explanation, Subject};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Status,
    Why(Subject),
    Record { subject: Subject, failed: bool },
}

#[derive(Deserialize, Serialize)]
pub struct Status {
    pub plugins: Vec<PluginStatus>,
}

#[derive(Deserialize, Serialize)]
pub struct Why {
    pub objects: Vec<Explanation>,
}

#[derive(Deserialize, Serialize)]
pub struct Record {
    /// The file's content.
    pub recording: String,
    pub title: String,
    /// False for a pass that was run just for this.
    pub was_kept: bool,
}
