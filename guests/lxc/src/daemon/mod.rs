//! The REST API that Incus and LXD share. Answers are told apart by status code, never by text.

mod files;
mod instances;
mod operations;

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use capstan_sdk::http::{Request, Response, Trust};
use capstan_sdk::{Context, Credential, Error, Object, Secret, code};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::files::File;
pub use self::instances::{Instance, Keys, State};
pub use self::operations::Task;
use crate::stop::{Step, Stop, invalid};

/// Before it answers a create, the daemon may ask an image server.
const TIMEOUT: Duration = Duration::from_secs(30);
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Daemon {
    url: String,
    project: String,
    secret: String,
    check: Cell<Check>,
    server: OnceCell<Server>,
}

/// How the daemon's certificate is checked.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    SystemRoots,
    Pin,
    Authority,
    Skip,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Server {
    auth: String,
    api_extensions: Vec<String>,
    pub environment: Environment,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Environment {
    /// `incus` or `lxd`.
    pub server: String,
    pub server_clustered: bool,
}

#[derive(Deserialize)]
struct Reply<T> {
    metadata: T,
}

#[derive(Deserialize)]
struct Complaint {
    error: String,
}

impl Daemon {
    /// The keys of an identity Secret that the plugin reads. The client's key stays with the host.
    pub const SECRET_FIELDS: &[&str] =
        &["/data/server", "/data/server-crt", "/data/project", "/data/insecure-skip-verify"];

    pub fn new(identity: &Secret) -> Step<Self> {
        let text = |key| match identity.text(key) {
            Ok(value) => Ok(value.unwrap_or_default().trim()),
            Err(error) => invalid(error.message()),
        };
        let url = text("server")?.trim_end_matches('/');
        if !url.starts_with("https://") {
            return invalid(format!("the key server of Secret {} must be an https URL", identity.name()));
        }
        let check = match (is_true(text("insecure-skip-verify")?), text("server-crt")?) {
            (Some(true), _) => Check::Skip,
            (_, "") => Check::SystemRoots,
            _ => Check::Pin,
        };
        Ok(Self {
            url: url.into(),
            project: text("project")?.into(),
            secret: identity.name().into(),
            check: check.into(),
            server: OnceCell::new(),
        })
    }

    /// What the daemon is and can do. It fails unless the daemon trusts the client.
    pub fn server(&self, cx: &mut Context) -> Step<&Server> {
        if let Some(server) = self.server.get() {
            return Ok(server);
        }
        match self.get::<Server>(cx, "")? {
            Some(server) if server.auth == "trusted" => Ok(self.server.get_or_init(|| server)),
            _ => Err(failure(format!("the daemon does not trust the client-crt of Secret {}", self.secret))),
        }
    }

    pub fn project(&self) -> &str {
        if self.project.is_empty() { "default" } else { &self.project }
    }

    /// What is at a path under `/1.0`, or none.
    pub fn get<T: DeserializeOwned>(&self, cx: &mut Context, path: &str) -> Step<Option<T>> {
        self.find(cx, self.request("GET", path))?.as_ref().map(metadata).transpose()
    }

    /// Sends a JSON body, and gives the reply's `metadata`.
    pub fn call(&self, cx: &mut Context, method: &str, path: &str, body: &Value) -> Step<Value> {
        metadata(&self.demand(cx, self.request(method, path).json(body))?)
    }

    /// Absent is fine.
    pub fn delete(&self, cx: &mut Context, path: &str) -> Step<()> {
        self.find(cx, self.request("DELETE", path)).map(drop)
    }

    fn request(&self, method: &str, path: &str) -> Request {
        let mut url = format!("{}/1.0{path}", self.url);
        if !self.project.is_empty() {
            url +=
                &format!("{}project={}", if path.contains('?') { '&' } else { '?' }, escape(&self.project));
        }
        let credential = |key| Credential::secret(&self.secret, key);
        Request::new(method, url)
            .identity(credential("client-crt"), credential("client-key"))
            .timeout(TIMEOUT)
    }

    fn find(&self, cx: &mut Context, request: Request) -> Step<Option<Response>> {
        match self.demand(cx, request) {
            Err(Stop::Failed(error)) if error.code() == ABSENT => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn demand(&self, cx: &mut Context, request: Request) -> Step<Response> {
        let step = describe(&request);
        let response = self.send(cx, request).map_err(|error| error.context(&step))?;
        if response.is_success() {
            return Ok(response);
        }
        // A proxy's 404 must not count as proof that an instance is gone.
        let Ok(Complaint { error }) = response.json() else {
            let message = format!("{step}: status {}, and not from Incus or LXD", response.status);
            return Err(Error::new(code::UNAVAILABLE, message).into());
        };
        let message = format!("{step}: {error}");
        Err(match response.status {
            400 | 403 if !step.starts_with("GET") => Stop::Refused(message),
            404 => Error::new(ABSENT, message).into(),
            _ => failure(message),
        })
    }

    /// `server-crt` is usually the daemon's own certificate, which lacks its address. It may be a CA's.
    fn send(&self, cx: &mut Context, request: Request) -> Result<Response, Error> {
        let certificate = || Credential::secret(&self.secret, "server-crt");
        match self.check.get() {
            Check::SystemRoots => cx.send(&request),
            Check::Skip => cx.send(&request.trust(Trust::Anyone)),
            Check::Authority => cx.send(&request.trust(Trust::Ca(certificate()))),
            Check::Pin => match cx.send(&request.clone().trust(Trust::Pin(certificate()))) {
                Err(error) if error.code() == code::UNTRUSTED => {
                    self.check.set(Check::Authority);
                    self.send(cx, request)
                }
                outcome => outcome,
            },
        }
    }
}

impl Server {
    pub fn has(&self, extension: &str) -> bool {
        self.api_extensions.iter().any(|has| has == extension)
    }

    /// Refuses a feature whose API extensions the daemon lacks.
    pub fn require(&self, feature: &str, extensions: &[&str]) -> Step<()> {
        match extensions.iter().find(|needed| !self.has(needed)) {
            Some(missing) => {
                Err(Stop::Refused(format!("{feature} needs a daemon with the extension {missing}")))
            }
            None => Ok(()),
        }
    }

    pub fn require_oci(&self, feature: &str) -> Step<()> {
        self.require(feature, &["instance_oci", "instance_oci_entrypoint"])
    }
}

/// The code of the daemon's 404. The host's `not-found` means that the Secret is missing.
pub const ABSENT: &str = "daemon-not-found";
/// The code of any other complaint of the daemon's.
pub const COMPLAINT: &str = "daemon-error";

/// Text as one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, UNRESERVED).to_string()
}

/// A boolean, in the spellings that the Go provider accepts.
pub fn is_true(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn failure(message: String) -> Stop {
    Error::new(COMPLAINT, message).into()
}

fn metadata<T: DeserializeOwned>(response: &Response) -> Step<T> {
    Ok(response.json::<Reply<T>>()?.metadata)
}

/// The method and path, without what came from the Secret.
fn describe(request: &Request) -> String {
    let url = request.url.split('?').next().unwrap_or_default();
    format!("{} {}", request.method, &url[url.rfind("/1.0/").or(url.rfind("/1.0")).unwrap_or(url.len())..])
}

/// Go writes an empty map or list as null.
fn or_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
