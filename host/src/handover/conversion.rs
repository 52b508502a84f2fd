//! CRDs whose versions a webhook converts, and the objects that are still stored in an old one.

use serde_json::{Value, json};

use super::step::{Edit, Step, Target};
use super::webhooks::Server;
use super::{Draft, items, text};
use crate::model::Manifest;

pub(super) fn target(crd: &Value) -> Target {
    Target::new("apiextensions.k8s.io", "customresourcedefinitions", crd)
}

pub(super) fn server(crd: &Value) -> Option<Server> {
    let conversion = &crd["spec"]["conversion"];
    (conversion["strategy"] == "Webhook").then(|| Server::of(&conversion["webhook"]["clientConfig"]))
}

pub(super) fn check(crd: &Value, manifest: &Manifest, draft: &mut Draft) {
    let (target, spec, versions) = (target(crd), &crd["spec"], items(&crd["spec"]["versions"]));
    let (Some(server), Some(storage)) = (server(crd), versions.iter().find(|it| it["storage"] == true))
    else {
        return;
    };
    if versions.len() == 1 {
        return;
    }
    let (group, kept) = (text(&spec["group"]), text(&storage["name"]));
    let controller = manifest.controller_for(&format!("{}.{group}", text(&spec["names"]["kind"])));
    if let Some(used) = controller.map(|it| it.kind()).filter(|kind| kind.version() != kept) {
        let used = used.version();
        draft.block(
            &target,
            format!("it stores {kept} and the plugin uses {used}; install a release that stores that"),
        );
        draft.is_stuck = true;
        return;
    }

    let stored = items(&crd["status"]["storedVersions"]).iter().map(text);
    let old: Vec<_> = stored.filter(|version| *version != kept).collect();
    if !old.is_empty() {
        let old = old.join(", ");
        draft.block(
            &target,
            format!("objects may be stored as {old}, which only {server} can read; keep it running"),
        );
        // Any write stores the whole object anew.
        let (all, mark) = (
            format!("{}.{kept}.{group}", text(&spec["names"]["plural"])),
            format!("capstan.dev/stored-as={kept}"),
        );
        draft.rewrites.push(Step::kubectl(&[
            "annotate",
            &all,
            "--all",
            "--all-namespaces",
            "--overwrite",
            &mark,
        ]));
        let done = json!({"op": "replace", "path": "/status/storedVersions", "value": [kept]});
        draft.rewrites.push(Step::patch(target.clone(), Some("status"), vec![done]));
    }

    let mut edit = Edit::new(target.clone());
    // Without the webhook, an object in an old version would be read as if it were in the new.
    edit.require("/status/storedVersions", json!([kept]));
    edit.replace("/spec/conversion", &spec["conversion"], json!({"strategy": "None"}));
    let mut message = format!("it is converted by {server}");
    for (index, version) in versions.iter().enumerate() {
        // A client of a version with other fields would see them missing, and erase ours.
        if version["served"] == true && version["schema"] != storage["schema"] {
            edit.replace_in(("/spec/versions", index), version, "served", json!(false));
            message += &format!("; {} will no longer be served", text(&version["name"]));
        }
    }
    draft.block(&target, message);
    draft.edits.push(edit);
}
