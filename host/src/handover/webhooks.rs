//! Admission webhooks that would refuse writes once their server has stopped.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::step::{Edit, Target};
use super::{Draft, conversion, items, text};

pub(super) const GROUP: &str = "admissionregistration.k8s.io";

/// Where the API server calls.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Server {
    Service { namespace: String, name: String },
    Origin(String),
}

impl Server {
    pub fn of(client: &Value) -> Self {
        match client["url"].as_str() {
            Some(url) => Self::Origin(url.split('/').nth(2).unwrap_or(url).to_owned()),
            None => {
                let part = |name| text(&client["service"][name]).to_owned();
                Self::Service { namespace: part("namespace"), name: part("name") }
            }
        }
    }
}

impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Service { namespace, name } => write!(f, "Service {namespace}/{name}"),
            Self::Origin(origin) => f.write_str(origin),
        }
    }
}

/// Whether it is for one of these CRDs in particular, and not for whatever there is.
fn names_any(webhook: &Value, crds: &[&Value]) -> bool {
    items(&webhook["rules"]).iter().any(|rule| {
        let resources = || items(&rule["resources"]).iter().filter_map(|it| text(it).split('/').next());
        crds.iter().map(|crd| &crd["spec"]).any(|crd| {
            items(&rule["apiGroups"]).contains(&crd["group"])
                && resources().any(|it| crd["names"]["plural"] == it)
        })
    })
}

/// A server stops with the controller if it converts the plugin's kinds, or if it admits them and is
/// beside the controller's Lease or looks at no other API group. That spares a policy engine.
pub(super) fn servers_of_the_controller(
    configurations: &[(Target, Value)],
    crds: &[&Value],
    homes: &[&str],
) -> BTreeSet<Server> {
    let webhooks = || configurations.iter().flat_map(|(_, configuration)| items(&configuration["webhooks"]));
    let is_the_controllers = |server: &Server| {
        let served = webhooks().filter(|webhook| Server::of(&webhook["clientConfig"]) == *server);
        let mut groups = served.flat_map(|it| items(&it["rules"])).flat_map(|rule| items(&rule["apiGroups"]));
        matches!(server, Server::Service { namespace, .. } if homes.contains(&&**namespace))
            || groups.all(|group| crds.iter().any(|crd| crd["spec"]["group"] == *group))
    };
    let admitting = webhooks().filter(|it| names_any(it, crds)).map(|it| Server::of(&it["clientConfig"]));
    admitting
        .filter(is_the_controllers)
        .chain(crds.iter().filter_map(|crd| conversion::server(crd)))
        .collect()
}

pub(super) fn check(
    target: &Target,
    configuration: &Value,
    servers: &BTreeSet<Server>,
    crds: &[&Value],
    draft: &mut Draft,
) {
    let mut edit = Edit::new(target.clone());
    for (index, webhook) in items(&configuration["webhooks"]).iter().enumerate() {
        let (name, server) = (text(&webhook["name"]), Server::of(&webhook["clientConfig"]));
        if webhook["failurePolicy"] != "Fail" {
            continue;
        } else if servers.contains(&server) {
            let rules = items(&webhook["rules"]).iter();
            let resources: BTreeSet<_> = rules.flat_map(|rule| items(&rule["resources"])).map(text).collect();
            let resources = Vec::from_iter(resources).join(", ");
            draft.block(target, format!("{name} refuses writes to {resources} without {server}"));
            edit.replace_in(("/webhooks", index), webhook, "failurePolicy", json!("Ignore"));
        } else if names_any(webhook, crds) {
            draft.note(target, format!("{name} is left alone, since {server} also serves other API groups"));
        }
    }
    draft.edits.extend((!edit.is_empty()).then_some(edit));
}
