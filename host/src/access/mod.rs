//! What a plugin may do: what its manifest asks for, cut down to what the operator grants, and for a
//! tenant's plugin to its namespace and its policy.

mod network;
mod shortfall;

use std::sync::Arc;

use serde::Deserialize;

use self::network::Destination;
pub use self::network::Reach;
pub use self::shortfall::Wants;
use crate::model::{Asked, Failure, Rule};

/// Tenants' plugins must not edit the objects that say what they may do.
pub const OWN_GROUP: &str = "capstan.dev";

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
    #[serde(skip)]
    tenant: Option<Confinement>,
}

/// The most that a policy lets a tenant's plugin have.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ceiling {
    kubernetes: Option<Vec<Rule>>,
    workload: Option<Vec<Rule>>,
    network: Vec<Destination>,
}

#[derive(Clone, Debug)]
struct Confinement {
    namespace: Arc<str>,
    ceiling: Arc<Ceiling>,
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

    fn as_rule(&self) -> String {
        let Self { verb, group, resource, .. } = self;
        format!("apiGroups: [{group:?}], resources: [{resource:?}], verbs: [{verb:?}]")
    }
}

fn covers(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| pattern == "*" || pattern == value)
}

#[derive(Clone, Copy, PartialEq)]
enum Cluster {
    Management,
    Workload,
}

impl Cluster {
    fn asked(self, asked: &Asked) -> &[Rule] {
        match self {
            Self::Management => &asked.kubernetes,
            Self::Workload => &asked.workload,
        }
    }
}

impl Ceiling {
    pub fn reach(&self) -> Reach {
        Reach(vec![("the PluginPolicy's grants.network", self.network.as_slice().into())])
    }
}

impl Grants {
    pub fn confine(&mut self, namespace: Arc<str>, ceiling: Arc<Ceiling>) {
        self.tenant = Some(Confinement { namespace, ceiling });
    }

    /// The first ceiling whose rules fail the test, as the field that holds it.
    fn lacking(&self, cluster: Cluster, allows: impl Fn(&[Rule]) -> bool) -> Option<&'static str> {
        let policy = self.tenant.as_ref().map(|tenant| &tenant.ceiling);
        let ceilings = match cluster {
            Cluster::Management => [
                (policy.and_then(|it| it.kubernetes.as_ref()), "the PluginPolicy's grants.kubernetes"),
                (self.kubernetes.as_ref(), "the plugin's grants.kubernetes"),
            ],
            Cluster::Workload => [
                (policy.and_then(|it| it.workload.as_ref()), "the PluginPolicy's grants.workload"),
                (self.workload.as_ref(), "the plugin's grants.workload"),
            ],
        };
        ceilings.into_iter().find(|(rules, _)| rules.is_some_and(|it| !allows(it))).map(|(_, field)| field)
    }

    fn is_own_group(&self, group: &str) -> bool {
        self.tenant.is_some() && group == OWN_GROUP
    }

    /// A tenant that names no destinations gets its policy's.
    pub fn reach(&self) -> Reach {
        let mut reach = self.tenant.as_ref().map_or_else(Reach::anywhere, |tenant| tenant.ceiling.reach());
        if self.network.is_some() || self.tenant.is_none() {
            reach.0.push(("the plugin's grants.network", self.network.as_deref().unwrap_or_default().into()));
        }
        reach
    }
}

#[derive(Clone, Debug)]
pub struct Access {
    asked: Arc<Asked>,
    grants: Arc<Grants>,
}

const NOT_ASKED: &str = "the plugin's manifest does not ask for it";

impl Access {
    pub fn new(asked: Arc<Asked>, grants: Arc<Grants>) -> Self {
        Self { asked, grants }
    }

    /// For the host's own reads and writes, in the namespace of the object that they are about.
    pub fn of_host() -> Self {
        let any = || vec!["*".to_owned()];
        let rules = vec![Rule { api_groups: any(), resources: any(), verbs: any() }];
        Self::new(Asked { kubernetes: rules, ..Asked::default() }.into(), Arc::default())
    }

