//! Capstan runs Kubernetes controllers as sandboxed WebAssembly components.
//!
//! ```text
//! API server ─watch─▶ cache ─change─▶ wake index ─▶ queue ─▶ fresh instance ─plan─▶ grants ─▶ writer
//!                       ▲                 ▲                     │   │                           │
//!                       ├───── reads ─────┴───── read set ──────┘   └─▶ locks, keys, HTTP, SSH  │
//!                       └────────────────────────────── replies ────────────────────────────────┘
//! ```
//!
//! Each module imports only from those after it in this order: `cli`, `scaffold`, `local`, `offline`,
//! `handover`, `admin`, `plugin`, `reconcile`, `sandbox`, `cluster`, `outbound`, `access`, `model`,
//! `telemetry`. The test bed compiles `local` too, so that imports from none of them.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod access;
mod admin;
mod cli;
mod cluster;
mod handover;
mod local;
mod model;
mod offline;
mod outbound;
mod plugin;
mod reconcile;
mod sandbox;
mod scaffold;
mod telemetry;

pub use cli::main;
