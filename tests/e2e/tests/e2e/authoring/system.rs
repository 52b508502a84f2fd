//! Installing with cargo, or from the release archive. Each way compiles the whole host, as a release build.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use capstan_testbed::{plugin_path, system};
use tempfile::TempDir;

use super::project::{cargo, checkout, finish, kept};
use crate::operations::manifests::PROVIDERS;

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

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn the_release_archive_holds_a_working_capstan_and_every_provider() {
    let _turn = forget_the_host().await;
    let mut dist = cargo(&["xtask", "dist"], &kept("install"));
    dist.current_dir(checkout());
    let archive = finish(dist).await;

    let root = TempDir::new().unwrap();
    let mut unpack = Command::new("tar");
    unpack.args(["xzf", archive.trim(), "--strip-components=1"]).current_dir(&root);
    finish(unpack).await;

    let program = root.path().join("capstan");
    for provider in PROVIDERS {
        let manifest = run_in(root.path(), &program, &["inspect", &format!("plugins/{provider}.wasm")]).await;
        let words: Vec<_> = manifest.split_whitespace().take(4).collect();
        assert_eq!(words, ["Name", provider, "Version", env!("CARGO_PKG_VERSION")]);
    }
    assert_works(root.path(), &program).await;
}

/// Only dependencies may be reused: cargo can take a host built from other sources for a fresh one.
async fn forget_the_host() -> File {
    let turn = system::turn("install");
    let mut clean = cargo(&["clean", "--release", "--package", "capstan"], &kept("install"));
    clean.current_dir(checkout());
    finish(clean).await;
    turn
}

async fn install_and_use(source: &[&str]) {
    let _turn = forget_the_host().await;
    let root = TempDir::new().unwrap();
    let mut install = cargo(&["install", "--locked"], &kept("install"));
    install.args(source).arg("--root").arg(root.path()).current_dir(&root);
    finish(install).await;
    assert_works(root.path(), &root.path().join("bin/capstan")).await;
}

async fn run_in(root: &Path, program: &Path, args: &[&str]) -> String {
    let mut command = Command::new(program);
    command.args(args).current_dir(root).env("CAPSTAN_CACHE_DIR", root.join("cache"));
    finish(command).await
}

/// Has it inspect a plugin, start two projects under `root`, and run one of them.
async fn assert_works(root: &Path, program: &Path) {
    let capstan = async |args: &[&str]| run_in(root, program, args).await;
    assert!(capstan(&["inspect", text(&plugin_path("tokens"))]).await.contains("tokens.example.com"));

    capstan(&["new", "snake", "--lang", "python"]).await;
    let contract = fs::read(root.join("snake/wit/deps/capstan.wit")).unwrap();
    assert!(contract == fs::read(checkout().join("wit/plugin.wit")).unwrap());

    capstan(&["new", "installed"]).await;
    let mut build = cargo(&["build", "--release", "--target", "wasm32-wasip2"], &kept("target"));
    build.current_dir(root.join("installed"));
    finish(build).await;
    let wasm = kept("target").join("wasm32-wasip2/release/installed.wasm");
    assert!(capstan(&["try", text(&wasm), "-f", "installed/sample.yaml"]).await.contains("Hello, world!"));
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
