//! Finding and building the WebAssembly guests.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::workspace::{Result, Workspace, output, run};

const TARGET: &str = "wasm32-wasip2";

/// A crate that is a `cdylib`.
pub struct Guest {
    /// Its folder's name.
    pub name: String,
    pub package: String,
}

impl Guest {
    pub fn providers(workspace: &Workspace) -> Result<Vec<Self>> {
        Self::all_in(&workspace.root.join("guests"))
    }

    /// With the Rust examples, which tests run and which do not ship.
    pub fn for_tests(workspace: &Workspace) -> Result<Vec<Self>> {
        let mut guests = Self::all_in(&workspace.root.join("tests/guests"))?;
        guests.extend(Self::all_in(&workspace.root.join("guests/examples"))?);
        Ok(guests)
    }

    pub fn artifact(&self, workspace: &Workspace) -> PathBuf {
        workspace.target.join(format!("{TARGET}/guest/{}.wasm", self.package.replace('-', "_")))
    }

    fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let mut guests = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path().join("Cargo.toml");
            if !path.is_file() {
                continue;
            }
            let manifest = fs::read_to_string(&path)?;
            if setting(&manifest, "crate-type").is_some_and(|types| types.contains("cdylib")) {
                let package = setting(&manifest, "name").ok_or(format!("{} has no name", path.display()))?;
                let name = entry.file_name().to_string_lossy().into_owned();
                guests.push(Self { name, package: package.trim_matches('"').to_owned() });
            }
        }
        guests.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(guests)
    }
}

/// The value on the first line of a manifest that sets `key`.
fn setting<'a>(manifest: &'a str, key: &str) -> Option<&'a str> {
    let mut settings = manifest.lines().filter_map(|line| line.split_once('='));
    settings.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

pub fn build(workspace: &Workspace, guests: &[Guest]) -> Result {
    let sysroot = PathBuf::from(output(Command::new("rustc").args(["--print", "sysroot"]))?);
    if !sysroot.join("lib/rustlib").join(TARGET).exists() {
        run(Command::new("rustup").args(["target", "add", TARGET]))?;
    }
    run(workspace
        .cargo("build")
        .args(["--target", TARGET, "--profile", "guest"])
        .args(guests.iter().flat_map(|guest| ["--package", &guest.package]))
        // This also shuts out RUSTFLAGS, which are meant for native code.
        .env("CARGO_ENCODED_RUSTFLAGS", path_remappings(workspace, sysroot).join("\x1f")))
}

/// Keeps the builder's folders out of panic messages. The last match wins.
fn path_remappings(workspace: &Workspace, sysroot: PathBuf) -> Vec<String> {
    let cargo_home =
        env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    [
        (Some(workspace.root.clone()), "capstan"),
        (Some(workspace.target.clone()), "target"),
        (cargo_home, "cargo"),
        (Some(sysroot), "rust"),
    ]
    .into_iter()
    .filter_map(|(folder, alias)| Some(format!("--remap-path-prefix={}={alias}", folder?.display())))
    .collect()
}
