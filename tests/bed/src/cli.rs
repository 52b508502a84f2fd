//! `capstan` commands that run to an end.

use std::ffi::OsStr;
use std::process::Stdio;

use serde_json::Value;
use tokio::process::Command;

use crate::wait::DEADLINE;
use crate::{capstan_binary, compile_cache};

/// One command. It inherits no environment, so it finds no cluster and no host unless given one.
#[must_use]
pub struct Cli(Command);

/// What a command printed, and its exit status.
#[derive(Debug)]
pub struct Printed {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Cli {
    pub fn new(subcommand: &str) -> Self {
        let mut command = Command::new(capstan_binary());
        command.arg(subcommand).env_clear().stdin(Stdio::null()).kill_on_drop(true);
        Self(command).env("KUBECONFIG", "/dev/null").env("CAPSTAN_CACHE_DIR", compile_cache())
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.0.arg(arg);
        self
    }

    pub fn option(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.arg(name).arg(value)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub async fn run(mut self) -> Printed {
        let Ok(output) = tokio::time::timeout(DEADLINE, self.0.output()).await else {
            panic!("{:?} did not end in {DEADLINE:?}", self.0.as_std());
        };
        let output = output.expect("starting capstan");
        let text = |bytes| String::from_utf8(bytes).expect("capstan prints UTF-8");
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        let code = output.status.code().unwrap_or_else(|| panic!("capstan was killed: {stderr}"));
        Printed { code, stdout, stderr }
    }

    /// Standard output, after the exit status `code`.
    pub async fn text(self, code: i32) -> String {
        let Printed { code: actual, stdout, stderr } = self.run().await;
        assert_eq!(actual, code, "the exit status, after:\n{stdout}{stderr}");
        stdout
    }

    /// Like [`Self::text`], with `-o json`.
    pub async fn json(self, code: i32) -> Value {
        let text = self.option("-o", "json").text(code).await;
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}:\n{text}"))
    }
}
