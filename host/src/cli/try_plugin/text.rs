//! A transcript, for people.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::cli::output::{plain, sections};
use crate::model::title;
use crate::offline::{Call, Standing, Transcript, Write};

pub fn name_of(object: &Standing) -> String {
    title(&object.kind, Some(&object.namespace), &object.name, "")
}

pub fn as_text(transcript: &Transcript) -> String {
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
