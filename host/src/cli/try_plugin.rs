//! `capstan try`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::args::SandboxArgs;
use super::output::{OutputArgs, complain, plain, sections};
use crate::cli::args::namespace;
use crate::model::title;
use crate::offline::{Call, Files, Mistakes, Options, Stage, Standing, Transcript, Write};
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

fn name_of(object: &Standing) -> String {
    title(&object.kind, Some(&object.namespace), &object.name, "")
}

fn as_text(transcript: &Transcript) -> String {
    let calls = transcript.calls.iter().map(|it| (it.pass, &it.by, describe_call(&it.step)));
    let writes = transcript.writes.iter().map(|it| (it.pass, &it.by, describe_write(&it.step)));
    let mut passes = BTreeMap::new();
    for (pass, by, text) in calls.chain(writes) {
        *passes.entry(pass).or_insert_with(|| format!("Pass {pass}, for {}\n", plain(by))) += &text;
    }
    let nothing = transcript.writes.is_empty().then(|| "Nothing was written.\n".to_owned());
    let standings = transcript.objects.iter().map(describe_standing);
    passes.into_values().chain(nothing).chain(standings).collect::<Vec<_>>().join("\n")
}

fn describe_call(call: &Call) -> String {
    let lines = |text: &Option<String>| text.iter().flat_map(|text| text.lines()).map(untabbed).collect();
    let facts = [
        ("query", lines(&call.query)),
        ("command", lines(&call.command)),
        ("body", lines(&call.body)),
        ("answer", vec![call.answer.clone()]),
    ];
    format!("  {}\n{}", plain(&call.call), sections("    ", facts))
}

fn untabbed(line: &str) -> String {
    line.replace('\t', "    ")
}

fn describe_write(write: &Write) -> String {
    let target = title(&write.kind, Some(&write.namespace), &write.name, "");
    let cluster = write.cluster.as_ref().map(|secret| format!(" in {secret}")).unwrap_or_default();
    let refusal = write.error.as_ref().map(|error| format!(" was refused: {error}")).unwrap_or_default();
    let heading = plain(&format!("  {} {target}{cluster}{refusal}", write.operation));
    let yaml = readable(write).and_then(|body| serde_saphyr::to_string(&body).ok()).unwrap_or_default();
    let lines = yaml.lines().map(|line| format!("    {}", plain(&untabbed(line))));
    [heading].into_iter().chain(lines).map(|line| line.trim_end().to_owned() + "\n").collect()
}

/// A body without what its heading says, and with a Secret's text as text.
fn readable(write: &Write) -> Option<Value> {
    let mut body = write.body.as_object()?.clone();
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| name != "name" && name != "namespace");
    }
    if let Some(data) = body.get_mut("data").and_then(Value::as_object_mut).filter(|_| write.is_of_a_secret())
    {
        let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
        let texts: Value =
            data.iter().filter_map(|(key, value)| Some((key.clone(), decode(value)?))).collect();
        data.retain(|key, _| texts.get(key).is_none());
        json_patch::merge(body.entry("stringData").or_insert(Value::Null), &texts);
    }
    let is_emptied = |name: &str, value: &Value| {
        matches!(name, "metadata" | "data" | "stringData")
            && value.as_object().is_some_and(|it| it.is_empty())
    };
    body.retain(|name, value| name != "apiVersion" && name != "kind" && !is_emptied(name, value));
    (!body.is_empty()).then(|| body.into())
}

fn describe_standing(object: &Standing) -> String {
    let condition = |condition: &Value| {
        let [name, status, reason, message] = ["type", "status", "reason", "message"]
            .map(|member| condition[member].as_str().unwrap_or_default());
        let why: Vec<_> = [reason, message].into_iter().filter(|text| !text.is_empty()).collect();
        if why.is_empty() {
            format!("{name}={status}")
        } else {
            format!("{name}={status} ({})", why.join(": "))
        }
    };
    let result = match object {
        Standing { failed: true, .. } => format!("failed: {}", object.result),
        Standing { deleted: true, .. } => "deleted".to_owned(),
        _ => object.result.clone(),
    };
    let facts = [
        ("Result", vec![result]),
        ("Waits for", object.waits_for.clone()),
        ("Conditions", object.conditions.iter().map(condition).collect()),
        ("Woken again by", object.still_woken_by.iter().cloned().collect()),
    ];
    let passes = if object.passes == 1 { "1 pass".to_owned() } else { format!("{} passes", object.passes) };
    format!("{}, after {passes}\n{}", plain(&name_of(object)), sections("  ", facts))
}
