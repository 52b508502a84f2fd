//! The controller itself: the Lease that it holds, and the Deployment that it runs in.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::step::{Edit, Target};
use super::{Draft, text};
use crate::model::Manifest;

pub(super) fn target(deployment: &Value) -> Target {
    Target::new("apps", "deployments", deployment)
}

fn holder(lease: &Value, now: Timestamp) -> Option<&str> {
    let spec = &lease["spec"];
    let renewed: Timestamp = text(&spec["renewTime"]).parse().ok()?;
    let is_current =
        now.duration_since(renewed) < SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64()?);
    Some(text(&spec["holderIdentity"])).filter(|holder| is_current && !holder.is_empty())
}

pub(super) fn check(
    lease: &Value,
    deployments: &[Value],
    manifest: &Manifest,
    now: Timestamp,
    draft: &mut Draft,
) {
    let Some(holder) = holder(lease, now) else { return };
    let [name, namespace] = ["name", "namespace"].map(|member| text(&lease["metadata"][member]));
    let mut declared = manifest.replaces_leases.iter().filter(|it| it.name == name);
    let mut message = if declared.any(|it| it.namespace.as_deref().is_none_or(|it| it == namespace)) {
        format!("{holder} holds it, and the plugin waits until that stops")
    } else {
        format!("{holder} holds it in a namespace where the plugin does not look, so both would act")
    };

    // A holder is named after its Pod, which is `DEPLOYMENT-HASH-SUFFIX`.
    let owner = holder.split('_').next().and_then(|pod| pod.rsplitn(3, '-').nth(2));
    let is_owner =
        |it: &&Value| it["metadata"]["namespace"] == namespace && it["metadata"]["name"].as_str() == owner;
    match deployments.iter().find(is_owner) {
        Some(deployment) if deployment["spec"]["replicas"] == 0 => message += "; it is stopping",
        Some(deployment) => {
            let mut edit = Edit::new(target(deployment));
            edit.replace("/spec/replicas", &deployment["spec"]["replicas"], json!(0));
            draft.edits.push(edit);
        }
        None => message += "; found no Deployment for it, so stop it yourself, last",
    }
    draft.block(&Target::new("coordination.k8s.io", "leases", lease), message);
}
