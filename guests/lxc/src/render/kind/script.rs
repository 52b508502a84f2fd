//! A cloud-config's `write_files` and `runcmd`, as a script for bash.
//!
//! The script reports in cloud-init's status file, so that it is followed in the same way. Errors here
//! quote no value, since the data is a secret.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capstan_capi::SUCCESS_MARKER;
use capstan_user_data::shell::{join, quote};
use capstan_user_data::yaml::{self, Yaml};

use crate::stop::{Step, Stop, invalid};

const HOSTNAMES: [&str; 3] = ["v1.local_hostname", "ds.meta_data.local_hostname", "local_hostname"];

/// `$1` is a root folder other than `/`, to try the script in.
const FRAME: &str = r#"status=${1-}/var/lib/cloud/data/status.json
mkdir -p "${status%/*}"
report() { echo "{\"v1\": $1}" >"$status.new" && mv "$status.new" "$status"; }
fail() { report '{"stage": null, "modules-final": {"errors": ["see journalctl -u cluster-api-bootstrap"]}}'; exit 1; }
report '{"stage": "modules-final"}'
"#;

pub fn install_cloud_init() -> String {
    let install = "command -v cloud-init || { apt-get update && apt-get install -y --no-install-recommends cloud-init; }";
    format!(
        "{FRAME}{install} || fail\nrm \"$status\"\nsystemctl start --no-block cloud-init.target cloud-final.service\n"
    )
}

/// Unlike [`capstan_user_data::Actions`], this leaves files packed for the instance to decode, keeps the
/// owner of a file that names none, and refuses every key that it would not carry out.
pub fn from_cloud_config(data: &str, hostname: &str) -> Step<String> {
    let text = match data.strip_prefix("## template: jinja\n") {
        Some(text) => HOSTNAMES
            .iter()
            .fold(text.to_owned(), |text, name| text.replace(&format!("{{{{ {name} }}}}"), hostname)),
        None => data.to_owned(),
    };
    let document = match yaml::parse(&text) {
        Ok(Yaml::Map(document)) if text.starts_with("#cloud-config") => document,
        Ok(Yaml::Null) if text.starts_with("#cloud-config") => yaml::Map::default(),
        _ => return unsupported("bootstrap data that is not a cloud-config"),
    };
    let (mut files, mut commands) = (String::new(), String::new());
    for (key, value) in document {
        match (key.as_str(), value) {
            (_, Yaml::Null) => {}
            ("write_files", Yaml::List(items)) => files = items.into_iter().map(file).collect::<Step<_>>()?,
            ("runcmd", Yaml::List(items)) => commands = items.iter().map(command).collect::<Step<_>>()?,
            _ => return unsupported(&format!("the cloud-config's {key:?}")),
        }
    }
    // Cluster API's data has `kubeadm … && echo success > MARKER`, whose failure does not end `bash -e`.
    let check = match commands.contains(SUCCESS_MARKER) {
        true => format!("test -e \"${{1-}}{SUCCESS_MARKER}\" || fail\n"),
        false => String::new(),
    };
    let encoded = BASE64_STANDARD.encode(files + &commands);
    let done = r#"report '{"stage": null, "modules-final": {"errors": [], "finished": 1}}'"#;
    Ok(format!("{FRAME}bash -e <(base64 -d <<<'{encoded}') || fail\n{check}{done}\n"))
}

fn file(entry: Yaml) -> Step<String> {
    let Yaml::Map(entry) = entry else { return unsupported("an entry of write_files that is not a map") };
    let (mut path, mut content, mut decode, mut redirect) = (None, Vec::new(), "", ">");
    let (mut owner, mut mode) = (None, "0644".to_owned());
    for (key, value) in entry {
        match (key.as_str(), &value, value.as_str()) {
            (_, Yaml::Null, _) | ("owner" | "permissions" | "encoding", _, Some("")) => {}
            ("path", _, Some(text)) if text.starts_with('/') => path = Some(text.to_owned()),
            ("content", Yaml::Binary(bytes), _) => content.clone_from(bytes),
            ("content", _, Some(text)) => content = text.into(),
            ("owner", _, Some(text)) => owner = Some(text.to_owned()),
            ("permissions", _, Some(text)) => mode = text.into(),
            ("append", _, Some("true")) => redirect = ">>",
            ("append", _, Some("false")) | ("encoding", _, Some("text/plain")) => {}
            ("encoding", _, Some("b64" | "base64")) => decode = " | base64 -d",
            ("encoding", _, Some("gz" | "gzip")) => decode = " | gunzip",
            ("encoding", _, Some("gz+b64" | "gz+base64" | "gzip+b64" | "gzip+base64")) => {
                decode = " | base64 -d | gunzip"
            }
            _ => return unsupported(&format!("this {key:?} in write_files")),
        }
    }
    let Some(path) = path else { return unsupported("an entry of write_files without a path") };
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let mut lines = vec![
        join(["mkdir", "-p", &format!("{folder}/")]),
        format!(
            "(umask 077; base64 -d <<<'{}'{decode} {redirect}{})",
            BASE64_STANDARD.encode(content),
            quote(&path)
        ),
        join(["chmod", "--", &mode, &path]),
    ];
    lines.extend(owner.map(|owner| join(["chown", "--", &owner, &path])));
    Ok(lines.join("\n") + "\n")
}

fn command(entry: &Yaml) -> Step<String> {
    let line = match entry {
        Yaml::List(words) => words.iter().map(Yaml::as_str).collect::<Option<Vec<_>>>().map(join),
        other => other.as_str().map(str::to_owned),
    };
    line.map(|line| line + "\n")
        .ok_or_else(|| Stop::Invalid("an entry of runcmd is neither text nor a list".into()))
}

fn unsupported<T>(what: &str) -> Step<T> {
    invalid(format!(
        "a kind instance cannot run {what}, unless its config sets {} to true",
        super::WANTS_CLOUD_INIT
    ))
}
