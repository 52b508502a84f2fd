//! `deploy/base` as one file for clusterctl. It holds no CRD, so clusterctl can never replace or delete
//! one: the host installs those that are missing.

use std::path::Path;
use std::{fs, io};

const PLUGIN_FILES: &str = "plugin-files.yaml";

pub fn components(base: &Path, providers: &[&str]) -> io::Result<String> {
    let mut documents = Vec::new();
    let kustomization = fs::read_to_string(base.join("kustomization.yaml"))?;
    for resource in kustomization.lines().filter_map(|line| line.strip_prefix("- ")) {
        let mut text = fs::read_to_string(base.join(resource))?;
        if resource == PLUGIN_FILES {
            text = with_specs_as_variables(&text, providers)?;
        }
        let lines = text.lines().filter(|line| !line.starts_with('#')).skip_while(|line| *line == "---");
        let lines = lines.map(|line| match line.split_once("image: capstan:") {
            Some((indent, _tag)) => format!("{indent}image: ${{CAPSTAN_IMAGE}}\n"),
            None => format!("{line}\n"),
        });
        documents.push(lines.collect::<String>());
    }
    Ok(documents.join("---\n"))
}

/// An upgrade makes the ConfigMap anew, so edits to it would be lost.
fn with_specs_as_variables(config_map: &str, providers: &[&str]) -> io::Result<String> {
    let mut text = config_map.to_owned();
    for provider in providers {
        let file = text.find(&format!("  {provider}.yaml: |"));
        let spec = file.and_then(|file| Some(file + text[file..].find("{}")?));
        let spec =
            spec.ok_or_else(|| io::Error::other(format!("{PLUGIN_FILES} has no empty spec for {provider}")))?;
        text.replace_range(spec..spec + 2, &format!("${{CAPSTAN_{}_SPEC:=null}}", provider.to_uppercase()));
    }
    Ok(text)
}
