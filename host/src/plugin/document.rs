//! `NAME.yaml`: what the operator says about a plugin.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::files::read_file;
use super::findings::Findings;
use crate::access::Grants;
use crate::model::{LabelSelector, Limits, duration};
use crate::reconcile::{Account, Policy, Share};

pub const EXTENSIONS: [&str; 2] = ["yaml", "yml"];
const LARGEST: ByteSize = ByteSize::mib(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    api_version: String,
    kind: String,
    metadata: Option<Metadata>,
    spec: Option<Spec>,
}

#[derive(Debug, Deserialize)]
struct Metadata {
    name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub grants: Grants,
    pub limits: Limits,
    pub settings: Map<String, Value>,
    pub rollout: Rules,
    pub suspend: bool,
    pub release: bool,
    /// Whether a version that would gain access waits for promotion, as a resource's does.
    #[serde(skip)]
    pub holds_gains: bool,
    /// The limits that a policy has lowered.
    #[serde(skip)]
    pub capped: Vec<&'static str>,
    #[serde(skip)]
    pub account: Option<Arc<Account>>,
    #[serde(skip)]
    pub findings: Findings,
}

impl Spec {
    pub fn policy(&self) -> Policy {
        Policy {
            grants: self.grants.clone().into(),
            limits: self.limits.clone().into(),
            release: self.release,
            network: None,
            account: self.account.clone(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Rules {
    pub mode: Mode,
    canary: Option<Canary>,
    pub promote: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub armed_for: Duration,
    pub attempt: u64,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            canary: None,
            promote: None,
            armed_for: Duration::from_secs(600),
            attempt: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Auto,
    Shadow,
    Canary,
    Immediate,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Canary {
    percent: Option<u8>,
    selector: Option<LabelSelector>,
}

impl Rules {
    pub fn canary_share(&self) -> Option<Share> {
        match self.canary.as_ref()? {
            Canary { percent: Some(percent @ ..=100), selector: None } => Some(Share::Percent(*percent)),
            Canary { percent: None, selector: Some(selector) } => Some(Share::Selector(selector.clone())),
            _ => None,
        }
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_digest = |text: &str| {
            text.strip_prefix("sha256:").is_some_and(|digits| {
                digits.len() == 64 && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
            })
        };
        if (self.mode == Mode::Canary || self.canary.is_some()) && self.canary_share().is_none() {
            Err("rollout.canary needs either a percent from 0 to 100 or a selector")
        } else if self.canary.is_some() && matches!(self.mode, Mode::Auto | Mode::Immediate) {
            Err("rollout.canary is set, but in this mode a new version takes all objects; set mode: canary")
        } else if !self.promote.as_deref().is_none_or(is_digest) {
            Err("rollout.promote must be a whole digest, as `capstan inspect` shows it")
        } else {
            Ok(())
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("cannot read {0}")]
    Read(PathBuf, #[source] io::Error),
    #[error("both {0} and {1} exist; keep one")]
    Ambiguous(PathBuf, PathBuf),
    #[error("{0}: {1}")]
    Invalid(PathBuf, String),
}

/// The document beside a plugin and its text, or the defaults if there is none.
pub fn beside(wasm: &Path, name: &str) -> Result<(Spec, Option<String>), DocumentError> {
    // A dangling link counts as present: running without its grants would widen them.
    let mut present =
        EXTENSIONS.iter().map(|end| wasm.with_extension(end)).filter(|path| path.symlink_metadata().is_ok());
    let path = match (present.next(), present.next()) {
        (None, _) => return Ok((Spec::default(), None)),
        (Some(one), Some(other)) => return Err(DocumentError::Ambiguous(one, other)),
        (Some(path), None) => path,
    };
    match read_file(&path, LARGEST).and_then(|bytes| String::from_utf8(bytes).map_err(io::Error::other)) {
        Ok(text) => parse(&text, name)
            .map(|spec| (spec, Some(text)))
            .map_err(|cause| DocumentError::Invalid(path, cause)),
        Err(error) => Err(DocumentError::Read(path, error)),
    }
}

/// A document that was valid when it was saved. `None` stands for there having been none.
pub fn parse_saved(text: Option<&str>, name: &str) -> Option<Spec> {
    text.map_or(Ok(Spec::default()), |text| parse(text, name)).ok()
}

pub fn parse(text: &str, name: &str) -> Result<Spec, String> {
    // Without the quoted lines: settings are not for the log.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    // JSON allows characters in a string that YAML would fold or refuse.
    let documents: Vec<Document> = match serde_json::from_str(text) {
        Ok(document) => vec![document],
        Err(_) => {
            serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())?
        }
    };
    let [document] = <[Document; 1]>::try_from(documents)
        .map_err(|documents| format!("it must hold one ClusterPlugin, not {} documents", documents.len()))?;
    if (document.api_version.as_str(), document.kind.as_str()) != ("capstan.dev/v1alpha1", "ClusterPlugin") {
        return Err("it must have apiVersion capstan.dev/v1alpha1 and kind ClusterPlugin".to_owned());
    }
    if let Some(other) = document.metadata.and_then(|metadata| metadata.name).filter(|stated| stated != name)
    {
        return Err(format!("its metadata.name is {other:?}, but the file's name says {name:?}"));
    }
    let spec = document.spec.unwrap_or_default();
    spec.rollout.check()?;
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "apiVersion: capstan.dev/v1alpha1\nkind: ClusterPlugin\nmetadata: {name: widgets}\n";

    #[test]
    fn a_file_is_read_however_it_was_saved() {
        let plain = format!(
            "{HEAD}spec:\n  limits: {{cpuTime: 250ms, memory: 64Mi, logSize: 100}}\n  settings: {{a: no}}\n"
        );
        for text in [
            plain.clone(),
            format!("\u{feff}{}", plain.replace('\n', "\r\n")),
            format!("# note\n---\n{plain}---\n"),
        ] {
            let Spec { limits, settings, .. } = parse(&text, "widgets").unwrap();
            assert_eq!(limits.cpu_time, Duration::from_millis(250));
            assert_eq!((limits.memory, limits.log_size), (ByteSize::mib(64), ByteSize(100)));
            assert_eq!(limits.wall_time, Limits::default().wall_time);
            assert_eq!(settings["a"], "no");
        }
    }

    #[test]
    fn a_mistake_is_named_and_never_ignored() {
        for (text, cause) in [
            (format!("{HEAD}spec:\n  grant: {{}}\n"), "unknown field `grant`"),
            (format!("{HEAD}spec:\n  limits:\n    cpu: 1s\n"), "line 6"),
            (format!("{HEAD}spec: {{limits: {{cpuTime: 0s}}}}\n"), "above zero"),
            (format!("{HEAD}spec: {{limits: {{memory: lots}}}}\n"), "lots"),
            (format!("{HEAD}spec: {{rollout: {{mode: canary}}}}\n"), "needs either"),
            (
                format!("{HEAD}spec: {{rollout: {{mode: canary, canary: {{percent: 101}}}}}}\n"),
                "needs either",
            ),
            (format!("{HEAD}spec: {{rollout: {{canary: {{percent: 1}}}}}}\n"), "set mode: canary"),
            (format!("{HEAD}spec: {{rollout: {{promote: v2}}}}\n"), "whole digest"),
            (HEAD.replace("ClusterPlugin", "Pod"), "kind ClusterPlugin"),
            (HEAD.replace("widgets", "other"), "\"other\""),
            (format!("{HEAD}---\n{HEAD}"), "not 2 documents"),
            (String::new(), "not 0 documents"),
        ] {
            let error = parse(&text, "widgets").err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
    }
}
