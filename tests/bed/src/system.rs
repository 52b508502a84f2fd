//! Programs that the system tests need, installed on first use.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

/// Where what is slow to make is kept between runs.
pub fn cache() -> PathBuf {
    let folder = dirs::cache_dir().expect("the user has a cache folder").join("capstan/system");
    fs::create_dir_all(&folder).expect("the cache folder can be made");
    folder
}

/// Keeps other tests, in any process, out of the work of this name until it is dropped.
pub fn turn(name: &str) -> File {
    let lock = File::create(cache().join(format!("{name}.lock"))).expect("a lock file can be made");
    lock.lock().expect("a lock file can be locked");
    lock
}

/// Runs a command that must succeed, and gives what it printed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [printed, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed ({}):\n{printed}{complaint}", output.status);
    printed.into_owned()
}

/// Installs Debian packages that are missing, which needs root.
pub fn debian(packages: &[&str]) {
    let _turn = turn("apt");
    let is_installed = |package: &&str| {
        let status = Command::new("dpkg-query").args(["-W", "-f=${db:Status-Status}", package]).output();
        status.is_ok_and(|output| output.stdout == b"installed")
    };
    if packages.iter().all(is_installed) {
        return;
    }
    assert!(rustix::process::geteuid().is_root(), "install {packages:?}, or run the system tests as root");
    run(Command::new("apt-get").args(["update", "-qq"]));
    run(Command::new("apt-get")
        .args(["install", "-y", "-qq", "--no-install-recommends"])
        .args(packages)
        .env("DEBIAN_FRONTEND", "noninteractive"));
}

/// The `bin` folder of a conda-forge package, such as `oras` or `cosign=3`. It needs micromamba.
pub fn conda(package: &str) -> PathBuf {
    let _turn = turn("conda");
    let prefix = cache().join(package.replace('=', "-"));
    if !prefix.join("installed").exists() {
        run(Command::new("micromamba")
            .args(["create", "-y", "-q", "--override-channels", "-c", "conda-forge", package, "-p"])
            .arg(&prefix));
        fs::write(prefix.join("installed"), "").expect("the package's folder can be written");
    }
    prefix.join("bin")
}
