//! What a host is started with.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::{DATA, Host, PLUGINS};
use crate::api::expect;
use crate::process::Scratch;
use crate::{Proxy, Wasm, capstan_binary, compile_cache, plugin_path};

#[must_use]
pub struct HostBuilder {
    kubeconfig: PathBuf,
    cache_dir: PathBuf,
    /// Where the plugin and data folders are, if not in the host's own scratch.
    home: Option<PathBuf>,
    plugins: Vec<String>,
    files: Vec<(String, Vec<u8>)>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    launcher: Vec<OsString>,
}

impl HostBuilder {
    pub(super) fn new(kubeconfig: &Path) -> Self {
        Self {
            kubeconfig: kubeconfig.to_owned(),
            cache_dir: compile_cache(),
            home: None,
            plugins: vec![],
            files: vec![],
            args: vec![],
            env: vec![],
            launcher: vec![],
        }
    }

    /// Puts a built guest in the plugin folder, as `NAME.wasm`.
    pub fn plugin(mut self, name: &str) -> Self {
        self.plugins.push(name.to_owned());
        self
    }

    /// Puts any file in the plugin folder, such as `NAME.yaml`.
    pub fn file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.to_owned(), content.into()));
        self
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.arg("--namespace").arg(namespace)
    }

    pub fn watch_filter(self, value: &str) -> Self {
        self.arg("--watch-filter").arg(value)
    }

    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn kubeconfig(mut self, path: &Path) -> Self {
        self.kubeconfig = path.to_owned();
        self
    }

    /// In place of the compile cache that all tests share.
    pub fn cache_dir(mut self, path: &Path) -> Self {
        self.cache_dir = path.to_owned();
        self
    }

    /// Uses another host's plugin folder and data folder. That host must not be dropped first.
    pub fn folders_of(mut self, other: &Host) -> Self {
        self.home = Some(other.home());
        self
    }

    /// Starts the host through a program that ends by executing its last arguments, such as nsenter.
    pub fn under(mut self, launcher: Vec<OsString>) -> Self {
        self.launcher = launcher;
        self
    }

    pub fn through(self, proxy: &Proxy) -> Self {
        self.kubeconfig(proxy.kubeconfig())
    }

    /// Starts the host, and waits until it has dealt with every file.
    pub async fn start(self) -> Host {
        let host = self.spawn().await;
        host.wait_until_started().await;
        host
    }

    /// Starts the host without waiting for it.
    pub async fn spawn(self) -> Host {
        let scratch = expect(self.lay_out());
        for plugin in &self.plugins {
            Wasm::built(plugin).compile_into(&self.cache_dir).await;
        }
        Host::launch(self, scratch)
    }

    fn lay_out(&self) -> Result<Scratch> {
        let scratch = Scratch::new()?;
        let folder = self.home(&scratch).join(PLUGINS);
        fs::create_dir_all(&folder)?;
        for plugin in &self.plugins {
            fs::copy(plugin_path(plugin), folder.join(format!("{plugin}.wasm")))?;
        }
        for (name, content) in &self.files {
            fs::write(folder.join(name), content).with_context(|| format!("writing {name}"))?;
        }
        Ok(scratch)
    }

    pub(super) fn home(&self, scratch: &Scratch) -> PathBuf {
        self.home.clone().unwrap_or_else(|| scratch.path().to_owned())
    }

    pub(super) fn command(&self, scratch: &Scratch) -> Command {
        // Tests wait for info lines and count passes, so the caller's filter only adds to these.
        let extra = env::var("RUST_LOG").unwrap_or_default();
        let mut words = self.launcher.iter().cloned().chain([capstan_binary().into()]);
        let mut command = Command::new(words.next().expect("there is a program"));
        command
            .args(words)
            .args(["run", "--log-format", "json", "--plugins"])
            .arg(self.home(scratch).join(PLUGINS))
            .arg("--cache-dir")
            .arg(&self.cache_dir)
            .args(&self.args)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("CAPSTAN_DATA_DIR", self.home(scratch).join(DATA))
            .env(
                "RUST_LOG",
                format!("info,capstan=info,capstan::reconcile=debug,{extra}").trim_end_matches(','),
            )
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy")
            .envs(self.env.iter().cloned());
        command
    }
}
