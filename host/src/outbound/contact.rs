//! What can be said of a call in public: whom it is for and of what sort it is, but not what it says.

use serde::Deserialize;
use url::Url;

use super::call::{Call, HostKey, Machine, Put, PutDownload, Returned, Run};
use super::dial::authority;

/// One call's dealing with one server.
#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    /// Such as `https://example.com` or `ssh://example.com:22`.
    pub server: String,
    pub act: Act,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    /// `GET`, `HEAD`, a lookup, a host key or a download.
    Read,
    /// `DELETE`, with its path.
    Delete(String),
    /// Any other method.
    Method(String),
    /// A command or a file. Either can do all that the other can.
    LogIn,
}

impl Call {
    pub fn contact(&self) -> Contact {
        let ssh = |host: &str, port| format!("ssh://{}", authority(&host.to_ascii_lowercase(), port));
        let (server, act) = match self {
            Self::Send(request) => {
                let (server, path) = origin_and_path(&request.url);
                match request.method.to_ascii_uppercase() {
                    method if method == "GET" || method == "HEAD" => (server, Act::Read),
                    method if method == "DELETE" => (server, Act::Delete(path)),
                    method => (server, Act::Method(method)),
                }
            }
            Self::Resolve(request) => (format!("dns:{}", request.name.to_ascii_lowercase()), Act::Read),
            Self::HostKey(request) => (ssh(&request.host, request.port), Act::Read),
            Self::Download(request) => (origin_and_path(&request.url).0, Act::Read),
            Self::Run(Run { machine, .. })
            | Self::Put(Put { machine, .. })
            | Self::PutDownload(PutDownload { machine, .. }) => {
                (ssh(&machine.host, machine.port), Act::LogIn)
            }
        };
        Contact { server, act }
    }

    /// Whether it may change something outside.
    pub fn acts(&self) -> bool {
        self.contact().act != Act::Read
    }

    /// With no query, header, body or command, since any of those may hold a secret.
    pub fn title(&self) -> String {
        let place = |url: &str| <[String; 2]>::from(origin_and_path(url)).concat();
        let login = |it: &Machine| format!("{}@{}", it.user, authority(&it.host, it.port));
        match self {
            Self::Send(request) => format!("{} {}", request.method, place(&request.url)),
            Self::Resolve(request) => format!("resolve {}", request.name),
            Self::HostKey(HostKey { host, port, .. }) => format!("host-key {}", authority(host, *port)),
            Self::Run(request) => format!("run {}", login(&request.machine)),
            Self::Put(request) => format!("put {} {}", login(&request.machine), request.path),
            Self::Download(request) => format!("download {}", place(&request.url)),
            Self::PutDownload(request) => {
                format!("put-download {} {}", login(&request.machine), request.path)
            }
        }
    }
}

fn origin_and_path(url: &str) -> (String, String) {
    match Url::parse(url).ok().filter(|url| url.origin().is_tuple()) {
        Some(url) => (url.origin().ascii_serialization(), url.path().to_owned()),
        None => ("(an invalid URL)".to_owned(), String::new()),
    }
}

impl Returned {
    /// How it went, in a word or two.
    pub fn summary(&self) -> String {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            status: Option<u16>,
            exit_status: Option<u32>,
            signal: Option<String>,
            done: Option<bool>,
        }
        match serde_json::from_str(&self.head).unwrap_or_default() {
            Head { status: Some(status), .. } => status.to_string(),
            Head { exit_status: Some(status), .. } => format!("exit status {status}"),
            Head { signal: Some(signal), .. } => format!("signal {signal}"),
            Head { done: Some(false), .. } => "under way".to_owned(),
            _ => "done".to_owned(),
        }
    }
}
