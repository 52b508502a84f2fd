//! PluginPolicies: which namespaces may run plugins, and within what.

use std::sync::Arc;

use serde::Deserialize;

use super::Trust;
use crate::access::Ceiling;
use crate::model::{LabelSelector, Limits, Object, Quota};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Terms {
    #[serde(rename = "namespaceSelector")]
    _selector: serde::de::IgnoredAny,
    #[serde(default)]
    pub grants: Ceiling,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub quota: Quota,
    #[serde(default)]
    pub trust: Trust,
}

pub struct PluginPolicy {
    pub object: Arc<Object>,
    /// One that cannot be read selects every namespace, so that a later policy does not fill in for it.
    selector: LabelSelector,
    pub terms: Result<Arc<Terms>, String>,
}

impl PluginPolicy {
    pub fn read(object: Arc<Object>) -> Self {
        let spec = &object.value().unwrap_or_default()["spec"];
        let selector = LabelSelector::deserialize(&spec["namespaceSelector"]);
        let terms = match (&selector, Terms::deserialize(spec)) {
            (Err(error), _) => Err(format!("namespaceSelector: {error}")),
            (_, Err(error)) => Err(error.to_string()),
            (_, Ok(terms)) => terms.trust.keys().map(|_| Arc::new(terms)),
        };
        let terms = terms.map_err(|cause| format!("the PluginPolicy {} is invalid: {cause}", object.key));
        Self { object, selector: selector.unwrap_or_default(), terms }
    }

    pub fn selects(&self, namespace: &Object) -> bool {
        self.selector.matches(namespace)
    }
}
