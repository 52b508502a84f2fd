//! Changing a running host's plugins, and asking how they stand.

use std::fs;

use serde_json::Value;

use super::Host;
use crate::wait::{DEADLINE, Pace};
use crate::{Cli, Wasm};

impl Host {
    /// Puts a file in the plugin folder, by rename.
    pub fn put(&self, file: &str, content: impl AsRef<[u8]>) {
        let partial = self.plugins_dir().join(".partial");
        fs::write(&partial, content).expect("writing in the plugin folder");
        fs::rename(partial, self.plugins_dir().join(file)).expect("renaming in the plugin folder");
    }

    /// A command that talks to this host, such as `why`.
    pub fn cli(&self, subcommand: &str) -> Cli {
        Cli::new(subcommand).option("--data-dir", self.data_dir())
    }

    /// The plugin's entry in `capstan status -o json`, or null.
    pub async fn status(&self, plugin: &str) -> Value {
        let status = self.cli("status").json(0).await;
        let plugins = status["plugins"].as_array().expect("status lists plugins");
        plugins.iter().find(|entry| entry["name"] == plugin).cloned().unwrap_or_default()
    }

    /// Waits until the plugin's status satisfies `holds`, and gives that status.
    pub async fn wait_for_status(&self, plugin: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut pace = Pace::new();
        loop {
            let status = self.status(plugin).await;
            if holds(&status) {
                return status;
            }
            assert!(pace.next().await, "waited {DEADLINE:?} in vain for {what}; the status is {status:#}");
        }
    }

    /// Waits until `version` is the candidate and the rollout is in `state`; or, for the state
    /// `serving`, until it serves alone.
    pub async fn wait_for_state(&self, plugin: &str, state: &str, version: &Wasm) -> Value {
        let (role, digest) = (if state == "serving" { "serving" } else { "candidate" }, version.digest());
        let what = format!("{digest} to be in the state {state}");
        self.wait_for_status(plugin, &what, |status| {
            status["state"] == state && status[role]["digest"] == digest
        })
        .await
    }

    /// Waits until `version` has been rejected, and gives the reason.
    pub async fn wait_for_rejection(&self, plugin: &str, version: &Wasm) -> String {
        let digest = version.digest();
        let reason = |status: &Value| {
            let entry = status["rejected"].as_array()?.iter().find(|entry| entry["digest"] == digest)?;
            entry["reason"].as_str().map(str::to_owned)
        };
        let what = format!("{digest} to be rejected");
        reason(&self.wait_for_status(plugin, &what, |status| reason(status).is_some()).await)
            .unwrap_or_default()
    }
}
