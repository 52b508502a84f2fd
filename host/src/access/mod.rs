//! What a plugin may do: what its manifest asks for, cut down to what the operator grants.

mod network;

use std::sync::Arc;

use serde::Deserialize;

use self::network::Destination;
pub use self::network::Reach;
use crate::model::{Asked, Failure, Rule};

/// The operator's side.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Grants {
    /// A ceiling on what the manifest asks for. Absent, there is none.
    kubernetes: Option<Vec<Rule>>,
    other_namespaces: Vec<NamespaceRule>,
    cluster_scoped: Vec<Rule>,
    /// The same ceiling, for workload clusters.
    workload: Option<Vec<Rule>>,
    network: Option<Vec<Destination>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NamespaceRule {
    namespaces: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Action<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// The plural, and `/subresource` if there is one.
    pub resource: &'a str,
    /// Empty for a cluster-scoped object, and `*` for all namespaces.
    pub namespace: &'a str,
}

impl Action<'_> {
    fn is_within(&self, groups: &[String], resources: &[String], verbs: &[String]) -> bool {
        covers(groups, self.group) && covers(resources, self.resource) && covers(verbs, self.verb)
    }

    fn is_allowed_by(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|rule| self.is_within(&rule.api_groups, &rule.resources, &rule.verbs))
    }
}

fn covers(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| pattern == "*" || pattern == value)
}

#[derive(Clone, Debug)]
pub struct Access {
    asked: Arc<Asked>,
    grants: Arc<Grants>,
}

impl Access {
    pub fn new(asked: Arc<Asked>, grants: Arc<Grants>) -> Self {
        Self { asked, grants }
    }

    /// Whether the plugin may learn anything about an API group, such as which kinds it has.
    pub fn check_group(&self, group: &str) -> Result<(), Failure> {
        let names_group = |rules: &[Rule]| rules.iter().any(|rule| covers(&rule.api_groups, group));
        if !names_group(&self.asked.kubernetes) {
            return Err(Failure::denied(format!(
                "the plugin's manifest asks for nothing in API group {group:?}"
            )));
        }
        if !self.grants.kubernetes.as_deref().is_none_or(names_group) {
            return Err(Failure::denied(format!("grants.kubernetes allows nothing in API group {group:?}")));
        }
        Ok(())
    }

    /// Whether some pass could read this resource.
    pub fn may_read(&self, group: &str, resource: &str) -> bool {
        ["get", "list"]
            .into_iter()
            .any(|verb| self.check(Action { verb, group, resource, namespace: "" }, "").is_ok())
    }

    /// `home` is the namespace of the pass's object, and empty if that is cluster-scoped.
    pub fn check(&self, action: Action, home: &str) -> Result<(), Failure> {
        let Action { verb, group, resource, namespace } = action;
        let rule = || format!("apiGroups: [{group:?}], resources: [{resource:?}], verbs: [{verb:?}]");
        let remedy = if !action.is_allowed_by(&self.asked.kubernetes) {
            "the plugin's manifest does not ask for it".to_owned()
        } else if !self.grants.kubernetes.as_deref().is_none_or(|ceiling| action.is_allowed_by(ceiling)) {
            format!("add {{{}}} to the plugin's grants.kubernetes", rule())
        } else if namespace == home || self.reaches(action) {
            return Ok(());
        } else if namespace.is_empty() {
            format!("add {{{}}} to the plugin's grants.clusterScoped", rule())
        } else {
            format!("add {{namespaces: [{namespace:?}], {}}} to the plugin's grants.otherNamespaces", rule())
        };
        let place = match namespace {
            "" => String::new(),
            "*" => " in all namespaces".to_owned(),
            namespace => format!(" in namespace {namespace}"),
        };
        Err(Failure::denied(format!("not allowed to {verb} {resource}{place}: {remedy}")))
    }

