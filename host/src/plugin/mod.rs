//! Where plugins come from: a folder of `NAME.wasm` files, each with an optional `NAME.yaml`.

mod document;
mod folder;
mod load;

pub use folder::Folder;
pub use load::{Loaded, load};
