//! `capstan migrate`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;

use super::args::SandboxArgs;
use super::loading::load;
use super::output::{OutputArgs, complain, plain, print, table};
use crate::cluster::Api;
use crate::handover::{Finding, Handover, Step, Survey};

/// Show what would block once the Go controller that a plugin replaces stops. This only reads
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 nothing blocks, 1 something does, 2 failed.\n\n\
                        Examples:\n  capstan migrate plugins/widgets.wasm\n  \
                        capstan migrate plugins/widgets.wasm --script forward | sh")]
pub struct Migrate {
    /// The plugins' .wasm files, or folders of them
    #[arg(value_name = "FILE", default_value = "plugins")]
    files: Vec<PathBuf>,
    /// Print only the commands for one direction, as a shell script
    #[arg(long, value_name = "DIRECTION", conflicts_with = "output")]
    script: Option<Direction>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Direction {
    Forward,
    Back,
}

#[derive(Serialize)]
struct Report {
    plugins: Vec<Handover>,
}

impl Migrate {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (sandbox, mut versions) = (self.sandbox.start()?, Vec::new());
        for path in &self.files {
            for file in plugins_at(path)? {
                let loaded = load(&sandbox, &file).await?;
                versions.push(loaded.version);
            }
        }
        let mut manifests: Vec<_> = versions.iter().map(|version| &*version.manifest).collect();
        manifests.sort_by_key(|manifest| &manifest.name);
        manifests.dedup_by_key(|manifest| &manifest.name);
        let survey = Survey::read(&Api::from_environment().await?, &manifests).await?;
        let now = jiff::Timestamp::now();
        let report = Report { plugins: manifests.iter().map(|it| survey.handover(it, now)).collect() };

        match self.script {
            Some(direction) => print(&script(&report, direction))?,
            None => self.output.print(&report, |report| report.plugins.iter().map(as_text).collect())?,
        }
        Ok(u8::from(report.plugins.iter().any(|plugin| blockers(plugin) > 0)).into())
    }
}

fn plugins_at(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    ensure!(path.exists(), "{} does not exist; name the plugins' .wasm files", path.display());
    let Ok(entries) = path.read_dir() else { return Ok(vec![path.to_owned()]) };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    let is_hidden =
        |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|file| file.extension().is_some_and(|end| end == "wasm") && !is_hidden(file));
    ensure!(!files.is_empty(), "{} holds no .wasm file", path.display());
    Ok(files)
}

fn blockers(handover: &Handover) -> usize {
    handover.findings.iter().filter(|finding| finding.blocks).count()
}

fn commands(indent: &str, steps: &[Step]) -> String {
    steps.iter().map(|step| format!("{indent}{}\n", plain(&step.command))).collect()
}

fn script(report: &Report, direction: Direction) -> String {
    let mut script = "set -e\n".to_owned();
    for plugin in &report.plugins {
        script += &match direction {
            Direction::Forward => commands("", &plugin.forward),
            Direction::Back => commands("", &plugin.undo),
        };
        if matches!(direction, Direction::Forward) && plugin.forward.is_empty() && blockers(plugin) > 0 {
            complain(&format!(
                "warning: no patch clears what blocks {}; run this without --script",
                plugin.plugin
            ));
        }
    }
    script
}

fn as_text(handover: &Handover) -> String {
    let mut text = match blockers(handover) {
        0 => format!("{}: nothing blocks\n", handover.plugin),
        1 => format!("{}: 1 thing blocks\n", handover.plugin),
        count => format!("{}: {count} things block\n", handover.plugin),
    };
    let row = |Finding { blocks, object, message }: &Finding| {
        [if *blocks { "blocks" } else { "note" }.to_owned(), format!("{object}: {message}")]
    };
    text += &table("  ", handover.findings.iter().map(row));
    for (title, steps) in [("To move, in order", &handover.forward), ("To go back, in order", &handover.back)]
    {
        if !steps.is_empty() {
            text += &format!("\n  {title}:\n{}", commands("    ", steps));
        }
    }
    text
}
