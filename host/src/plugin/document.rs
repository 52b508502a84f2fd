//! `NAME.yaml`: what the operator says about a plugin.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::access::Grants;
use crate::model::Limits;

pub const EXTENSIONS: [&str; 2] = ["yaml", "yml"];

#[derive(Debug, Deserialize)]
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

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub grants: Grants,
    pub limits: Limits,
    pub settings: Map<String, Value>,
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

/// The document beside a plugin, or the defaults if there is none.
pub fn beside(wasm: &Path, name: &str) -> Result<Spec, DocumentError> {
    // A dangling link counts as present: running without its grants would widen them.
    let mut present =
        EXTENSIONS.iter().map(|end| wasm.with_extension(end)).filter(|path| path.symlink_metadata().is_ok());
    let path = match (present.next(), present.next()) {
        (None, _) => return Ok(Spec::default()),
        (Some(one), Some(other)) => return Err(DocumentError::Ambiguous(one, other)),
        (Some(path), None) => path,
    };
    match std::fs::read_to_string(&path) {
        Ok(text) => parse(&text, name).map_err(|cause| DocumentError::Invalid(path, cause)),
        Err(error) => Err(DocumentError::Read(path, error)),
    }
}

fn parse(text: &str, name: &str) -> Result<Spec, String> {
    // Without the quoted lines: settings are not for the log.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    let documents: Vec<Document> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())?;
    let [document] = <[Document; 1]>::try_from(documents)
        .map_err(|documents| format!("it must hold one ClusterPlugin, not {} documents", documents.len()))?;
    if (document.api_version.as_str(), document.kind.as_str()) != ("capstan.dev/v1alpha1", "ClusterPlugin") {
        return Err("it must have apiVersion capstan.dev/v1alpha1 and kind ClusterPlugin".to_owned());
    }
    if let Some(other) = document.metadata.and_then(|metadata| metadata.name).filter(|stated| stated != name)
    {
        return Err(format!("its metadata.name is {other:?}, but the file's name says {name:?}"));
    }
    Ok(document.spec.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bytesize::ByteSize;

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
            (HEAD.replace("ClusterPlugin", "Pod"), "kind ClusterPlugin"),
            (HEAD.replace("widgets", "other"), "\"other\""),
            (format!("{HEAD}---\n{HEAD}"), "not 2 documents"),
            (String::new(), "not 0 documents"),
        ] {
            let error = parse(&text, "widgets").unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
