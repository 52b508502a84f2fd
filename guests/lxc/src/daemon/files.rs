//! Files in an instance.

use capstan_sdk::Context;
use serde_json::{Value, json};

use super::instances::path;
use super::{Daemon, escape, failure};
use crate::stop::Step;

/// With a form's type, the daemon stores nothing and reports success.
const RAW: &str = "application/octet-stream";

/// A file of root's. Its folder must exist.
pub struct File {
    path: String,
    kind: FileKind,
    /// For a link, its target.
    content: Vec<u8>,
}

#[derive(Clone, Copy)]
enum FileKind {
    Plain { mode: u32 },
    Link,
}

impl File {
    pub fn plain(path: &str, mode: u32, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), kind: FileKind::Plain { mode }, content: content.into() }
    }

    pub fn link(path: &str, target: &str) -> Self {
        Self { path: path.into(), kind: FileKind::Link, content: target.into() }
    }
}

impl Daemon {
    pub fn read_file(&self, cx: &mut Context, name: &str, file: &str) -> Step<Option<Vec<u8>>> {
        Ok(self.find(cx, self.request("GET", &file_path(name, file)))?.map(|response| response.body))
    }

    pub fn write_file(&self, cx: &mut Context, name: &str, file: &File) -> Step<()> {
        let (type_, mode) = match file.kind {
            FileKind::Plain { mode } => ("file", mode),
            FileKind::Link => ("symlink", 0o777),
        };
        let mode = format!("{mode:04o}");
        let mut request = self.request("POST", &file_path(name, &file.path)).header("content-type", RAW);
        // Each daemon ignores the other's headers.
        for prefix in ["x-lxd", "x-incus"] {
            for (key, value) in
                [("type", type_), ("mode", &mode), ("uid", "0"), ("gid", "0"), ("write", "overwrite")]
            {
                request = request.header(format!("{prefix}-{key}"), value);
            }
        }
        self.demand(cx, request.body(file.content.clone())).map(drop)
    }

    /// Has the daemon write files at the first start, from Pongo2 templates. Unlike plain files, these
    /// get their folders made, and reach a virtual machine that is not running yet.
    pub fn add_templates(&self, cx: &mut Context, name: &str, templates: &[(String, String)]) -> Step<()> {
        if templates.is_empty() {
            return Ok(());
        }
        let metadata_path = path(name, "/metadata");
        let Some(Value::Object(mut metadata)) = self.get(cx, &metadata_path)? else {
            return Err(failure(format!("instance {name} has no metadata")));
        };
        let mut entries = metadata.get("templates").and_then(Value::as_object).cloned().unwrap_or_default();
        for (file, source) in templates {
            let template = format!("{}.tpl", file.rsplit('/').next().unwrap_or_default());
            let request =
                self.request("POST", &format!("{metadata_path}/templates?path={}", escape(&template)));
            self.demand(cx, request.header("content-type", RAW).body(source.as_bytes()))?;
            entries
                .insert(file.clone(), json!({"when": ["create"], "create_only": true, "template": template}));
        }
        metadata.insert("templates".into(), entries.into());
        self.call(cx, "PUT", &metadata_path, &metadata.into()).map(drop)
    }
}

fn file_path(name: &str, file: &str) -> String {
    path(name, &format!("/files?path={}", escape(file)))
}
