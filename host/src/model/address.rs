//! How kinds and objects are named.

use std::fmt;
use std::sync::{Arc, LazyLock};

use super::{Failure, Workload};

/// A kind at one API version, in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: Arc<str>,
    pub name: Arc<str>,
    /// `None` is the management cluster.
    pub cluster: Option<Arc<Workload>>,
}

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), name: name.into(), cluster: None }
    }

    pub fn within(self, cluster: Option<&Arc<Workload>>) -> Self {
        Self { cluster: cluster.cloned(), ..self }
    }

    pub fn secret() -> Self {
        static SECRET: LazyLock<Kind> = LazyLock::new(|| Kind::new("v1", "Secret"));
        SECRET.clone()
    }

    pub fn config_map() -> Self {
        static CONFIG_MAP: LazyLock<Kind> = LazyLock::new(|| Kind::new("v1", "ConfigMap"));
        CONFIG_MAP.clone()
    }

    pub fn event() -> Self {
        Self::new("v1", "Event")
    }

    pub fn crd() -> Self {
        static CRD: LazyLock<Kind> =
            LazyLock::new(|| Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition"));
        CRD.clone()
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.split_once('/').map_or(&self.api_version, |(_, version)| version)
    }

    pub fn is_secret(&self) -> bool {
        &*self.api_version == "v1" && &*self.name == "Secret"
    }

    /// Whether both are the same, in whichever clusters.
    pub fn is_like(&self, other: &Kind) -> bool {
        self.name == other.name && self.api_version == other.api_version
    }

    /// Whether both name the same stored objects, perhaps at different versions.
    pub fn is_version_of(&self, other: &Kind) -> bool {
        self.name == other.name && self.group() == other.group() && self.cluster == other.cluster
    }

    /// The same for all its versions.
    pub fn qualified_name(&self) -> Arc<str> {
        format!("{}.{}", self.name, self.group()).into()
    }

    /// The API version goes into URLs as it is, so it may hold nothing but DNS labels.
    pub fn check(&self) -> Result<(), Failure> {
        let group_is_valid = !self.api_version.contains('/') || self.group().split('.').all(is_dns_label);
        if !group_is_valid || !is_dns_label(self.version()) || self.api_version.len() > 317 {
            return Err(Failure::invalid(format!("{:?} is not an API version", self.api_version)));
        }
        if !is_dns_label(&self.name.to_ascii_lowercase()) {
            return Err(Failure::invalid(format!("{:?} is not a kind", self.name)));
        }
        Ok(())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.api_version)?;
        self.cluster.iter().try_for_each(|cluster| write!(f, " in {cluster}"))
    }
}

/// A kind as the API server serves it.
#[derive(Debug)]
pub struct Resource {
    pub kind: Kind,
    pub plural: String,
    pub namespaced: bool,
}

/// Names an object within its kind. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{}", self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(super) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !text.starts_with('-')
        && !text.ends_with('-')
}

pub fn check_namespace(namespace: &str) -> Result<(), Failure> {
    if is_dns_label(namespace) {
        Ok(())
    } else {
        Err(Failure::invalid(format!("{namespace:?} is not a namespace's name")))
    }
}

/// The rule that holds for every kind: a name is one path segment.
pub fn check_name(name: &str) -> Result<(), Failure> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) || name.len() > 1024 {
        return Err(Failure::invalid(format!("{name:?} is not an object's name")));
    }
    Ok(())
}

/// An object as people name it. The namespace is left out if it is `home`.
pub fn title(kind: &str, namespace: Option<&str>, name: &str, home: &str) -> String {
    match namespace.filter(|namespace| !namespace.is_empty() && *namespace != home) {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_could_change_a_url_passes_for_a_name() {
        for name in ["", ".", "..", "a/b", "../secrets", "a%2Fb"] {
            assert!(check_name(name).is_err(), "{name}");
        }
        for namespace in ["", "*", "a/b", "a.b", "A", "-a", "a?b"] {
            assert!(check_namespace(namespace).is_err(), "{namespace}");
        }
        for api_version in ["", "/v1", "a/", "../v1", "a/b/v1", "v1?x", "a..b/v1"] {
            assert!(Kind::new(api_version, "Widget").check().is_err(), "{api_version}");
        }
    }

    #[test]
    fn real_names_pass() {
        assert_eq!(check_name("system:node:a.b"), Ok(()));
        assert_eq!(check_namespace("team-1"), Ok(()));
        assert_eq!(Kind::crd().check(), Ok(()));
        assert_eq!(Kind::config_map().check(), Ok(()));
    }
}
