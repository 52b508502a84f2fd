//! `capstan inspect`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::args::SandboxArgs;
use super::output::{OutputArgs, sections};
use crate::model::Rule;
use crate::plugin::Loaded;

/// Show what a plugin is and what it asks for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  capstan inspect plugins/widgets.wasm")]
pub struct Inspect {
    /// The plugin's .wasm file
    file: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Inspect {
    pub async fn run(self) -> anyhow::Result<()> {
        let loaded = self.sandbox.load(&self.file).await?;
        self.output.print(&as_json(&loaded), |_| as_text(&loaded))
    }
}

fn crd_names(loaded: &Loaded) -> Vec<String> {
    loaded
        .version
        .manifest
        .crds()
        .filter_map(|crd| crd["metadata"]["name"].as_str().map(str::to_owned))
        .collect()
}

fn as_json(loaded: &Loaded) -> Value {
    let mut facts = json!(*loaded.version.manifest);
    facts["crds"] = json!(crd_names(loaded));
    facts["imports"] = json!(loaded.version.guest.imports());
    facts["digest"] = json!(loaded.version.identity.digest);
    facts["size"] = json!(loaded.size.as_u64());
    facts
}

fn as_text(loaded: &Loaded) -> String {
    let manifest = &loaded.version.manifest;
    let facts: [(&str, Vec<String>); _] = [
        ("Name", vec![manifest.name.clone()]),
        ("Version", vec![manifest.version.clone()]),
        ("About", manifest.description.iter().cloned().collect()),
        ("Digest", vec![loaded.version.identity.digest.clone()]),
        ("Size", vec![loaded.size.to_string()]),
        ("Imports", vec![loaded.version.guest.imports().join(", ")]),
        ("Reconciles", manifest.controllers.iter().map(|controller| controller.kind().to_string()).collect()),
        ("Watches", manifest.watches.iter().map(|watch| watch.kind().to_string()).collect()),
        ("Asks to", manifest.access.kubernetes.iter().map(describe_rule).collect()),
        ("In workloads", manifest.access.workload.iter().map(describe_rule).collect()),
        ("Network", network_need(loaded).into_iter().collect()),
        ("CRDs", crd_names(loaded)),
        ("Groups by", manifest.rollout_label.iter().cloned().collect()),
        (
            "Replaces",
            manifest
                .replaces_leases
                .iter()
                .map(|lease| format!("the holder of Lease {}", lease.name))
                .collect(),
        ),
    ];
    sections("", facts)
}

fn network_need(loaded: &Loaded) -> Option<String> {
    let mut uses = loaded.version.guest.imports();
    uses.retain(|interface| interface == "http" || interface == "ssh");
    if !loaded.version.manifest.access.workload.is_empty() {
        uses.push("workload clusters".to_owned());
    }
    (!uses.is_empty()).then(|| format!("{}, where grants.network allows", uses.join(", ")))
}

fn describe_rule(rule: &Rule) -> String {
    let groups: Vec<_> =
        rule.api_groups.iter().map(|group| if group.is_empty() { "core" } else { group }).collect();
    format!("{}: {} ({})", rule.verbs.join(", "), rule.resources.join(", "), groups.join(", "))
}
