//! What a version asks for, set against its grants and against the version before it.

use super::{Action, Cluster, Grants};
use crate::model::{Asked, Rule};

const MOST_LINES: usize = 32;

/// All that a version asks for.
#[derive(Clone, Copy)]
pub struct Wants<'a> {
    pub rules: &'a Asked,
    /// The interfaces of the contract that it uses.
    pub imports: &'a [String],
}

impl<'a> Wants<'a> {
    /// How many actions its rules spell out, which bounds the work of everything here.
    pub fn size(&self) -> usize {
        let size = |rule: &Rule| {
            // An empty list spells out nothing, but the others are still gone through.
            [&rule.api_groups, &rule.resources, &rule.verbs]
                .iter()
                .map(|list| list.len().max(1))
                .fold(1, usize::saturating_mul)
        };
        self.rules.kubernetes.iter().chain(&self.rules.workload).map(size).fold(0, usize::saturating_add)
    }

    fn actions(&self) -> impl Iterator<Item = (Cluster, Action<'a>)> {
        let rules = self.rules;
        [Cluster::Management, Cluster::Workload].into_iter().flat_map(move |cluster| {
            cluster.asked(rules).iter().flat_map(move |rule| {
                let pairs =
                    rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(move |it| (group, it)));
                pairs.flat_map(move |(group, resource)| {
                    rule.verbs
                        .iter()
                        .map(move |verb| (cluster, Action { verb, group, resource, namespace: "" }))
                })
            })
        })
    }

    fn connections(&self) -> impl Iterator<Item = &'a str> {
        let interfaces =
            self.imports.iter().map(String::as_str).filter(|name| matches!(*name, "http" | "ssh"));
        interfaces.chain((!self.rules.workload.is_empty()).then_some("workload clusters"))
    }
}

impl Grants {
    /// What it asks for and does not get in full, each with the field that holds it back.
    pub fn withheld_from(&self, wants: Wants) -> Vec<String> {
        let actions = wants.actions().filter_map(|(cluster, action)| {
            let field = match self.lacking(cluster, |rules| action.is_allowed_by(rules)) {
                _ if cluster == Cluster::Management && self.is_own_group(action.group) => "never granted",
                field => field?,
            };
            Some(format!("{} ({field})", describe(cluster, action)))
        });
        let closed = self.reach().0.into_iter().find(|(_, destinations)| destinations.is_empty());
        let connections =
            wants.connections().filter_map(|name| Some(format!("{name} ({})", closed.as_ref()?.0)));
        connections.chain(actions).take(MOST_LINES).collect()
    }

    /// The first thing that `new` would get and `old` lacks, without these grants having named it.
    pub fn unnamed_gain(&self, old: Wants, new: Wants) -> Option<String> {
        let is_named = |cluster| match cluster {
            Cluster::Management => self.kubernetes.is_some(),
            Cluster::Workload => self.workload.is_some(),
        };
        let mut actions = new.actions().filter(|(cluster, _)| !is_named(*cluster));
        let action = actions.find(|(cluster, action)| !action.is_allowed_by(cluster.asked(old.rules)));
        let has_unnamed_reach = self.network.is_none() && self.reach().0.iter().all(|(_, it)| !it.is_empty());
        let connection =
            new.connections().find(|name| has_unnamed_reach && old.connections().all(|old| old != *name));
        action
            .map(|(cluster, action)| describe(cluster, action))
            .or(connection.map(|name| format!("use {name}")))
    }
}

fn describe(cluster: Cluster, Action { verb, group, resource, .. }: Action) -> String {
    let group = if group.is_empty() { String::new() } else { format!(" of {group}") };
    let place = if cluster == Cluster::Workload { " in workload clusters" } else { "" };
    crate::telemetry::shorten(&format!("{verb} {resource}{group}{place}"), 200)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, from_value, json};

    use super::*;

    fn rules(verbs: &[&str]) -> Value {
        json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": verbs}])
    }

    fn tenant(own: Value, ceiling: Value) -> Grants {
        let mut grants: Grants = from_value(own).unwrap();
        grants.confine("home".into(), Arc::new(from_value(ceiling).unwrap()));
        grants
    }

    #[test]
    fn each_thing_that_is_withheld_names_the_field_that_would_grant_it() {
        let asked = from_value(json!({"kubernetes": rules(&["get", "list", "delete"])})).unwrap();
        let grants =
            tenant(json!({"kubernetes": rules(&["get"])}), json!({"kubernetes": rules(&["get", "list"])}));
        assert_eq!(
            grants.withheld_from(Wants { rules: &asked, imports: &["log".into(), "ssh".into()] }),
            [
                "ssh (the PluginPolicy's grants.network)",
                "list secrets (the plugin's grants.kubernetes)",
                "delete secrets (the PluginPolicy's grants.kubernetes)",
            ]
        );
    }

    #[test]
    fn an_empty_list_does_not_hide_the_size_of_a_rule() {
        let rule = json!({"apiGroups": ["a", "b"], "resources": ["a", "b", "c"], "verbs": []});
        assert_eq!(
            Wants { rules: &from_value(json!({"workload": [rule]})).unwrap(), imports: &[] }.size(),
            6
        );
    }

    #[test]
    fn a_gain_is_silent_unless_the_plugins_own_grants_name_it() {
        let [less, more] = [&["get"][..], &["get", "delete"]]
            .map(|verbs| from_value::<Asked>(json!({"kubernetes": rules(verbs)})).unwrap());
        let (plain, http) = (|rules| Wants { rules, imports: &[] }, ["http".to_owned()]);
        let online = Wants { rules: &less, imports: &http };
        let network = json!({"network": [{"hosts": ["*"]}]});

        let open = tenant(json!({}), network.clone());
        assert_eq!(open.unnamed_gain(plain(&less), plain(&more)).unwrap(), "delete secrets");
        assert_eq!(open.unnamed_gain(plain(&less), online).unwrap(), "use http");
        assert_eq!(open.unnamed_gain(plain(&more), plain(&less)), None);
        assert_eq!(tenant(network.clone(), network).unnamed_gain(plain(&less), online), None);
        let named = tenant(json!({"kubernetes": rules(&["*"])}), json!({}));
        assert_eq!(named.unnamed_gain(plain(&less), plain(&more)), None);
    }
}
