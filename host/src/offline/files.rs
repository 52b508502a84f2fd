//! Finds and reads what `-f` names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::document::Document;

const LARGEST_FILE: ByteSize = ByteSize::mib(32);

/// The documents of a file, of a folder's YAML and JSON files, or of standard input for `-`.
pub fn read(path: &Path) -> Result<Vec<Document>, String> {
    if path == "-" {
        return parse("standard input", Ok(io::stdin()));
    }
    let name = path.display().to_string();
    if !path.is_dir() {
        return parse(&name, File::open(path));
    }
    let files = files_in(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    if files.is_empty() {
        return Err(format!("{name} has no .yaml, .yml or .json file"));
    }
    let documents: Result<Vec<_>, _> = files.iter().map(|file| read(file)).collect();
    Ok(documents?.into_iter().flatten().collect())
}

/// As for kubectl, folders inside it do not count. Nor do hidden files, which editors leave.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let (name, path) =
            entry.map(|entry| (entry.file_name().to_string_lossy().to_lowercase(), entry.path()))?;
        let has_our_ending = [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
        if has_our_ending && !name.starts_with('.') && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn parse(name: &str, source: io::Result<impl Read>) -> Result<Vec<Document>, String> {
    let mut bytes = Vec::new();
    source
        .and_then(|source| source.take(LARGEST_FILE.as_u64() + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > LARGEST_FILE.as_u64() {
        return Err(format!("{name} is larger than {LARGEST_FILE}"));
    }
    Document::parse(name, &bytes)
}
