//! The kinds that the stand-in API server serves.

use std::collections::BTreeMap;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::builtin;
use super::schema::nearest;
use crate::model::{Failure, Kind, check_name};

/// A kind at one version.
pub struct Served {
    pub kind: Kind,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
    pub schema: Value,
}

impl Served {
    pub fn check_name(&self, name: &str) -> Result<(), Failure> {
        check_name(name)?;
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let takes_any = matches!(self.kind.group(), "rbac.authorization.k8s.io" | "certificates.k8s.io");
        if takes_any || (name.len() <= 253 && name.split('.').all(is_label)) {
            return Ok(());
        }
        Err(Failure::invalid(format!(
            "the name {name:?} is not lower-case letters, digits, and inner `-` and `.`, at most 253"
        )))
    }
}

pub struct Kinds(Vec<Served>);

impl Default for Kinds {
    fn default() -> Self {
        let mut kinds = Vec::new();
        for (api_version, namespaced, cluster_scoped) in builtin::KINDS {
            for (names, namespaced) in [(namespaced, true), (cluster_scoped, false)] {
                kinds.extend(names.split_whitespace().map(|name| {
                    let (kind, schema) =
                        (Kind::new(api_version, name), builtin::with_metadata(builtin::schema(name)));
                    let has_status = !matches!(name, "ConfigMap" | "Secret");
                    Served { plural: usual_plural(&kind), kind, namespaced, has_status, schema }
                }));
            }
        }
        Self(kinds)
    }
}

impl Kinds {
    pub fn get(&self, kind: &Kind) -> Option<&Served> {
        self.0.iter().find(|served| served.kind == *kind)
    }

    pub fn at<'a>(&'a self, api_version: &str) -> impl Iterator<Item = &'a Served> {
        self.0.iter().filter(move |served| *served.kind.api_version == *api_version)
    }

    pub fn versions_of(&self, kind: &Kind) -> Vec<&str> {
        let same = self.0.iter().filter(|served| served.kind.is_version_of(kind));
        same.map(|served| &*served.kind.api_version).collect()
    }

    /// A known kind of the same group that is a slip of the finger away.
    pub fn lookalike(&self, kind: &Kind) -> Option<&str> {
        let siblings = self.0.iter().filter(|served| served.kind.group() == kind.group());
        let is_close =
            |name: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &kind.name.to_lowercase()) <= 2;
        nearest(&kind.name, siblings.map(|served| &*served.kind.name)).filter(is_close)
    }

    /// Serves a CRD that has passed its own schema.
    pub fn define(&mut self, crd: &Value) {
        let spec = &crd["spec"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for version in spec["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true) {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let schema = version.pointer("/schema/openAPIV3Schema").cloned();
            self.0.push(Served {
                kind: Kind::new(&api_version, &text(&spec["names"]["kind"])),
                plural: text(&spec["names"]["plural"]),
                namespaced: spec["scope"] == "Namespaced",
                has_status: version["subresources"]["status"].is_object(),
                schema: builtin::with_metadata(schema.unwrap_or_else(|| builtin::schema(""))),
            });
        }
    }

    /// CRDs for those of these kinds that have none: namespaced, with a status, and keeping any field.
    pub fn assumed_crds(&self, kinds: impl IntoIterator<Item = Kind>) -> Vec<Value> {
        let mut missing = BTreeMap::<_, Vec<Kind>>::new();
        for kind in
            kinds.into_iter().filter(|kind| !kind.group().is_empty() && self.versions_of(kind).is_empty())
        {
            let versions = missing.entry(kind.qualified_name()).or_default();
            if !versions.contains(&kind) {
                versions.push(kind);
            }
        }
        let crd = |versions: &Vec<Kind>| {
            let (first, plural) = (&versions[0], usual_plural(&versions[0]));
            let version = |kind: &Kind| json!({"name": kind.version(), "served": true, "storage": kind == first, "subresources": {"status": {}}});
            json!({
                "apiVersion": *Kind::crd().api_version,
                "kind": *Kind::crd().name,
                "metadata": {"name": format!("{plural}.{}", first.group())},
                "spec": {
                    "group": first.group(),
                    "names": {"kind": *first.name, "plural": plural},
                    "scope": "Namespaced",
                    "versions": versions.iter().map(version).collect::<Value>(),
                },
            })
        };
        missing.values().map(crd).collect()
    }
}

fn usual_plural(kind: &Kind) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk(kind.group(), kind.version(), &kind.name)).plural
}
