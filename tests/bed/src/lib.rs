//! The test bed: a real etcd and kube-apiserver, the real `capstan` binary, and a stand-in for the
//! Cluster API core.
//!
//! ```text
//! test ── Api ───────────────────────┐
//! Host (capstan run) ── [ Proxy ] ───┼─▶ kube-apiserver ─▶ etcd
//! StandIn (or a real core manager) ──┘   └──── ControlPlane ───┘
//! ```
//!
//! ```ignore
//! let plane = ControlPlane::shared().await;
//! let api = plane.api();
//! let namespace = api.fresh_namespace().await;
//! let host = Host::builder(plane).plugin("etcdadm").namespace(&namespace).start().await;
//! host.wait_for_controller("etcdadm").await;
//! api.create(fixtures::cluster(&namespace, "demo")).await;
//! eventually("the CA", async || api.get("v1", "Secret", &namespace, "demo-managed-etcd").await).await;
//! ```
//!
//! Methods panic with the cause, which fails the test. Those named `try_*` return it instead.

mod api;
mod artifacts;
mod background;
mod cli;
mod cluster_api;
mod control_plane;
mod digest;
pub mod fixtures;
mod host;
mod kubeconfig;
#[path = "../../../host/src/local/mod.rs"]
mod local;
pub mod lxd;
mod process;
mod proxy;
mod seed;
mod server;
pub mod system;
pub mod tenancy;
mod tls;
mod wait;
mod wasm;

pub use api::{Api, Rejected};
pub use artifacts::{capstan_binary, compile_cache, plugin_path};
pub use cli::{Cli, Printed};
pub use cluster_api::{Core, StandIn};
pub use control_plane::{ControlPlane, etcd_program};
pub use digest::{digest_of, sha256};
pub use host::{Host, HostBuilder, LogLine};
pub use process::{Process, Scratch, free_port};
pub use proxy::{Proxy, Request};
pub use seed::seed;
pub use server::Server;
pub use tls::{ClientAuth, Party};
pub use wait::{Outcome, eventually};
pub use wasm::Wasm;
