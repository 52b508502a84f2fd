//! Loads a plugin for a command, and shows that a long compile is under way.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::sleep;

use super::output::{complain, plain};
use crate::plugin::{self, Loaded};
use crate::sandbox::Sandbox;

const STEP: Duration = Duration::from_millis(100);
/// A script or a log hears only of a compile that has taken this long.
const LONG: Duration = Duration::from_secs(3);

pub async fn load(sandbox: &Arc<Sandbox>, file: &Path) -> anyhow::Result<Loaded> {
    tokio::select! {
        loaded = plugin::load(sandbox, file) => loaded.with_context(|| format!("{} is refused", file.display())),
        never = show_progress(sandbox, file) => match never {},
    }
}

async fn show_progress(sandbox: &Sandbox, file: &Path) -> std::convert::Infallible {
    while !sandbox.is_compiling() {
        sleep(STEP).await;
    }
    let message = plain(&format!("Compiling {}, once for this version", file.display()));
    if io::stderr().is_terminal() {
        let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
        let spinner = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_message(message)
            .with_finish(ProgressFinish::AndClear);
        loop {
            spinner.tick();
            sleep(STEP).await;
        }
    }
    sleep(LONG).await;
    complain(&message);
    std::future::pending().await
}
