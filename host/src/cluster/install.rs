//! Installs a plugin's CRDs where they are missing, and keeps current those that it installed.

use aws_lc_rs::digest::{SHA256, digest};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{debug, info, warn};

use super::Api;
use super::call::{Call, METADATA};
use super::definitions::Definition;
use super::pace::Pauses;
use super::reply::decode;
use crate::access::Access;
use crate::model::{Code, Failure, Key, Kind, Resource};

const FIELD_MANAGER: &str = "capstan";
const INSTALLED_FOR: &str = "capstan.dev/installed-for";
const DIGEST: &str = "capstan.dev/crd-digest";

/// `clusterctl move` skips the objects of a CRD that lacks this label.
pub fn with_clusterctl_label(mut crd: Value) -> Value {
    json_patch::merge(&mut crd, &json!({"metadata": {"labels": {"clusterctl.cluster.x-k8s.io": ""}}}));
    crd
}

/// Retries while the API server is away, and a standby waits until it leads.
/// Any other failure is logged, and the last is returned.
pub async fn install_crds(
    api: &Api,
    plugin: &str,
    crds: impl IntoIterator<Item = Value>,
    access: &Access,
) -> Option<Failure> {
    let mut problem = None;
    for crd in crds {
        let crd = marked(plugin, crd);
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        let attempt = || async {
            access.check_group(crd["spec"]["group"].as_str().unwrap_or_default())?;
            install(api, name, &crd).await
        };
        let mut pauses = Pauses::default();
        while let Err(Failure { code, message }) = attempt().await {
            if !code.is_lost_race() && !code.is_transient() {
                warn!(plugin, crd = name, error = message, "cannot install a CRD; see `capstan crds`");
                problem = Some(Failure::new(code, format!("CRD {name}: {message}")));
                break;
            }
            debug!(plugin, crd = name, error = message, "cannot install a CRD yet");
            match code {
                Code::Suspended => api.until_leading().await,
                _ => tokio::time::sleep(pauses.next()).await,
            }
        }
    }
    problem
}

fn marked(plugin: &str, crd: Value) -> Value {
    let mut crd = with_clusterctl_label(crd);
    let digest = hex::encode(digest(&SHA256, crd.to_string().as_bytes()));
    json_patch::merge(
        &mut crd,
        &json!({"metadata": {"annotations": {INSTALLED_FOR: plugin, DIGEST: digest}}}),
    );
    crd
}

async fn install(api: &Api, name: &str, wanted: &Value) -> Result<(), Failure> {
    let resource =
        Resource { kind: Kind::crd(), plural: "customresourcedefinitions".into(), namespaced: false };
    let key = Key::new("", name);
    let get = || Call::object(Method::GET, &resource, &key);
    // A schema takes megabytes once parsed, and only an update needs it.
    let installed: Value = match api.send(get().accept(METADATA)).await {
        Err(failure) if failure.code == Code::NotFound => {
            let create =
                Call::collection(Method::POST, &resource, "").parameter("fieldManager", FIELD_MANAGER);
            api.send(create.json(wanted)).await?;
            info!(crd = name, "installed a CRD");
            return Ok(());
        }
        reply => decode(&reply?)?,
    };

    let agrees_on =
        |mark| installed["metadata"]["annotations"][mark] == wanted["metadata"]["annotations"][mark];
    if !agrees_on(INSTALLED_FOR) || has_foreign_spec(&installed) {
        info!(crd = name, "leaving a CRD that someone else installed or edited");
    } else if !agrees_on(DIGEST) {
        check_nothing_is_lost(&decode(&api.send(get()).await?)?, wanted)?;
        let mut wanted = wanted.clone();
        wanted["metadata"]["resourceVersion"] = installed["metadata"]["resourceVersion"].clone();
        let update = Call::object(Method::PATCH, &resource, &key).parameter("fieldManager", FIELD_MANAGER);
        api.send(update.merge_patch(&wanted)).await?;
        info!(crd = name, "updated a CRD");
    }
    Ok(())
}

/// Our annotation survives someone's `kubectl apply` over the CRD, but the spec is then theirs.
fn has_foreign_spec(crd: &Value) -> bool {
    let mut managers = crd["metadata"]["managedFields"].as_array().into_iter().flatten();
    managers.any(|entry| entry["manager"] != FIELD_MANAGER && !entry["fieldsV1"]["f:spec"].is_null())
}

fn check_nothing_is_lost(installed: &Value, wanted: &Value) -> Result<(), Failure> {
    let parse =
        |crd: &Value| Definition::deserialize(crd).map_err(|error| Failure::invalid(error.to_string()));
    let (old, new) = (parse(installed)?, parse(wanted)?);
    let stored = installed["status"]["storedVersions"].as_array().into_iter().flatten();
    for version in stored.filter_map(Value::as_str) {
        let lost = match (old.schema(version), new.schema(version)) {
            (_, None) => Some(format!("the stored version {version}")),
            (old, Some(new)) => {
                old.and_then(|old| old.field_lost_in(new)).map(|path| format!("{path} of {version}"))
            }
        };
        if let Some(lost) = lost {
            return Err(Failure::invalid(format!(
                "the installed CRD stays, because the plugin's would drop {lost}"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(version: &str, fields: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}});
        json!({
            "metadata": {"name": "widgets.example.com"},
            "spec": {
                "names": {"kind": "Widget", "plural": "widgets"},
                "scope": "Namespaced",
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
            "status": {"storedVersions": [version]},
        })
    }

    #[test]
    fn an_update_may_add_but_never_drop_what_is_stored() {
        let installed = crd("v1", json!({"size": {}}));
        let check = |wanted| check_nothing_is_lost(&installed, &wanted).map_err(|failure| failure.message);
        assert_eq!(check(crd("v1", json!({"size": {}, "colour": {}}))), Ok(()));
        assert!(check(crd("v1", json!({}))).unwrap_err().ends_with("drop .spec.size of v1"));
        assert!(check(crd("v2", json!({"size": {}}))).unwrap_err().ends_with("drop the stored version v1"));
    }
}
