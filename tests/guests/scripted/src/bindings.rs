//! Generated from `wit/`.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated")]

use crate::Scripted;

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

export!(Scripted);
