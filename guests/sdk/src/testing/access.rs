//! The access that the manifest asks for, as the host would enforce it.

use super::store::Key;
use crate::plugin::Rule;
use crate::{Error, Plugin, Result, Verb, code};

pub(super) struct Access {
    rules: Vec<Rule>,
    workload_rules: Vec<Rule>,
    /// Namespaces beyond the pass's own.
    pub(super) namespaces: Vec<String>,
    pub(super) cluster_scoped: bool,
}

impl Access {
    pub(super) fn new(plugin: &Plugin) -> Self {
        let (rules, workload_rules) = (plugin.rules.clone(), plugin.workload_rules.clone());
        Self { rules, workload_rules, namespaces: Vec::new(), cluster_scoped: false }
    }

    pub(super) fn check(&self, key: &Key, plural: &str, verb: Verb, home: &str) -> Result<()> {
        let (suffix, verb) = verb.rbac();
        let resource = [plural, suffix].concat();
        let allows = |rule: &Rule| {
            let names_it = covers(&rule.resource, &resource) || rule.resource == ["*", suffix].concat();
            covers(&rule.group, &key.group) && names_it && rule.verbs.contains(&verb)
        };
        if !key.cluster.is_empty() {
            let refusal = || denied(format!("{verb} on {resource} in workload clusters"));
            return self.workload_rules.iter().any(allows).then_some(()).ok_or_else(refusal);
        }
        if !self.rules.iter().any(allows) {
            return Err(denied(format!("{verb} on {resource} in the group {:?}", key.group)));
        }
        match key.namespace.as_str() {
            namespace if namespace == home => Ok(()),
            "" if self.cluster_scoped => Ok(()),
            "" => Err(denied("cluster-scoped objects".into())),
            namespace if self.namespaces.iter().any(|granted| covers(granted, namespace)) => Ok(()),
            namespace => Err(denied(format!("the namespace {namespace:?}"))),
        }
    }

    pub(super) fn check_group(&self, group: &str) -> Result<()> {
        let is_known = self.rules.iter().any(|rule| covers(&rule.group, group));
        is_known.then_some(()).ok_or_else(|| denied(format!("anything in the group {group:?}")))
    }
}

fn covers(pattern: &str, name: &str) -> bool {
    pattern == "*" || pattern == name
}

fn denied(what: String) -> Error {
    Error::new(code::DENIED, format!("the plugin is not granted {what}"))
}
