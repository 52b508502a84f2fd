//! Installing with cargo. Each way compiles the whole host, as a release build.

use std::fs;
use std::path::Path;
use std::process::Command;

use capstan_testbed::plugin_path;
use tempfile::TempDir;

use super::project::{cargo, checkout, finish, kept};

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn cargo_installs_a_working_capstan_from_git() {
    let url = format!("file://{}", checkout().display());
    let mut head = Command::new("git");
    head.args(["rev-parse", "HEAD"]).current_dir(checkout());
    install_and_use(&["--git", &url, "--rev", finish(head).await.trim(), "capstan"]).await;
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn cargo_installs_a_working_capstan_from_its_crate() {
    let folder = TempDir::new().unwrap();
    let mut package =
        cargo(&["package", "--no-verify", "--allow-dirty", "--package", "capstan"], folder.path());
    package.current_dir(checkout());
    finish(package).await;

    let name = concat!("capstan-", env!("CARGO_PKG_VERSION"));
    let mut unpack = Command::new("tar");
    unpack.args(["xzf", &format!("package/{name}.crate")]).current_dir(&folder);
    finish(unpack).await;
    install_and_use(&["--path", folder.path().join(name).to_str().unwrap()]).await;
}

async fn install_and_use(source: &[&str]) {
    let root = TempDir::new().unwrap();
    let mut install = cargo(&["install", "--locked"], &kept("install"));
    install.args(source).arg("--root").arg(root.path()).current_dir(&root);
    finish(install).await;
    let capstan = async |args: &[&str]| {
        let mut command = Command::new(root.path().join("bin/capstan"));
        command.args(args).current_dir(&root).env("CAPSTAN_CACHE_DIR", root.path().join("cache"));
        finish(command).await
    };
    assert!(capstan(&["inspect", text(&plugin_path("tokens"))]).await.contains("tokens.example.com"));

    capstan(&["new", "snake", "--lang", "python"]).await;
    let contract = fs::read(root.path().join("snake/wit/deps/capstan.wit")).unwrap();
    assert!(contract == fs::read(checkout().join("wit/plugin.wit")).unwrap());

    capstan(&["new", "installed"]).await;
    let mut build = cargo(&["build", "--release", "--target", "wasm32-wasip2"], &kept("target"));
    build.current_dir(root.path().join("installed"));
    finish(build).await;
    let wasm = kept("target").join("wasm32-wasip2/release/installed.wasm");
    assert!(capstan(&["try", text(&wasm), "-f", "installed/sample.yaml"]).await.contains("Hello, world!"));
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
