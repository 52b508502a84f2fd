//! Logins, from the file that `docker login` writes and that a pull Secret holds.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::RemoteError;
use super::reference::{Reference, canonical_registry};

#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum Login {
    /// `USER:PASSWORD` in base64.
    Basic(String),
    /// To exchange for a token.
    Refresh(String),
    Token(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

impl Config {
    fn parse(json: &[u8]) -> Result<Self, RemoteError> {
        // The parser's own message may quote a password.
        serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            RemoteError::Invalid(format!(
                "the registry logins are not in the form of Docker's config.json (line {line}, column {column})"
            ))
        })
    }
}

impl Login {
    /// The entry that names the repository most closely.
    pub fn find(docker_config: &[u8], reference: &Reference) -> Result<Option<Self>, RemoteError> {
        let entries = Config::parse(docker_config)?.auths.into_iter();
        let fitting = entries.filter_map(|(name, entry)| Some((fit(&name, reference)?, entry)));
        let Some((_, entry)) = fitting.max_by_key(|(fit, _)| *fit) else { return Ok(None) };
        Ok(if !entry.registrytoken.is_empty() {
            Some(Self::Token(entry.registrytoken))
        } else if !entry.identitytoken.is_empty() {
            Some(Self::Refresh(entry.identitytoken))
        } else if !entry.auth.is_empty() {
            let pair = BASE64_STANDARD_NO_PAD.decode(entry.auth.trim().trim_end_matches('='));
            let pair = pair.ok().filter(|pair| pair.contains(&b':')).ok_or_else(|| {
                let registry = &reference.registry;
                RemoteError::Invalid(format!("the `auth` for {registry} is not USER:PASSWORD in base64"))
            })?;
            Some(Self::Basic(BASE64_STANDARD.encode(pair)))
        } else if !entry.username.is_empty() {
            Some(Self::Basic(BASE64_STANDARD.encode(format!("{}:{}", entry.username, entry.password))))
        } else {
            None
        })
    }
}

/// How closely an entry's name fits, if it does. As for the kubelet, it may have a path or start with `*.`.
fn fit(name: &str, reference: &Reference) -> Option<(usize, bool)> {
    let name = name.split_once("://").map_or(name, |(_scheme, rest)| rest);
    let (host, path) = name.split_once('/').unwrap_or((name, ""));
    let path = match path.trim_end_matches('/') {
        "v1" | "v2" => "",
        path => path,
    };
    let is_exact = canonical_registry(host).is_some_and(|host| host == reference.registry);
    let parent = reference.registry.split_once('.').map(|(_, parent)| parent);
    let is_below = host.strip_prefix("*.").is_some_and(|named| Some(named) == parent);
    let holds = path.is_empty() || format!("{}/", reference.path).starts_with(&format!("{path}/"));
    ((is_exact || is_below) && holds).then_some((path.len(), is_exact))
}

/// Logins with the answer of the credential helper that the user's own file names for the registry.
/// It runs a program, so it is never for a file from a Secret.
pub fn with_helpers(docker_config: Vec<u8>, reference: &str) -> Result<Vec<u8>, RemoteError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }

    let (config, reference) = (Config::parse(&docker_config)?, Reference::parse(reference)?);
    let name = reference.login_name();
    let helper = config.cred_helpers.get(name).unwrap_or(&config.creds_store);
    if helper.is_empty() {
        return Ok(docker_config);
    }
    let program = format!("docker-credential-{helper}");
    let failed = |why: String| RemoteError::Invalid(format!("{program}, which keeps Docker's logins, {why}"));
    let ask = || {
        let mut child =
            Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // A helper that does not read its question may still answer.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(name.as_bytes()));
        child.wait_with_output()
    };
    let output = ask().map_err(|error| failed(format!("cannot be run: {error}")))?;
    if String::from_utf8_lossy(&output.stdout).starts_with("credentials not found") {
        return Ok(docker_config);
    }
    let entry = match serde_json::from_slice(&output.stdout) {
        Ok(Answer { username, secret }) if username == "<token>" => json!({"identitytoken": secret}),
        Ok(Answer { username, secret }) => json!({"username": username, "password": secret}),
        Err(_) => return Err(failed(format!("gave no login for {name} ({})", output.status))),
    };
    Ok(json!({"auths": {name: entry}}).to_string().into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(config: &serde_json::Value, reference: &str) -> Result<Option<Login>, RemoteError> {
        Login::find(config.to_string().as_bytes(), &Reference::parse(reference).unwrap())
    }

    #[test]
    fn a_login_goes_only_to_the_registry_and_path_that_it_names() {
        let names = ["https://index.docker.io/v1/", "a.io", "a.io/team", "*.b.io", "x.b.io", "c.io:5000"];
        let config =
            json!({"auths": BTreeMap::from(names.map(|name| (name, json!({"registrytoken": name}))))});
        for (reference, expected) in [
            ("team/widgets", Some("https://index.docker.io/v1/")),
            ("a.io/team/x", Some("a.io/team")),
            ("a.io/team-2/x", Some("a.io")),
            ("x.b.io/x", Some("x.b.io")),
            ("y.b.io/x", Some("*.b.io")),
            ("c.io:5000/x", Some("c.io:5000")),
            ("c.io/x", None),
            ("a.io:5000/x", None),
            ("a.io.example.com/x", None),
            ("z.y.b.io/x", None),
        ] {
            let expected = expected.map(|name| Login::Token(name.to_owned()));
            assert_eq!(find(&config, reference).unwrap(), expected, "{reference}");
        }
    }

    #[test]
    fn a_broken_login_is_not_quoted() {
        for entry in [json!("hunter2"), json!({"auth": "hunter2"})] {
            let error = find(&json!({"auths": {"a.io": entry}}), "a.io/x").unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
