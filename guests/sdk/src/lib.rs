//! Write a Kubernetes controller as a Capstan plugin.
//!
//! ```text
//!                     ┌─ reads, locks, keys, HTTP, SSH ─▶ answered at once; reads wake the next pass
//! object ─▶ reconcile(cx, object)
//!                     └─ writes ─▶ the plan ─▶ + the status patch ─▶ applied after the pass
//! ```
//!
//! Compiled to WebAssembly, a [`Context`] calls the host. Compiled natively, it calls
//! [`testing::TestHost`], so the same code runs in unit tests.
//!
//! ```
//! use capstan_sdk::{ConfigMap, Context, Controller, Next, Object, ObjectMeta, Plugin, Result, Secret, Verb};
//!
//! fn reconcile(cx: &mut Context, map: &mut ConfigMap) -> Result<Next> {
//!     if cx.get::<Secret>(map.name())?.is_none() {
//!         let metadata = ObjectMeta::named(map.name()).owner(map.controller_reference());
//!         let token = cx.random_bytes(16)?;
//!         cx.create(&Secret::new(metadata).with("token", token));
//!     }
//!     Ok(Next::Done)
//! }
//!
//! fn plugin() -> Plugin {
//!     Plugin::new("tokens", "1.0.0")
//!         .controller(Controller::new("token", reconcile))
//!         .allow::<Secret>(&[Verb::Get, Verb::Create])
//! }
//!
//! capstan_sdk::export!(plugin);
//! # fn main() {}
//! ```

#![warn(missing_docs)]

mod builtin;
mod condition;
mod context;
mod controller;
pub mod crd;
mod credential;
mod error;
pub mod grpc;
pub mod http;
mod json;
mod lock;
mod meta;
mod names;
mod object;
pub mod pki;
mod plan;
mod plugin;
mod query;
mod redacted;
mod settings;
pub mod ssh;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod wasm;
mod workload;

pub use builtin::{ConfigMap, Secret};
pub use condition::{Condition, ConditionStatus, Conditions};
pub use context::{Context, Level};
pub use controller::{Controller, Next};
pub use credential::Credential;
pub use error::{Error, Result, code};
pub use jiff::Timestamp;
pub use lock::{Acquisition, Lock};
pub use meta::{ObjectMeta, OwnerReference, group_of};
pub use object::{DynamicObject, Object, Resource, Target};
pub use plan::{Event, FailedWrite, Write};
pub use plugin::{Plugin, Verb};
pub use query::{Get, KindInfo, LabelRequirement, LabelSelector, List};
pub use redacted::Redacted;
pub use workload::Workload;

/// Exports a `fn() -> Plugin` as this component's plugin. Use it once, in a `cdylib` crate.
#[cfg(target_arch = "wasm32")]
#[macro_export]
macro_rules! export {
    ($plugin:path) => {
        const _: () = {
            struct Exports;

            impl $crate::wasm::Guest for Exports {
                fn describe() -> ::std::vec::Vec<u8> {
                    $crate::wasm::describe(&$plugin())
                }

                fn reconcile(request: ::std::vec::Vec<u8>) -> ::std::vec::Vec<u8> {
                    $crate::wasm::reconcile(&$plugin(), &request)
                }
            }

    $crate::wasm::bindings::export_plugin!(Exports with_types_in $crate::wasm::bindings);
        };
    };
}

/// Exports a `fn() -> Plugin` as this component's plugin. Use it once, in a `cdylib` crate.
#[cfg(not(target_arch = "wasm32"))]
#[macro_export]
macro_rules! export {
    ($plugin:path) => {
        const _: fn() -> $crate::Plugin = $plugin;
    };
}