    /// Whether the plugin may learn anything about an API group, such as which kinds it has.
    pub fn check_group(&self, group: &str) -> Result<(), Failure> {
        if self.grants.is_own_group(group) {
            return Err(Failure::denied(format!("a tenant's plugin may use nothing in API group {group:?}")));
        }
        self.check_group_in(Cluster::Management, group, "")
    }

    pub fn check_workload_group(&self, group: &str) -> Result<(), Failure> {
        self.check_group_in(Cluster::Workload, group, " of a workload cluster")
    }

    fn check_group_in(&self, cluster: Cluster, group: &str, place: &str) -> Result<(), Failure> {
        let names_group = |rules: &[Rule]| rules.iter().any(|rule| covers(&rule.api_groups, group));
        let obstacle = match self.grants.lacking(cluster, names_group) {
            _ if !names_group(cluster.asked(&self.asked)) => "the plugin's manifest asks for".to_owned(),
            Some(field) => format!("{field} allows"),
            None => return Ok(()),
        };
        Err(Failure::denied(format!("{obstacle} nothing in API group {group:?}{place}")))
    }

    /// Whether some pass could read this resource.
    pub fn may_read(&self, group: &str, resource: &str) -> bool {
        let namespace = self.grants.tenant.as_ref().map_or("", |tenant| &tenant.namespace);
        ["get", "list"]
            .into_iter()
            .any(|verb| self.check(Action { verb, group, resource, namespace }, namespace).is_ok())
    }

    /// `home` is the namespace of the pass's object, and empty if that is cluster-scoped.
    pub fn check(&self, action: Action, home: &str) -> Result<(), Failure> {
        let Action { verb, group, resource, namespace } = action;
        let rule = || action.as_rule();
        let left = self.grants.tenant.as_ref().filter(|tenant| *tenant.namespace != *namespace);
        let remedy = if !action.is_allowed_by(&self.asked.kubernetes) {
            NOT_ASKED.to_owned()
        } else if let Some(tenant) = left {
            format!("a tenant's plugin stays in its namespace, {}", tenant.namespace)
        } else if self.grants.is_own_group(group) {
            format!("a tenant's plugin may use nothing in API group {group:?}")
        } else if let Some(field) = self.grants.lacking(Cluster::Management, |it| action.is_allowed_by(it)) {
            format!("add {{{}}} to {field}", rule())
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
        let remedy = match self.grants.lacking(Cluster::Workload, |rules| action.is_allowed_by(rules)) {
            _ if !action.is_allowed_by(&self.asked.workload) => NOT_ASKED.to_owned(),
            Some(field) => format!("add {{{}}} to {field}", action.as_rule()),
            None => return Ok(()),
        };
        let Action { verb, resource, .. } = action;
        Err(Failure::denied(format!("not allowed to {verb} {resource} in a workload cluster: {remedy}")))
    }

    pub fn reach(&self) -> Reach {
        self.grants.reach()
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
    fn no_grant_takes_a_tenant_out_of_its_namespace_or_over_its_policy() {
        let anywhere = json!({"namespaces": ["*"], "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
        let all = json!({"otherNamespaces": [anywhere], "clusterScoped": [everything()]});
        let ceiling = json!({"kubernetes": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]}]});
        let mut grants: Grants = from_value(all).unwrap();
        grants.confine("home".into(), Arc::new(from_value(ceiling).unwrap()));
        let access = Access::new(Access::of_host().asked, grants.into());
        let check = |verb, group, namespace| {
            access
                .check(Action { verb, group, resource: "any", namespace }, namespace)
                .map_err(|it| it.message)
        };
        assert_eq!(check("get", "", "home"), Ok(()));
        for namespace in ["other", "*", ""] {
            assert!(check("get", "", namespace).unwrap_err().contains("stays in its namespace"));
        }
        assert!(check("list", "", "home").unwrap_err().ends_with("the PluginPolicy's grants.kubernetes"));
        assert!(check("get", OWN_GROUP, "home").is_err() && access.check_group(OWN_GROUP).is_err());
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
