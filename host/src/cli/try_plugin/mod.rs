//! `capstan try`.

mod text;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use self::text::{as_text, name_of};
use super::args::{SandboxArgs, namespace};
use super::output::{OutputArgs, complain};
use crate::offline::{Files, Mistakes, Options, Stage};
use crate::telemetry::{self, LogFormat};

const MOST_MISTAKES: usize = 20;

/// Reconcile objects from files until quiet, with no cluster, and print the writes
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 quiet; 1 bad input, a last pass that failed, or never quiet.\n\n\
                        Examples:\n  \
                        capstan try widgets.wasm -f sample.yaml\n  \
                        kubectl get widgets,secrets -o yaml | capstan try widgets.wasm -f - -o json")]
pub struct Try {
    /// The plugin's .wasm file. A NAME.yaml beside it sets grants, limits and settings
    file: PathBuf,
    /// The cluster's objects: a YAML or JSON file, a folder of them, or - for standard input
    #[arg(short, long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    /// Scripted answers to HTTP and SSH calls, and the objects of workload clusters
    #[arg(long, value_name = "PATH")]
    answers: Option<PathBuf>,
    /// The namespace of objects that state none
    #[arg(short, long, default_value = "default", value_parser = namespace)]
    namespace: String,
    /// Print the values of Secrets, and the bodies of calls
    #[arg(long)]
    show_secrets: bool,
    /// Give up on an object that is not quiet after this many passes
    #[arg(long, value_name = "COUNT", default_value = "50")]
    max_passes: NonZeroUsize,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Try {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let files = match Files::read(&self.files, self.answers.as_deref()) {
            Ok(files) => files,
            Err(mistakes) => return Ok(refuse(&mistakes)),
        };
        let loaded = self.sandbox.load(&self.file).await?;
        let stage = match Stage::set(files, &loaded.version.manifest, &self.namespace) {
            Ok(stage) => stage,
            Err(mistakes) => return Ok(refuse(&mistakes)),
        };
        let filter = std::env::var("RUST_LOG").unwrap_or_else(|_| "warn,capstan::guest=info".to_owned());
        telemetry::init(LogFormat::Text, telemetry::parse_filter(&filter)?);

        let options = Options { most_passes: self.max_passes.get(), shows_secrets: self.show_secrets };
        let transcript = stage.play(&loaded.version, &loaded.policy, options).await?;
        self.output.print(&transcript, as_text)?;
        let restless = transcript.objects.iter().find_map(|it| Some((it, it.still_woken_by.as_ref()?)));
        let example =
            restless.map_or("it keeps making new objects to reconcile".to_owned(), |(object, cause)| {
                format!("after {} passes, {} is still woken by {cause}", object.passes, name_of(object))
            });
        ensure!(
            transcript.quiet,
            "the plugin does not go quiet: {example}. If it has that much to do, raise --max-passes"
        );
        Ok(u8::from(transcript.objects.iter().any(|object| object.failed)).into())
    }
}

fn refuse(mistakes: &Mistakes) -> ExitCode {
    mistakes.iter().take(MOST_MISTAKES).for_each(|mistake| complain(&format!("error: {mistake}")));
    if mistakes.len() > MOST_MISTAKES {
        complain(&format!("and {} more", mistakes.len() - MOST_MISTAKES));
    }
    ExitCode::FAILURE
}
