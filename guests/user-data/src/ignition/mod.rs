//! Ignition 3.3.0, and Butane as a way to add to it.

mod butane;
mod check;
mod merge;
mod mount;
mod schema;

use std::fmt;

use serde_json::{Value, json};

use crate::encoding::{base64, from_base64};
use crate::{File, gzip, yaml};

const VERSION: &str = "3.3.0";

/// An Ignition config. It has no templating: all text is literal.
#[derive(Clone, Debug, PartialEq)]
pub struct Ignition(Value);

/// A filesystem that already exists, to be mounted while Ignition writes files.
#[derive(Clone, Copy, Debug)]
pub struct Filesystem<'a> {
    pub path: &'a str,
    pub device: &'a str,
    pub format: &'a str,
    pub mount_options: &'a [&'a str],
}

/// Something wrong at one place in a config. It never holds a file's contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub place: String,
    pub problem: &'static str,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.place, self.problem)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error("{0:?} is not supported")]
    Unsupported(String),
    #[error("{0}")]
    Invalid(Finding),
}

impl Error {
    fn invalid(place: impl Into<String>, problem: &'static str) -> Self {
        Self::Invalid(Finding { place: place.into(), problem })
    }
}

impl Default for Ignition {
    fn default() -> Self {
        Self(json!({"ignition": {"version": VERSION}}))
    }
}

impl Ignition {
    /// Translates Butane, read as `fcos` 1.4 whatever its `variant` and `version` say.
    ///
    /// It takes users and groups, files, directories, links, disks, filesystems, systemd units and
    /// kernel arguments. Any other key is an error that names it.
    pub fn from_butane(text: &str) -> Result<Self, Error> {
        let mut config = Self::default();
        config.merge(Self(butane::translate(yaml::parse(text)?)?));
        config.check()?;
        Ok(config)
    }

    /// Adds a file that replaces whatever is at its path, or is appended to it.
    pub fn add_file(&mut self, file: &File) -> Result<(), Error> {
        let invalid = |problem| Error::invalid(format!("the file {:?}", file.path), problem);
        let text = file.content.as_str();
        let source = match file.encoding.as_deref() {
            None => data_url(text.as_bytes()),
            Some("base64") => data_url(&from_base64(text).ok_or_else(|| invalid("is not base64"))?),
            Some(_) => return Err(invalid("has an encoding that cannot be used with Ignition")),
        };
        let mut entry = if file.append {
            json!({"path": file.path, "append": [{"source": source}]})
        } else {
            json!({"path": file.path, "overwrite": true, "contents": {"source": source}})
        };
        if let Some(permissions) = &file.permissions {
            // Ignition 3.3 would drop setuid, setgid and sticky without a word.
            let mode = mode(permissions).filter(|mode| *mode <= 0o777);
            entry["mode"] = mode.ok_or_else(|| invalid("needs octal permissions up to 0777"))?.into();
        }
        let names = file.owner.as_deref().unwrap_or_default().split(':').map(str::trim);
        for (key, name) in ["user", "group"].into_iter().zip(names).filter(|(_, name)| !name.is_empty()) {
            entry[key] = json!({"name": name});
        }
        push(&mut self.0["storage"]["files"], entry);
        Ok(())
    }

    /// Enables a unit. Without contents, it must be one that the machine has.
    pub fn enable_unit(&mut self, name: &str, contents: Option<&str>) {
        let mut unit = json!({"name": name, "enabled": true});
        if let Some(contents) = contents {
            unit["contents"] = contents.into();
        }
        push(&mut self.0["systemd"]["units"], unit);
    }

    pub fn add_filesystem(&mut self, Filesystem { path, device, format, mount_options }: Filesystem) {
        let entry = json!({
            "path": path,
            "device": device,
            "format": format,
            "mountOptions": mount_options,
            "wipeFilesystem": false,
        });
        push(&mut self.0["storage"]["filesystems"], entry);
    }

    /// Lays `child` on top, by Ignition's rules: entries for the same thing are merged field by
    /// field, and the child's fields win.
    pub fn merge(&mut self, child: Self) {
        merge::config(&mut self.0, child.0);
    }

    /// What is allowed, but is probably a mistake.
    pub fn warnings(&self) -> Vec<Finding> {
        check::config(&self.0).warnings
    }

    /// The JSON, unless Ignition would refuse it. A machine with such a config does not boot.
    pub fn render(&self) -> Result<String, Error> {
        self.check()?;
        Ok(self.0.to_string())
    }

    /// A config whose only content is the order to replace itself with this one, compressed.
    pub fn render_gzipped(&self) -> Result<String, Error> {
        let replace = json!({"compression": "gzip", "source": data_url(&gzip(self.render()?.as_bytes()))});
        Ok(json!({"ignition": {"version": VERSION, "config": {"replace": replace}}}).to_string())
    }

    fn check(&self) -> Result<(), Error> {
        check::config(&self.0).errors.into_iter().next().map_or(Ok(()), |error| Err(Error::Invalid(error)))
    }
}

/// Octal, unless only the decimal reading makes sense: Ignition's own habit is `420` for `0644`.
fn mode(permissions: &str) -> Option<u64> {
    let octal = u64::from_str_radix(permissions.trim_start_matches("0o"), 8).ok();
    let decimal = permissions.parse().ok().filter(|_| !permissions.starts_with('0'));
    [octal, decimal].into_iter().flatten().find(|mode| check::is_usual_mode(*mode)).or(octal)
}

fn data_url(data: &[u8]) -> String {
    format!("data:;base64,{}", base64(data))
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// The items of a list that may be absent.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string that may be absent.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
