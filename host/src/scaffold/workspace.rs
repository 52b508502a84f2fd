//! The SDK's crates inherit from Capstan's workspace, so their copy needs a workspace too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MANIFEST: &str = "Cargo.toml";

/// The same files, with the workspace's manifest cut down to what these crates inherit.
pub(super) fn trimmed(files: BTreeMap<PathBuf, &str>) -> impl Iterator<Item = (PathBuf, String)> {
    let is_member = |path: &Path| path.ends_with(MANIFEST) && path != MANIFEST;
    let members = files.iter().filter(|(path, _)| is_member(path));
    let inherited: Vec<_> = members.flat_map(|(_, text)| text.lines().map(key)).collect();
    files.into_iter().map(move |(path, text)| {
        let text = if path == Path::new(MANIFEST) { manifest(text, &inherited) } else { text.to_owned() };
        (path, text)
    })
}

fn manifest(original: &str, inherited: &[&str]) -> String {
    let mut kept = String::from(
        "# A copy of Capstan's SDK. To upgrade, replace this folder with the one from a newer `capstan new`.\n\n\
         [workspace]\nresolver = \"3\"\nmembers = [\"guests/*\"]\n",
    );
    let mut table = "";
    for line in original.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let is_header = line.starts_with('[');
        if is_header {
            table = line;
        }
        let is_unused = table == "[workspace.dependencies]" && !is_header && !inherited.contains(&key(line));
        if table.starts_with("[workspace.") && !is_unused {
            kept.extend([if is_header { "\n" } else { "" }, line, "\n"]);
        }
    }
    kept
}

fn key(line: &str) -> &str {
    line.split(['.', ' ']).next().unwrap_or_default()
}
