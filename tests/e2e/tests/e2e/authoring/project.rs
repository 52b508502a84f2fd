//! What `capstan new` makes, in a folder outside the checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use capstan_testbed::system::run;
use capstan_testbed::{Cli, compile_cache};
use serde_json::Value;
use tempfile::TempDir;

pub struct Project {
    pub name: String,
    pub folder: PathBuf,
    _parent: TempDir,
}

impl Project {
    pub async fn new(name: &str, options: &[&str]) -> Self {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join(name);
        options.iter().fold(Cli::new("new").arg(&folder), Cli::arg).text(0).await;
        Self { name: name.into(), folder, _parent: parent }
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap()
    }

    /// Every file, by its path in the project.
    pub fn files(&self) -> BTreeMap<String, String> {
        let listed = run(Command::new("find").args([".", "-type", "f"]).current_dir(&self.folder));
        listed.lines().map(|path| (path["./".len()..].to_owned(), self.read(path))).collect()
    }

    /// All projects share a target folder, so that their dependencies are built once.
    pub async fn cargo(&self, args: &[&str]) -> String {
        let mut command = cargo(args, &kept("target"));
        command.current_dir(&self.folder);
        finish(command).await
    }

    /// Builds it with the ordinary command, and gives the file.
    pub async fn build(&self) -> PathBuf {
        self.cargo(&["build", "--release", "--target", "wasm32-wasip2"]).await;
        kept("target").join(format!("wasm32-wasip2/release/{}.wasm", self.name.replace('-', "_")))
    }

    /// What `capstan try` prints for the sample.
    pub async fn try_sample(&self, wasm: &Path) -> String {
        Cli::new("try").arg(wasm).option("-f", self.folder.join("sample.yaml")).text(0).await
    }
}

pub fn cargo(args: &[&str], target: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // The caller's flags are meant for native code.
    command.args(args).env("CARGO_TARGET_DIR", target).env_remove("RUSTFLAGS");
    command
}

/// Runs a long command that must succeed, while the test's other tasks go on.
pub async fn finish(mut command: Command) -> String {
    tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap()
}

/// A place for what is slow to make, which outlasts the run.
pub fn kept(name: &str) -> PathBuf {
    let folder = compile_cache().with_file_name("authoring");
    fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

pub fn checkout() -> PathBuf {
    Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("../..").canonicalize().unwrap()
}

/// The objects of a sample file, moved into a namespace.
pub fn objects(sample: &str, namespace: &str) -> Vec<Value> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(sample).unwrap();
    objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = namespace.into());
    objects
}
