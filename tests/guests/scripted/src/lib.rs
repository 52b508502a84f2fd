//! A guest for testing the host. It uses the raw contract, and does what a `Script` object says.
//!
//! | `spec` | Meaning |
//! |---|---|
//! | `steps` | Each has `call` and `args`. It is skipped if its `if` is null, its `unless` is not, or its `only` names another variant. |
//! | `once` | Stops after one report for each generation. |
//! | `result` | What `reconcile` returns. `results` overrides it by variant. |
//! | `insist` | Takes the steps also after a failed write. |
//!
//! Text such as `$0/ok/metadata/uid` stands for that part of an earlier step's answer,
//! `$request/...` for part of the request, and `$variant` for the variant's name. The last write
//! reports the answers, as `status.answers`. A pass that follows a failed write reports only that.
//! `status.releasing` is true while the request says so, and absent otherwise.

#![cfg(target_arch = "wasm32")]

mod bindings;
mod calls;
mod manifest;

use std::hint::black_box;

use serde_json::{Value, json};

use bindings::capstan::plugin::plan;
use bindings::exports::capstan::plugin::controller::Guest;
use calls::bytes;

/// Tests make other versions of this guest by overwriting the padded name in the `.wasm` file.
fn variant() -> &'static str {
    black_box("variant:a       ")["variant:".len()..].trim_end()
}

struct Scripted;

impl Guest for Scripted {
    fn describe() -> Vec<u8> {
        bytes(&manifest::manifest(variant()))
    }

    fn reconcile(request: Vec<u8>) -> Vec<u8> {
        let request: Value = serde_json::from_slice(&request).unwrap();
        let script = &request["object"];
        let (spec, generation) = (&script["spec"], &script["metadata"]["generation"]);
        let done = json!({"outcome": "done"});
        if spec["once"] == true && script["status"]["generation"] == *generation {
            return bytes(&done);
        }

        let mut report = json!({"generation": generation, "failedWrite": request["failedWrite"]});
        report["releasing"] = (request["releasing"] == true).then_some(true).into();
        if request["failedWrite"].is_null() || spec["insist"] == true {
            report["answers"] = run(&spec["steps"], &request).to_string().into();
        }
        let target =
            json!({"apiVersion": script["apiVersion"], "kind": "Script", "name": script["metadata"]["name"]});
        plan::patch_status(&bytes(&target), &bytes(&report), b"{}");
        bytes(spec["results"].get(variant()).or(spec.get("result")).unwrap_or(&done))
    }
}

fn run(steps: &Value, request: &Value) -> Value {
    let (mut known, mut answers) = (json!({"request": request, "variant": variant()}), Vec::new());
    for (index, step) in steps.as_array().into_iter().flatten().enumerate() {
        let step = substitute(step, &known);
        let is_due = step.get("if") != Some(&Value::Null)
            && step["unless"].is_null()
            && step.get("only").is_none_or(|only| only == variant());
        let answer =
            if is_due { calls::call(step["call"].as_str().unwrap(), &step["args"]) } else { Value::Null };
        known[index.to_string()] = answer.clone();
        answers.push(answer);
    }
    answers.into()
}

fn substitute(value: &Value, known: &Value) -> Value {
    match value {
        Value::String(text) if text.starts_with('$') => {
            known.pointer(&text.replacen('$', "/", 1)).cloned().unwrap_or_default()
        }
        Value::Array(items) => items.iter().map(|item| substitute(item, known)).collect(),
        Value::Object(members) => {
            members.iter().map(|(name, member)| (name, substitute(member, known))).collect()
        }
        other => other.clone(),
    }
}
