//! Awkward text, and the real programs that judge our output. The RKE2 plugin's tests share it.
#![allow(dead_code, reason = "each test program uses a part")]

use std::io::Write;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\"", "'", "\\", "\n", "\n\n", "\r", "\t", " ", "  ", ": ", ":", " #", "#", "- ", "? ", "---", "...", "|", ">",
    "&a", "*a", "!", "%", "@", "`", ",", "[", "]", "{", "}", "$(id)", "${#x}", "{{", "}}", "{{ x }}", "{%", "%}",
    "{#", "#}", "0640", "0x1f", "1e3", "1_000", "1:20", "2026-01-01", ".inf", "yes", "No", "on", "y", "null", "~",
    "=", "<<", "word", "/path", "é", "日本", "🚀", "\u{a0}", "\u{85}", "\u{2028}", "\u{2029}", "\u{feff}", "\0",
    "\u{1b}", "\u{7f}", "\u{ffff}", "\\x7b",
];

/// Text made of whatever means something to YAML, Jinja or a shell.
pub fn awkward_text() -> impl Strategy<Value = String> + Clone {
    let piece = prop_oneof![
        15 => prop::sample::select(PIECES).prop_map(String::from),
        4 => prop::sample::select(&["\n", " ", "word"][..]).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn samples<S: Strategy>(strategy: S, count: u32) -> Vec<S::Value> {
    let mut runner = TestRunner::new(seeded(count));
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// YAML as a parser that we did not write reads it.
pub fn parse_yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The bytes in an Ignition resource.
pub fn resource_bytes(resource: &Value) -> Vec<u8> {
    BASE64_STANDARD
        .decode(resource["source"].as_str().unwrap().strip_prefix("data:;base64,").unwrap())
        .unwrap()
}

/// Runs a program on this input. Gives its output, or everything that it said if it failed.
fn run(program: &str, args: &[&str], input: &str) -> Result<String, String> {
    let mut child = Command::new(program)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("{program}: {error}; use guests/user-data/tests/with-validators"));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

pub fn ignition_validate(config: &str) -> Result<String, String> {
    run("ignition-validate", &["-"], config)
}

/// `cloud-init schema`, for a document that has been through Jinja.
pub fn cloud_init_schema(rendered: &str) -> Result<String, String> {
    run("cloud-init", &["schema", "--config-file", "/dev/stdin"], rendered)
}

/// What cloud-init makes of a document on the machine `node-1`.
#[derive(serde::Deserialize)]
pub struct Booted {
    /// The text after Jinja.
    pub rendered: String,
    pub parsed: Value,
    /// The content of each file whose name ends in `.yaml` or `.json`, parsed in turn.
    pub documents: Value,
}

/// Runs documents through cloud-init's own Jinja and YAML code.
pub fn boot(documents: &[String]) -> Vec<Booted> {
    const SCRIPT: &str = r#"
import json, sys
from cloudinit import safeyaml
from cloudinit.handlers.jinja_template import render_jinja_payload

machine = {"ds": {"meta_data": {"local_hostname": "node-1", "tags": {"a": "it's"}}}}
results = []
for document in json.load(sys.stdin):
    rendered = render_jinja_payload(document, "user-data", machine)
    parsed = safeyaml.load(rendered)
    files = [f for f in parsed.get("write_files", []) if f["path"].endswith((".yaml", ".json"))]
    documents = {f["path"]: safeyaml.load(f["content"]) for f in files}
    results.append({"rendered": rendered, "parsed": parsed, "documents": documents})
json.dump(results, sys.stdout)
"#;
    let output = run("/usr/bin/python3", &["-c", SCRIPT], &serde_json::to_string(documents).unwrap());
    serde_json::from_str(&output.unwrap_or_else(|error| panic!("{error}"))).unwrap()
}
