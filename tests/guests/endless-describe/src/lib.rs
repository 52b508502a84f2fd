//! A guest whose `describe` never returns.

#![cfg(target_arch = "wasm32")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated bindings")]

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

struct Endless;

impl exports::capstan::plugin::controller::Guest for Endless {
    fn describe() -> Vec<u8> {
        loop {
            std::hint::black_box(());
        }
    }

    fn reconcile(request: Vec<u8>) -> Vec<u8> {
        request
    }
}

export!(Endless);