    /// In a workload cluster, every namespace is in reach.
    pub fn check_workload(&self, action: Action) -> Result<(), Failure> {
        let remedy = if !action.is_allowed_by(&self.asked.workload) {
            "the plugin's manifest does not ask for it"
        } else if !self.grants.workload.as_deref().is_none_or(|ceiling| action.is_allowed_by(ceiling)) {
            "it is outside the plugin's grants.workload"
        } else {
            return Ok(());
        };
        let Action { verb, resource, .. } = action;
        Err(Failure::denied(format!("not allowed to {verb} {resource} in a workload cluster: {remedy}")))
    }

    /// Whether the plugin may learn anything about an API group of a workload cluster.
    pub fn check_workload_group(&self, group: &str) -> Result<(), Failure> {
        let names_group = |rules: &[Rule]| rules.iter().any(|rule| covers(&rule.api_groups, group));
        if names_group(&self.asked.workload) && self.grants.workload.as_deref().is_none_or(names_group) {
            return Ok(());
        }
        Err(Failure::denied(format!(
            "the plugin may use nothing in API group {group:?} of a workload cluster"
        )))
    }

    pub fn reach(&self) -> Reach {
        Reach(vec![(
            "the plugin's grants.network",
            self.grants.network.as_deref().unwrap_or_default().into(),
        )])
    }

    fn reaches(&self, action: Action) -> bool {
        if action.namespace.is_empty() {
            return action.is_allowed_by(&self.grants.cluster_scoped);
        }
        self.grants.other_namespaces.iter().any(|rule| {
            covers(&rule.namespaces, action.namespace)
                && action.is_within(&rule.api_groups, &rule.resources, &rule.verbs)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn check(grants: &Value, verb: &str, resource: &str, namespace: &str) -> Result<(), String> {
        let asked = json!([{"apiGroups": [""], "resources": ["secrets", "nodes"], "verbs": ["get", "list"]}]);
        let access = Access::new(
            Arc::new(from_value(json!({"kubernetes": asked})).unwrap()),
            Arc::new(from_value(grants.clone()).unwrap()),
        );
        access
            .check(Action { verb, group: "", resource, namespace }, "home")
            .map_err(|failure| failure.message)
    }

    fn everything() -> Value {
        json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})
    }

    #[test]
    fn a_lone_plugin_gets_what_it_asks_for_in_its_own_namespace_only() {
        let none = json!({});
        assert_eq!(check(&none, "get", "secrets", "home"), Ok(()));
        assert!(check(&none, "get", "secrets", "other").unwrap_err().contains("grants.otherNamespaces"));
        assert!(check(&none, "list", "secrets", "*").unwrap_err().contains("all namespaces"));
        assert!(check(&none, "get", "nodes", "").unwrap_err().contains("grants.clusterScoped"));
    }

    #[test]
    fn no_grant_gives_more_than_the_manifest_asks_for() {
        let all = json!({"kubernetes": [everything()], "clusterScoped": [everything()]});
        assert_eq!(check(&all, "get", "nodes", ""), Ok(()));
        assert!(check(&all, "delete", "nodes", "").unwrap_err().contains("manifest"));
        assert!(check(&all, "get", "nodes/status", "").unwrap_err().contains("manifest"));
    }

    #[test]
    fn the_ceiling_holds_in_every_place() {
        let grants = json!({"kubernetes": [], "clusterScoped": [everything()]});
        assert!(check(&grants, "get", "secrets", "home").unwrap_err().contains("grants.kubernetes"));
        assert!(check(&grants, "get", "nodes", "").unwrap_err().contains("grants.kubernetes"));
    }

    #[test]
    fn a_grant_for_one_namespace_opens_no_other() {
        let rule =
            json!({"namespaces": ["shared"], "apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]});
        let grants = json!({"otherNamespaces": [rule]});
        assert_eq!(check(&grants, "list", "secrets", "shared"), Ok(()));
        assert!(check(&grants, "get", "secrets", "shared").is_err());
        assert!(check(&grants, "list", "secrets", "other").is_err());
        assert!(check(&grants, "list", "secrets", "*").is_err());
    }
}
