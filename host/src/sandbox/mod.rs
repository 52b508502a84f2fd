//! Runs guests, each call in a fresh instance and within limits.
//!
//! There are three lifetimes: the [`Sandbox`] (the engine), a [`Guest`] (one compiled plugin), and
//! an instance (one call). All that a guest learns comes from the [`World`] that it is given.

mod allowance;
mod bindings;
mod compiler;
mod cpu;
mod engine;
mod fault;
mod guest;
mod http;
mod instance;
mod locks;
mod log;
mod machine_code;
mod objects;
mod pki;
mod plan;
mod question;
mod ssh;
mod wasi;
mod world;

pub use allowance::{Allowance, Purpose};
pub use compiler::{CompileError, check_handles_are_bounded, serve_compile};
pub use engine::{INSTANCES, Sandbox, TENANT_INSTANCES};
pub use fault::Fault;
pub use guest::{Guest, LinkError};
pub use machine_code::private_folder;
pub use pki::off_thread;
pub use question::{Answer, Ask, Question};
pub use world::{Chance, Timed, World};
