//! Scripted answers to HTTP and SSH calls. Nothing here opens a socket or looks up a name.

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::builtin::{list_of, map_of, of_type, record};
use super::transcript::{self, Step, Steps};
use crate::access::Reach;
use crate::model::{Code, Failure};
use crate::outbound::call::{Call, Returned};
use crate::reconcile::StandIn;

/// One entry of `http` or `ssh`. Of its patterns, those that are there must match.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    call: Option<String>,
    method: Option<String>,
    url: Option<String>,
    host: Option<String>,
    command: Option<String>,
    path: Option<String>,
    times: Option<u64>,

    error: Option<Code>,
    status: Option<u16>,
    headers: BTreeMap<String, String>,
    trailers: BTreeMap<String, String>,
    #[serde(alias = "stdout")]
    body: String,
    json: Option<Value>,
    base64: String,
    stderr: String,
    exit_status: u32,
    key: String,
    done: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Script {
    http: Vec<Entry>,
    ssh: Vec<Entry>,
    names: BTreeMap<String, Vec<IpAddr>>,
}

/// Of the whole file.
pub fn schema() -> Value {
    let (text, texts) = (of_type("string"), map_of(of_type("string")));
    let range = |least: u32, most: u32| json!({"type": "integer", "minimum": least, "maximum": most});
    let errors =
        ["unreachable", "untrusted", "unauthenticated", "timeout", "unavailable", "too-large", "checksum"];
    let (error, times) = (json!({"enum": errors}), range(1, u32::MAX));
    let http = json!({
        "method": text, "url": text, "times": times, "error": error, "status": range(100, 599), "headers": texts,
        "trailers": texts, "body": text, "json": true, "base64": {"type": "string", "format": "byte"},
    });
    let ssh = json!({
        "call": {"enum": ["run", "put", "host-key", "download", "put-download"], "default": "run"},
        "host": text, "command": text, "path": text, "url": text, "times": times, "error": error,
        "exitStatus": range(0, 255), "stdout": text, "stderr": text, "key": text, "done": of_type("boolean"),
    });
    let workload = json!({"secret": text, "namespace": text, "objects": of_type("array")});
    record(
        &[],
        json!({
            "http": list_of(record(&["url"], http)),
            "ssh": list_of(record(&[], ssh)),
            "names": map_of(json!({"type": "array", "minItems": 1, "items": {"type": "string", "format": "ip"}})),
            "workload": list_of(record(&["secret"], workload)),
        }),
    )
}

pub struct Answers {
    script: Mutex<Script>,
    steps: Steps,
}

/// A call, by the members that entries have patterns for.
#[derive(Default)]
struct Facts<'a> {
    call: &'a str,
    method: &'a str,
    url: &'a str,
    machine: Option<(&'a str, u16)>,
    command: &'a str,
    path: &'a str,
}

impl Answers {
    pub fn new(script: Script, steps: Steps) -> Self {
        Self { script: Mutex::new(script), steps }
    }

    /// It falls as `times` are used up, after which the same call may get another answer.
    pub fn times_left(&self) -> u64 {
        let script = self.script.lock();
        script.http.iter().chain(&script.ssh).filter_map(|entry| entry.times).sum()
    }
}

impl StandIn for Answers {
    fn answer(&self, call: &Call, body: &[u8], reach: &Reach) -> Result<Returned, Failure> {
        let (facts, mut script) = (Facts::of(call), self.script.lock());
        let result = match call {
            Call::Resolve(request) => script.resolve(&request.name, reach),
            _ => script.check_destinations(&facts, reach).and_then(|()| script.reply(&facts, &call.title())),
        };
        let stated = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        self.steps.add(Step::Call(transcript::Call {
            call: call.title(),
            query: facts.url.split_once('?').and_then(|(_, query)| stated(query)),
            command: stated(facts.command),
            body: stated(&String::from_utf8_lossy(body)),
            answer: result
                .as_ref()
                .map_or_else(|it| format!("{}: {it}", it.code.as_str()), Returned::summary),
            failed: result.is_err(),
        }));
        result
    }
}

impl<'a> Facts<'a> {
    fn of(call: &'a Call) -> Self {
        let on = |call, host: &'a str, port| Self { call, machine: Some((host, port)), ..Self::default() };
        match call {
            Call::Send(it) => Self { call: "send", method: &it.method, url: &it.url, ..Self::default() },
            Call::Resolve(_) => Self::default(),
            Call::HostKey(it) => on("host-key", &it.host, it.port),
            Call::Run(it) => Self { command: &it.command, ..on("run", &it.machine.host, it.machine.port) },
            Call::Put(it) => Self { path: &it.path, ..on("put", &it.machine.host, it.machine.port) },
            Call::Download(it) => Self { call: "download", url: &it.url, ..Self::default() },
            Call::PutDownload(it) => {
                Self { url: &it.url, path: &it.path, ..on("put-download", &it.machine.host, it.machine.port) }
            }
        }
    }
}

