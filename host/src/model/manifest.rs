//! What a plugin says of itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::address::{group_of, is_dns_label};
use super::{Failure, Kind};

const MOST: usize = 128;

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub controllers: Vec<Controller>,
    #[serde(default)]
    pub watches: Vec<Watch>,
    #[serde(default)]
    pub access: Asked,
    #[serde(default)]
    /// As text, which takes a tenth of the room.
    crds: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout_label: Option<String>,
    #[serde(default)]
    pub replaces_leases: Vec<Lease>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Controller {
    pub name: String,
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resync_seconds: Option<u32>,
}

impl Controller {
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }

    pub fn resync(&self) -> Duration {
        Duration::from_secs(self.resync_seconds.unwrap_or(600).into())
    }
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Watch {
    pub api_version: String,
    pub kind: String,
}

impl Watch {
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Asked {
    pub kubernetes: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workload: Vec<Rule>,
}

/// An RBAC rule.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub verbs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("the name {0:?} is not lower-case letters, digits and inner dashes, at most 63")]
    Name(String),
    #[error("it has no controller")]
    NoController,
    #[error("it has more than {MOST} controllers, watches, CRDs, rules or Leases")]
    TooLong,
    #[error(transparent)]
    Kind(#[from] Failure),
    #[error("the controllers {0:?} and {1:?} have the same name or the same kind")]
    Twins(String, String),
    #[error("the controller {0:?} has a resyncSeconds of 0")]
    NoResync(String),
    #[error("crds[{0}] is not an apiextensions.k8s.io/v1 CustomResourceDefinition named PLURAL.GROUP")]
    NotACrd(usize),
    #[error("crds[{0}] names a conversion webhook, which would make the API server call out for the plugin")]
    ConversionWebhook(usize),
}

impl Manifest {
    /// The controller for this kind, at whatever API version.
    pub fn controller_for(&self, qualified_kind: &str) -> Option<&Controller> {
        let (kind, group) = qualified_kind.split_once('.')?;
        self.controllers.iter().find(|it| it.kind == kind && group_of(&it.api_version) == group)
    }

    /// Parsed one at a time. One that is nested too deeply is null, which `check` refuses.
    pub fn crds(&self) -> impl Iterator<Item = Value> {
        self.crds.iter().map(|crd| serde_json::from_str(crd.get()).unwrap_or_default())
    }

    pub fn check(&self) -> Result<(), ManifestError> {
        if !is_dns_label(&self.name) {
            return Err(ManifestError::Name(self.name.clone()));
        }
        if self.controllers.is_empty() {
            return Err(ManifestError::NoController);
        }
        let rules = self.access.kubernetes.len().max(self.access.workload.len());
        if [self.controllers.len(), self.watches.len(), self.crds.len(), rules, self.replaces_leases.len()]
            .iter()
            .any(|count| *count > MOST)
        {
            return Err(ManifestError::TooLong);
        }
        for (index, controller) in self.controllers.iter().enumerate() {
            let kind = controller.kind();
            kind.check()?;
            let is_twin =
                |other: &&Controller| other.name == controller.name || other.kind().is_version_of(&kind);
            if let Some(twin) = self.controllers[..index].iter().find(is_twin) {
                return Err(ManifestError::Twins(twin.name.clone(), controller.name.clone()));
            }
            if controller.resync().is_zero() {
                return Err(ManifestError::NoResync(controller.name.clone()));
            }
        }
        self.watches.iter().try_for_each(|watch| watch.kind().check())?;
        self.crds().enumerate().try_for_each(|(index, crd)| check_crd(index, &crd))
    }
}

fn check_crd(index: usize, crd: &Value) -> Result<(), ManifestError> {
    let kind = Kind::crd();
    let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let name = text("/metadata/name");
    let is_absent_or_map = |member| matches!(crd["metadata"][member], Value::Null | Value::Object(_));
    let is_crd = text("/apiVersion") == &*kind.api_version
        && text("/kind") == &*kind.name
        && name == format!("{}.{}", text("/spec/names/plural"), text("/spec/group"))
        && name.split('.').all(is_dns_label)
        && is_absent_or_map("labels")
        && is_absent_or_map("annotations");
    if !is_crd {
        return Err(ManifestError::NotACrd(index));
    }
    if !crd["spec"]["conversion"]["webhook"].is_null() {
        return Err(ManifestError::ConversionWebhook(index));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(change: Value) -> Result<(), String> {
        let mut manifest = json!({"name": "widgets", "version": "1", "controllers": [controller("a", "v1")]});
        json_patch::merge(&mut manifest, &change);
        let manifest: Manifest = serde_json::from_value(manifest).map_err(|error| error.to_string())?;
        manifest.check().map_err(|error| error.to_string())
    }

    fn controller(name: &str, version: &str) -> Value {
        json!({"name": name, "apiVersion": format!("example.com/{version}"), "kind": "Widget"})
    }

    fn crd(conversion: Value) -> Value {
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.com"},
            "spec": {"group": "example.com", "names": {"plural": "widgets"}, "conversion": conversion},
        })
    }

    #[test]
    fn a_sound_manifest_passes() {
        assert_eq!(check(json!({"crds": [crd(json!({"strategy": "None"}))]})), Ok(()));
    }

    #[test]
    fn each_fault_in_a_manifest_is_named() {
        for (change, cause) in [
            (json!({"name": "My Plugin"}), "lower-case"),
            (json!({"controllers": []}), "no controller"),
            (json!({"controllers": [controller("a", "v1"), controller("b", "v2")]}), "same kind"),
            (json!({"watches": [{"apiVersion": "../v1", "kind": "Pod"}]}), "not an API version"),
            (json!({"crds": [7]}), "crds[0] is not"),
            (json!({"crds": [crd(json!({"strategy": "Webhook", "webhook": {}}))]}), "conversion webhook"),
            (json!({"acess": {}}), "unknown field `acess`"),
        ] {
            let error = check(change).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
