//! `capstan try`, `dev` and `completions`, and the manners of every command.

mod answers;
mod dev;
mod files;
mod manners;
mod passes;

use std::path::PathBuf;

use capstan_testbed::{Cli, Scratch, Wasm};
use serde_json::{Value, json};

use crate::host::stage::{TEST_API, config_map, document, step, with};

/// A folder with one plugin in it.
struct Bench {
    scratch: Scratch,
    plugin: PathBuf,
}

impl Bench {
    async fn of(guest: &str) -> Self {
        let (scratch, wasm) = (Scratch::new().unwrap(), Wasm::built(guest).compiled().await);
        Self { plugin: scratch.write(&format!("{guest}.wasm"), wasm.bytes()).unwrap(), scratch }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.scratch.write(name, content).unwrap()
    }

    fn try_text(&self, text: impl AsRef<[u8]>) -> Cli {
        Cli::new("try").arg(&self.plugin).option("-f", self.write("objects.yaml", text))
    }

    fn try_objects(&self, objects: Value) -> Cli {
        self.try_text(objects.to_string())
    }

    /// The lines on standard error of a command that must print nothing else, without this folder's name.
    async fn complaints(&self, command: Cli) -> Vec<String> {
        let printed = command.run().await;
        assert_eq!((printed.code, printed.stdout.as_str()), (1, ""), "{}", printed.stderr);
        let folder = format!("{}/", self.scratch.path().display());
        printed.stderr.lines().map(|line| line.trim_start_matches("error: ").replace(&folder, "")).collect()
    }
}

fn script(name: &str, spec: Value) -> Value {
    json!({"apiVersion": TEST_API, "kind": "Script", "metadata": {"name": name}, "spec": spec})
}

/// Such as `create ConfigMap a`, without the scripted guest's reports.
fn writes(transcript: &Value) -> Vec<String> {
    let writes = transcript["writes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|write| write["kind"] != "Script" || write["operation"] != "patch-status");
    writes
        .map(|write| ["operation", "kind", "name"].map(|member| write[member].as_str().unwrap()).join(" "))
        .collect()
}

/// The answers that a Script last reported.
fn answers_of(transcript: &Value, name: &str) -> Value {
    let mut reports = transcript["writes"].as_array().unwrap().iter().filter(|write| write["name"] == name);
    let answers = reports.rfind(|write| write["body"]["status"]["answers"].is_string()).expect("a report");
    crate::host::stage::answers_in(&answers["body"]["status"])
}