impl Script {
    pub fn extend(&mut self, more: Self) {
        self.http.extend(more.http);
        self.ssh.extend(more.ssh);
        self.names.extend(more.names);
    }

    fn resolve(&self, name: &str, reach: &Reach) -> Result<Returned, Failure> {
        if address_in(name).is_none() {
            reach.check_name(name, None)?;
        }
        let addresses = self.addresses_of(name).ok_or_else(|| unscripted("names", name))?;
        Ok(Returned::new(&json!({"addresses": addresses})))
    }

    fn addresses_of(&self, host: &str) -> Option<Vec<IpAddr>> {
        address_in(host).map(|address| vec![address]).or_else(|| self.names.get(host).cloned())
    }

    fn check_destinations(&self, facts: &Facts, reach: &Reach) -> Result<(), Failure> {
        let check = |host: &str, port| match self.addresses_of(host) {
            Some(addresses) => {
                let checks = addresses
                    .into_iter()
                    .map(|address| reach.check(host.trim_matches(['[', ']']), address, port));
                checks.reduce(Result::or).unwrap_or(Ok(()))
            }
            None => reach.check_name(host, Some(port)),
        };
        if facts.machine.is_none() || !facts.url.is_empty() {
            let url = Url::parse(facts.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let server = url.as_ref().and_then(|url| url.host_str().zip(url.port_or_known_default()));
            let (host, port) =
                server.ok_or_else(|| Failure::invalid("the URL is not an http or https URL"))?;
            check(host, port)?;
        }
        facts.machine.map_or(Ok(()), |(host, port)| check(host, port))
    }

    fn reply(&mut self, facts: &Facts, title: &str) -> Result<Returned, Failure> {
        let (list, entries) =
            if facts.call == "send" { ("http", &mut self.http) } else { ("ssh", &mut self.ssh) };
        let entry =
            entries.iter_mut().find(|entry| entry.fits(facts)).ok_or_else(|| unscripted(list, title))?;
        entry.times = entry.times.map(|times| times - 1);
        match entry.error {
            Some(code) => {
                Err(Failure::new(code, format!("the scripted answer to {title} is {}", code.as_str())))
            }
            None => Ok(entry.returned(facts.call)),
        }
    }
}

impl Entry {
    fn fits(&self, facts: &Facts) -> bool {
        let host = facts.machine.map_or("", |(host, _)| host);
        let pairs = [
            (&self.call, facts.call),
            (&self.url, facts.url),
            (&self.host, host),
            (&self.command, facts.command),
            (&self.path, facts.path),
        ];
        self.times != Some(0)
            && self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(facts.method))
            && pairs
                .iter()
                .all(|(pattern, text)| pattern.as_ref().is_none_or(|pattern| matches(pattern, text)))
    }

    fn returned(&self, call: &str) -> Returned {
        let pairs = |map: &BTreeMap<String, String>| -> Value {
            map.iter().map(|(name, value)| json!([name.to_ascii_lowercase(), value])).collect()
        };
        let head = match call {
            "send" => json!({
                "status": self.status.unwrap_or(200),
                "headers": pairs(&self.headers),
                "trailers": pairs(&self.trailers),
                "complete": true,
            }),
            "run" => json!({"exitStatus": self.exit_status, "truncated": false}),
            "host-key" => json!({"key": self.key}),
            _ => json!({"done": self.done.unwrap_or(true), "bytes": 0}),
        };
        let mut body = self.body.clone().into_bytes();
        body.extend(self.json.iter().flat_map(|json| json.to_string().into_bytes()));
        body.extend(BASE64_STANDARD.decode(self.base64.replace(['\r', '\n'], "")).unwrap_or_default());
        Returned {
            body: body.into(),
            stderr: self.stderr.clone().into_bytes().into(),
            ..Returned::new(&head)
        }
    }
}

fn address_in(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn unscripted(list: &str, what: &str) -> Failure {
    Failure::new(Code::Unreachable, format!("`{list}` in --answers has nothing for {what}"))
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_whole_text_and_no_part_of_it_twice() {
        for (pattern, text) in
            [("*", ""), ("a*", "ab"), ("*b*", "a\nb\nc"), ("a*b*c*d", "abcd"), ("a?.", "a?.")]
        {
            assert!(matches(pattern, text), "{pattern}");
        }
        for (pattern, text) in [("a", "ab"), ("a*a", "a"), ("*b*b*", "abc"), ("*c*b*", "abc"), ("a?", "ab")] {
            assert!(!matches(pattern, text), "{pattern}");
        }
    }
}
