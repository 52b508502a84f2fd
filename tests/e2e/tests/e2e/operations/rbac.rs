//! `capstan rbac`, judged by the real API server.

use std::fs;

use capstan_testbed::{Cli, ControlPlane, Host, plugin_path};
use serde_json::{Value, json};

use super::manifests::{apply, documents, form_an_etcd_cluster, kubeconfig_of, may, the};
use super::scrape::{Metrics, observed};
use crate::host::stage::document;

const CONFIGS: &str = "etcdadmconfigs.bootstrap.cluster.x-k8s.io";
const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

fn rbac(plugin: &str) -> Cli {
    Cli::new("rbac").arg(plugin_path(plugin))
}

#[tokio::test]
async fn a_host_for_one_namespace_does_its_work_with_that_role_and_may_do_no_more() {
    let plane = ControlPlane::shared().await;
    let (api, home) = (plane.api(), plane.api().fresh_namespace().await);
    let account = format!("{home}:host");
    api.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": home, "name": "host"}}))
        .await;
    let printed =
        rbac("etcdadm").option("--namespace", &home).option("--service-account", &account).text(0).await;
    apply(api, &documents(&printed)).await;

    let kubeconfig = kubeconfig_of(plane, &home, "host").await;
    let host = observed(Host::builder(plane)).plugin("etcdadm").namespace(&home);
    let host = host.kubeconfig(kubeconfig.path()).start().await;
    form_an_etcd_cluster(api, &home).await;
    let metrics = Metrics::reaching(&host, "rest_client_requests_total method=DELETE", 1.0).await;
    assert_eq!(metrics.sum("rest_client_requests_total code=403"), None);

    assert!(may(api, &account, &home, &format!("update {CONFIGS}/finalizers")).await);
    assert!(may(api, &account, "", &format!("patch {CRDS} {CONFIGS}")).await);
    for (namespace, action) in [
        ("default", "get secrets"),
        (&home, "delete secrets"),
        (&home, &format!("patch {CONFIGS}")),
        (&home, "patch machines.cluster.x-k8s.io"),
        (&home, "list events"),
        ("", "list leases.coordination.k8s.io"),
        ("", &format!("patch {CRDS} machines.cluster.x-k8s.io")),
    ] {
        assert!(!may(api, &account, namespace, action).await, "{action}");
    }
}

#[tokio::test]
async fn a_tenants_role_stays_in_its_namespace_and_has_no_watch() {
    let api = ControlPlane::shared().await.api();
    let home = api.fresh_namespace().await;
    let objects = documents(&rbac("etcdadm").option("--namespace", &home).text(0).await);
    let kinds: Vec<_> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["ServiceAccount", "Role", "RoleBinding"]);
    apply(api, &objects).await;

    let account = format!("{home}:capstan-plugin");
    capstan_testbed::eventually("the role", async || may(api, &account, &home, "get secrets").await).await;
    assert!(may(api, &account, &home, &format!("patch {CONFIGS}/status")).await);
    for (namespace, action) in
        [(&*home, "list secrets"), (&home, "watch secrets"), ("default", "get secrets")]
    {
        assert!(!may(api, &account, namespace, action).await, "{action}");
    }
}

fn verbs_on(resource: &str, role: &Value) -> Value {
    let mut rules = role["rules"].as_array().unwrap().iter();
    let rule = rules.find(|rule| rule["resources"].as_array().unwrap().contains(&json!(resource)));
    rule.map_or(Value::Null, |rule| rule["verbs"].clone())
}

#[tokio::test]
async fn any_verb_means_only_what_a_plugin_can_do_and_a_plugin_file_narrows_that() {
    let printed = rbac("scripted").run().await;
    assert!(printed.stderr.contains("every kind of an API group"), "{}", printed.stderr);
    let objects = documents(&printed.stdout);
    let all = json!(["get", "list", "watch", "create", "delete", "patch"]);
    assert_eq!(verbs_on("secrets", the("ClusterRole", &objects)), all);
    let deployed = json!([{"kind": "ServiceAccount", "namespace": "capstan-system", "name": "capstan"}]);
    assert_eq!(the("ClusterRoleBinding", &objects)["subjects"], deployed);

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("narrow.wasm");
    fs::copy(plugin_path("scripted"), &file).unwrap();
    let ceiling = json!([{"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}]);
    fs::write(file.with_extension("yaml"), document(json!({"grants": {"kubernetes": ceiling}}))).unwrap();
    let objects = documents(&Cli::new("rbac").arg(&file).text(0).await);
    let verbs = ["pods/eviction", "pods", "secrets", "*", "customresourcedefinitions"]
        .map(|resource| verbs_on(resource, the("ClusterRole", &objects)));
    assert_eq!(json!(verbs), json!([["create"], ["get"], null, null, ["get", "list", "watch"]]));
}

#[tokio::test]
async fn the_role_for_the_shared_cache_only_reads() {
    let objects = documents(&rbac("etcdadm").arg("--cache-only").text(0).await);
    let role = the("ClusterRole", &objects);
    assert_eq!(verbs_on("machines", role), json!(["get", "list", "watch"]));
    assert!(role["rules"].as_array().unwrap().iter().all(|rule| rule["verbs"] == verbs_on("machines", role)));
}
