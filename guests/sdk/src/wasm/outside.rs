//! Outside calls, in the contract's JSON.

use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::bindings::capstan::plugin::{http, ssh};
use super::{Imports, bytes, from_host, millis};
use crate::Result;
use crate::http::{Request, Response};
use crate::json::decode;
use crate::ssh::{Command, Download, File, Machine, Output, Progress};

impl Imports {
    pub(crate) fn send(&self, request: &Request) -> Result<Response> {
        #[derive(Deserialize)]
        struct Head {
            status: u16,
            headers: Vec<(String, String)>,
            trailers: Vec<(String, String)>,
            complete: bool,
        }
        let tls = (request.identity.is_some() || request.trust.is_some())
            .then(|| stated(json!({"identity": request.identity, "trust": request.trust})));
        let head = stated(json!({
            "method": request.method,
            "url": request.url,
            "headers": request.headers,
            "http2": request.http2,
            "tls": tls,
            "partial": request.partial,
            "proxy": request.proxy,
            "timeoutMs": limit(request.timeout),
            "maxBytes": request.max_bytes,
        }));
        let (head, body) = http::send(&bytes(&head), &request.body).map_err(from_host)?;
        let Head { status, headers, trailers, complete } = decode("the head of a response", &head)?;
        Ok(Response { status, headers, trailers, body, complete })
    }

    pub(crate) fn resolve(&self, name: &str) -> Result<Vec<IpAddr>> {
        #[derive(Deserialize)]
        struct Answer {
            addresses: Vec<IpAddr>,
        }
        let answer = http::resolve(&bytes(&json!({"name": name}))).map_err(from_host)?;
        Ok(decode::<Answer>("a name's addresses", &answer)?.addresses)
    }

    pub(crate) fn host_key(&self, host: &str, port: u16) -> Result<String> {
        #[derive(Deserialize)]
        struct Answer {
            key: String,
        }
        let answer = ssh::host_key(&bytes(&json!({"host": host, "port": port}))).map_err(from_host)?;
        Ok(decode::<Answer>("a host key", &answer)?.key)
    }

    pub(crate) fn run(&self, machine: &Machine, command: &Command) -> Result<Output> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct End {
            exit_status: Option<u32>,
            signal: Option<String>,
            truncated: bool,
        }
        let request = stated(json!({
            "machine": login(machine),
            "command": command.script,
            "sudo": command.sudo,
            "timeoutMs": limit(command.timeout),
            "maxBytes": command.max_bytes,
        }));
        let (end, stdout, stderr) = ssh::run(&bytes(&request), &command.stdin).map_err(from_host)?;
        let End { exit_status, signal, truncated } = decode("the end of a command", &end)?;
        Ok(Output { exit_status, signal, stdout, stderr, truncated })
    }

    pub(crate) fn put(&self, machine: &Machine, file: &File, content: &[u8]) -> Result<()> {
        let mut request = destination(machine, file);
        request["timeoutMs"] = limit(file.timeout).into();
        ssh::put(&bytes(&stated(request)), content).map_err(from_host)
    }

    pub(crate) fn download(&self, download: &Download) -> Result<Progress> {
        let answer = ssh::download(&fetching(download, json!({}))).map_err(from_host)?;
        decode("a download's progress", &answer)
    }

    pub(crate) fn put_download(
        &self,
        machine: &Machine,
        download: &Download,
        file: &File,
    ) -> Result<Progress> {
        let answer = ssh::put_download(&fetching(download, destination(machine, file))).map_err(from_host)?;
        decode("a download's progress", &answer)
    }
}

fn login(machine: &Machine) -> Value {
    stated(json!({
        "host": machine.host,
        "port": machine.port,
        "user": machine.user,
        "hostKeys": machine.host_keys,
        "privateKey": machine.private_key,
        "passphrase": machine.passphrase,
        "password": machine.password,
        "connectTimeoutMs": limit(machine.connect_timeout),
    }))
}

fn destination(machine: &Machine, file: &File) -> Value {
    json!({"machine": login(machine), "path": file.path, "mode": file.mode, "sudo": file.sudo})
}

fn fetching(download: &Download, mut request: Value) -> Vec<u8> {
    request["url"] = download.url.as_str().into();
    request["sha256"] = download.sha256.as_str().into();
    bytes(&request)
}

fn limit(time: Option<Duration>) -> Option<u64> {
    time.map(millis)
}

/// Leaves out the members that are null, so that the host's defaults apply.
fn stated(mut request: Value) -> Value {
    if let Some(members) = request.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    request
}
