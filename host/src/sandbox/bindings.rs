//! Generated from `wit/`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: { default: async | trappable },
    exports: { default: async },
});

pub use capstan::plugin::{http, locks, log, objects, pki, plan, ssh, types};
