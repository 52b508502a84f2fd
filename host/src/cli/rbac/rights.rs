//! From what a plugin asks of the host, to what must be asked of the API server.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_saphyr::FlowSeq;

use crate::access::{Access, Action};
use crate::model::Manifest;

/// All that a plugin can do. A `*` never passes on, since RBAC would read `escalate` and `bind` in it.
const VERBS: [&str; 5] = ["get", "list", "create", "patch", "delete"];
const READ: [&str; 3] = ["get", "list", "watch"];
const CRDS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");

/// Whose account it is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    /// It watches what the plugin reads, and writes for it.
    Host,
    /// It is impersonated for writes and live reads, and checked for cached reads.
    Tenant,
    /// The host, where only tenants run the plugin.
    Cache,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    group: String,
    resource: String,
    /// Empty for all.
    name: String,
    verb: &'static str,
}

#[derive(Default)]
pub struct Rights(BTreeSet<Right>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    api_groups: FlowSeq<[String; 1]>,
    resources: FlowSeq<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_names: Option<FlowSeq<Vec<String>>>,
    verbs: FlowSeq<Vec<&'static str>>,
}

/// One plugin's rights, by where they must hold.
#[derive(Default)]
pub struct Needs {
    pub namespaced: Rights,
    pub cluster: Rights,
}

impl Rights {
    fn add(&mut self, (group, resource): (&str, &str), name: &str, verbs: &[&'static str]) {
        let right = |verb| Right { group: group.into(), resource: resource.into(), name: name.into(), verb };
        self.0.extend(verbs.iter().copied().map(right));
    }

    fn add_action(&mut self, holder: Holder, (group, resource): (&str, &str), verb: &'static str) {
        let is_read = READ.contains(&verb);
        if holder != Holder::Cache {
            self.add((group, resource), "", &[verb]);
        }
        let whole = (group, resource.split_once('/').map_or(resource, |(whole, _)| whole));
        match holder {
            Holder::Host | Holder::Cache if is_read => self.add(whole, "", &READ),
            // A write is checked against the object as it is, but an Event's name is always new.
            _ if !is_read && whole != ("", "events") => self.add(whole, "", &["get"]),
            _ => {}
        }
    }

    pub fn with(mut self, other: &Self) -> Self {
        self.0.extend(other.0.iter().cloned());
        self
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|right| right.group == "*" || right.resource == "*")
    }

    /// Resources, and then names, share a rule where they have the same verbs.
    pub fn rules(&self) -> Vec<Rule> {
        let mut verbs = BTreeMap::<_, Vec<_>>::new();
        for Right { group, resource, name, verb } in &self.0 {
            verbs.entry((group, resource, name)).or_default().push(*verb);
        }
        let mut rules = BTreeMap::<_, (Vec<String>, Vec<String>)>::new();
        for ((group, resource, name), mut verbs) in verbs {
            verbs.sort_by_key(|verb| READ.iter().position(|read| read == verb).unwrap_or(READ.len()));
            let (resources, names) =
                rules.entry((group, (!name.is_empty()).then_some(resource), verbs)).or_default();
            resources.push(resource.clone());
            resources.dedup();
            names.extend((!name.is_empty()).then(|| name.clone()));
        }
        let rule = |((group, named, verbs), (resources, names)): ((&String, Option<_>, _), _)| Rule {
            api_groups: FlowSeq([group.clone()]),
            resources: FlowSeq(resources),
            resource_names: named.map(|_| FlowSeq(names)),
            verbs: FlowSeq(verbs),
        };
        rules.into_iter().map(rule).collect()
    }
}

impl Needs {
    pub fn add(&mut self, holder: Holder, manifest: &Manifest, access: &Access) {
        for rule in &manifest.access.kubernetes {
            let asks = |verb: &str| rule.verbs.iter().any(|asked| asked == verb || asked == "*");
            let groups =
                rule.api_groups.iter().filter(|group| *group == "*" || access.check_group(group).is_ok());
            for (group, resource) in groups.flat_map(|group| rule.resources.iter().map(move |it| (group, it)))
            {
                if resource.ends_with("/finalizers") {
                    if asks("update") && holder != Holder::Cache {
                        self.namespaced.add((group, resource), "", &["update"]);
                    }
                    continue;
                }
                for verb in VERBS.into_iter().filter(|verb| asks(verb)) {
                    self.add_asked(holder, manifest, access, (group, resource), verb);
                }
            }
        }
        if holder != Holder::Cache {
            // The host reports a plugin's failures so.
            self.namespaced.add(("", "events"), "", &["create"]);
            self.add_owners(manifest);
        }
        if holder != Holder::Tenant {
            self.cluster.add(CRDS, "", &READ);
            for lease in &manifest.replaces_leases {
                self.cluster.add(("coordination.k8s.io", "leases"), &lease.name, &READ);
            }
        }
    }

    fn add_asked(
        &mut self,
        holder: Holder,
        manifest: &Manifest,
        access: &Access,
        (group, resource): (&str, &str),
        verb: &'static str,
    ) {
        let is_granted =
            |namespace| access.check(Action { verb, group, resource, namespace }, "home").is_ok();
        // A ceiling may allow a part of a wildcard.
        if !is_granted("home") && group != "*" && resource != "*" {
            return;
        }
        let is_own_and_global = manifest.crds().any(|crd| {
            let (crd, plural) = (&crd["spec"], resource.split('/').next());
            crd["scope"] == "Cluster" && crd["group"] == group && crd["names"]["plural"].as_str() == plural
        });
        if holder == Holder::Host && (is_own_and_global || is_granted("")) {
            self.cluster.add_action(holder, (group, resource), verb);
        }
        self.namespaced.add_action(holder, (group, resource), verb);
    }

    /// Where the API server enforces it, `blockOwnerDeletion` needs this on the owner.
    fn add_owners(&mut self, manifest: &Manifest) {
        let crds: Vec<_> = manifest.crds().collect();
        for kind in manifest.controllers.iter().map(|controller| controller.kind()) {
            let mut crds = crds.iter().map(|crd| &crd["spec"]);
            let crd = crds.find(|crd| crd["group"] == kind.group() && crd["names"]["kind"] == *kind.name);
            if let Some(plural) = crd.and_then(|crd| crd["names"]["plural"].as_str()) {
                self.namespaced.add((kind.group(), &format!("{plural}/finalizers")), "", &["update"]);
            }
        }
    }

    /// RBAC cannot limit `create` to names.
    pub fn add_installing(&mut self, manifest: &Manifest, access: &Access) {
        for crd in manifest.crds() {
            let (name, group) = (crd["metadata"]["name"].as_str(), crd["spec"]["group"].as_str());
            if let Some(name) = name.filter(|_| access.check_group(group.unwrap_or_default()).is_ok()) {
                self.cluster.add(CRDS, "", &["create"]);
                self.cluster.add(CRDS, name, &["patch"]);
            }
        }
    }
}
