//! New plugins, from the templates and the SDK that the binary carries in `host/embedded`.

mod name;
mod workspace;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use include_dir::{Dir, DirEntry};

pub use self::name::Name;

/// The Python template is the example of this name.
const PYTHON_EXAMPLE: &str = "greeter";

#[derive(Clone, Copy)]
pub enum Template {
    Rust,
    Bootstrap,
    Infrastructure,
    Python,
}

#[derive(Debug, thiserror::Error)]
pub enum ScaffoldError {
    #[error("{0} already exists; choose another name")]
    Exists(PathBuf),
    #[error("cannot write {0}")]
    Write(PathBuf, #[source] io::Error),
}

/// The files of a new project, by their paths in it.
pub struct Project(BTreeMap<PathBuf, String>);

impl Project {
    pub fn new(embedded: &Dir, template: Template, name: &Name) -> Self {
        const SDK: &str = r#"capstan-sdk = { path = "capstan/guests/sdk" }"#;
        const CAPI: &str = r#"capstan-capi = { path = "capstan/guests/capi" }"#;
        let (folder, crates) = match template {
            Template::Rust => ("rust/plain", SDK.to_owned()),
            Template::Bootstrap => ("rust/bootstrap", [CAPI, SDK].join("\n")),
            Template::Infrastructure => ("rust/infrastructure", [CAPI, SDK].join("\n")),
            Template::Python => {
                let named = |(path, text): (_, &str)| (path, text.replace(PYTHON_EXAMPLE, name.as_str()));
                return Self(files(embedded, "python").into_iter().map(named).collect());
            }
        };
        let own = ["rust/common", folder].into_iter().flat_map(|folder| files(embedded, folder));
        let own = own.map(|(path, text)| (path, name.fill(text).replace("{{capstan_crates}}", &crates)));
        let sdk = workspace::trimmed(files(embedded, "capstan"));
        Self(own.chain(sdk.map(|(path, text)| (Path::new("capstan").join(path), text))).collect())
    }

    /// Makes the folder, whole or not at all.
    pub fn write(&self, folder: &Path) -> Result<(), ScaffoldError> {
        let made = folder.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::create_dir(folder));
        made.map_err(|error| match folder.symlink_metadata() {
            Ok(_) => ScaffoldError::Exists(folder.to_owned()),
            Err(_) => ScaffoldError::Write(folder.to_owned(), error),
        })?;
        for (path, text) in &self.0 {
            let path = folder.join(path);
            if let Err(error) = write_file(&path, text) {
                let _ = fs::remove_dir_all(folder);
                return Err(ScaffoldError::Write(path, error));
            }
        }
        Ok(())
    }
}

fn write_file(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)?;
    if text.starts_with("#!/") {
        // Whoever the umask lets read it may run it.
        let mode = fs::metadata(path)?.permissions().mode();
        fs::set_permissions(path, fs::Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
    }
    Ok(())
}

/// The text files below a folder. Each loses the ending `.in`, which hides it from cargo and git.
fn files<'a>(embedded: &'a Dir, folder: &str) -> BTreeMap<PathBuf, &'a str> {
    let (mut found, mut entries) = (BTreeMap::new(), Vec::from_iter(embedded.entries()));
    while let Some(entry) = entries.pop() {
        entries.extend(entry.children());
        if let DirEntry::File(file) = entry
            && let (Ok(path), Some(text)) = (file.path().strip_prefix(folder), file.contents_utf8())
        {
            let is_hidden = path.extension().is_some_and(|ending| ending == "in");
            found.insert(if is_hidden { path.with_extension("") } else { path.to_owned() }, text);
        }
    }
    found
}
