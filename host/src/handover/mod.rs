//! Taking over from a Go controller: what would block once it stops, and the patches that clear it.
//!
//! [`Survey`] is read once. Everything else here is a pure function of it.

mod controller;
mod conversion;
mod step;
mod webhooks;

use serde::Serialize;
use serde_json::Value;

pub use self::step::Step;
use self::step::{Edit, Target};
use crate::cluster::Api;
use crate::model::{Failure, Kind, Manifest};

/// What the cluster holds.
pub struct Survey {
    crds: Vec<Value>,
    /// Webhook configurations of both sorts.
    webhooks: Vec<(Target, Value)>,
    leases: Vec<Value>,
    deployments: Vec<Value>,
}

#[derive(Serialize)]
pub struct Finding {
    /// Whether it must be dealt with. The others are for information.
    pub blocks: bool,
    pub object: String,
    pub message: String,
}

/// One plugin's move.
#[derive(Serialize)]
pub struct Handover {
    pub plugin: String,
    pub findings: Vec<Finding>,
    /// In order. Empty if something blocks that no patch can clear.
    pub forward: Vec<Step>,
    /// In order. It undoes `forward`, and the patches of earlier runs.
    pub back: Vec<Step>,
    /// Only what has been applied so far. The server would refuse the reverse of any other patch.
    #[serde(skip)]
    pub undo: Vec<Step>,
}

/// What the parts find and propose.
#[derive(Default)]
struct Draft {
    findings: Vec<Finding>,
    /// These are made while the controller still converts. They need no reverse.
    rewrites: Vec<Step>,
    edits: Vec<Edit>,
    is_stuck: bool,
}

impl Draft {
    fn block(&mut self, object: &Target, message: String) {
        self.findings.push(Finding { blocks: true, object: object.to_string(), message });
    }

    fn note(&mut self, object: &Target, message: String) {
        self.findings.push(Finding { blocks: false, object: object.to_string(), message });
    }
}

impl Survey {
    pub async fn read(api: &Api, manifests: &[&Manifest]) -> Result<Self, Failure> {
        let all = async |api_version, kind| api.survey(&Kind::new(api_version, kind), None).await;
        let mut webhooks = Vec::new();
        for (kind, resource) in [
            ("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
            ("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
        ] {
            let found = all("admissionregistration.k8s.io/v1", kind).await?;
            webhooks.extend(found.into_iter().map(|it| (Target::new(webhooks::GROUP, resource, &it), it)));
        }
        let mut names: Vec<_> =
            manifests.iter().flat_map(|it| &it.replaces_leases).map(|it| &it.name).collect();
        names.sort();
        names.dedup();
        let (lease, mut leases) = (Kind::new("coordination.k8s.io/v1", "Lease"), Vec::new());
        for name in names {
            leases.extend(api.survey(&lease, Some(name)).await?);
        }
        let crds = api.survey(&Kind::crd(), None).await?;
        Ok(Self { crds, webhooks, leases, deployments: all("apps/v1", "Deployment").await? })
    }

    pub fn handover(&self, manifest: &Manifest, now: jiff::Timestamp) -> Handover {
        let crds: Vec<_> = manifest.crds().collect();
        let is_own = |crd: &&Value| {
            let qualified =
                format!("{}.{}", text(&crd["spec"]["names"]["kind"]), text(&crd["spec"]["group"]));
            manifest.controller_for(&qualified).is_some()
                || crds.iter().any(|own| own["metadata"]["name"] == crd["metadata"]["name"])
        };
        let installed: Vec<_> = self.crds.iter().filter(is_own).collect();
        let own: Vec<_> = installed.iter().copied().chain(&crds).collect();
        let leases: Vec<_> = (self.leases.iter())
            .filter(|lease| manifest.replaces_leases.iter().any(|it| lease["metadata"]["name"] == *it.name))
            .collect();
        let declared = manifest.replaces_leases.iter().filter_map(|lease| lease.namespace.as_deref());
        let homes: Vec<_> =
            declared.chain(leases.iter().map(|it| text(&it["metadata"]["namespace"]))).collect();
        let servers = webhooks::servers_of_the_controller(&self.webhooks, &own, &homes);

        let mut draft = Draft::default();
        for crd in &self.crds {
            if conversion::server(crd).is_some_and(|server| servers.contains(&server)) {
                conversion::check(crd, manifest, &mut draft);
            }
        }
        for (target, configuration) in &self.webhooks {
            webhooks::check(target, configuration, &servers, &own, &mut draft);
        }
        for lease in leases {
            controller::check(lease, &self.deployments, manifest, now, &mut draft);
        }
        self.finish(&manifest.name, draft)
    }

    /// Webhooks come first, since they would refuse the rewrites of a controller that has stopped already.
    fn finish(&self, plugin: &str, mut draft: Draft) -> Handover {
        if draft.is_stuck {
            (draft.rewrites, draft.edits) = Default::default();
        }
        let (mut forward, mut back, mut undo) = (Vec::new(), Vec::new(), Vec::new());
        let mut add = |forward: &mut Vec<Step>, target: Target, object| {
            let edit = draft.edits.iter().find(|edit| edit.target == target);
            undo.extend(step::pair(plugin, target.clone(), object, None).1);
            let (there, back_again) = step::pair(plugin, target, object, edit);
            forward.extend(there);
            back.extend(back_again);
        };
        self.webhooks.iter().for_each(|(target, object)| add(&mut forward, target.clone(), object));
        forward.append(&mut draft.rewrites);
        self.crds.iter().for_each(|crd| add(&mut forward, conversion::target(crd), crd));
        self.deployments.iter().for_each(|it| add(&mut forward, controller::target(it), it));
        back.reverse();
        undo.reverse();
        Handover { plugin: plugin.to_owned(), findings: draft.findings, forward, back, undo }
    }
}

/// A member that is text, or empty.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A member that is a list, or none.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
