//! Where cargo put the host and the guests.

use std::env;
use std::path::{Path, PathBuf};

/// The `capstan` binary: `CAPSTAN_BIN`, or the dev build.
pub fn capstan_binary() -> PathBuf {
    built(from_env("CAPSTAN_BIN").unwrap_or_else(|| target_dir().join("debug/capstan")))
}

/// A provider (`etcdadm`) or a test guest (`endless-describe`), from `CAPSTAN_GUEST_DIR` or the
/// guest build.
pub fn plugin_path(name: &str) -> PathBuf {
    let folder = from_env("CAPSTAN_GUEST_DIR").unwrap_or_else(|| target_dir().join("wasm32-wasip2/guest"));
    let stem = name.replace('-', "_");
    let provider = folder.join(format!("capstan_{stem}.wasm"));
    if provider.exists() { provider } else { built(folder.join(format!("{stem}.wasm"))) }
}

/// Shared by all tests and runs, because a dev build takes many seconds to compile a plugin.
pub fn compile_cache() -> PathBuf {
    target_dir().join("capstan-cache")
}

fn target_dir() -> PathBuf {
    from_env("CARGO_TARGET_DIR").unwrap_or_else(|| workspace().join("target"))
}

/// Cargo runs each package's tests in its own folder, so relative paths count from the workspace.
pub(crate) fn from_env(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(|value| workspace().join(value))
}

fn workspace() -> PathBuf {
    // Asked at run time, since two checkouts can share one target folder.
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    let root = Path::new(&package).ancestors().find(|folder| folder.join("Cargo.lock").exists());
    root.expect("tests run in the workspace").to_owned()
}

fn built(path: PathBuf) -> PathBuf {
    assert!(path.is_file(), "{} has not been built: run `cargo xtask test`", path.display());
    path
}
