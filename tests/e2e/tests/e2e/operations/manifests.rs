//! Reading manifests, applying them, and acting as the accounts that they make.

use std::fs;
use std::path::{Path, PathBuf};

use capstan_testbed::fixtures::{self, ETCDADM, namespace};
use capstan_testbed::{Api, ControlPlane, StandIn, eventually};
use http::Method;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub const HOME: &str = "capstan-system";
pub const PROVIDERS: [&str; 5] = ["etcdadm", "kubekey", "lxc", "rke2", "talos"];

pub fn deploy() -> PathBuf {
    PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("../../deploy")
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("{error}"))
}

pub fn read(file: &str) -> Vec<Value> {
    documents(&fs::read_to_string(deploy().join(file)).unwrap())
}

/// What a folder's kustomization lists, without its patches.
pub fn resources(folder: &str) -> Vec<Value> {
    let kustomization = read(&format!("{folder}/kustomization.yaml")).remove(0);
    let files = kustomization["resources"].as_array().unwrap();
    files.iter().flat_map(|file| read(&format!("{folder}/{}", file.as_str().unwrap()))).collect()
}

pub fn the<'a>(kind: &str, objects: &'a [Value]) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("there is no {kind}"))
}

/// Creates objects, and fails on a field that the server does not know.
pub async fn apply(api: &Api, objects: &[Value]) {
    for object in objects {
        let version = object["apiVersion"].as_str().unwrap();
        let root = if version.contains('/') { "apis" } else { "api" };
        let place = Some(namespace(object)).filter(|it| !it.is_empty()).map(|it| format!("/namespaces/{it}"));
        let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
        let path = format!("/{root}/{version}{}/{plural}?fieldValidation=Strict", place.unwrap_or_default());
        api.request(Method::POST, &path, Some(object)).await.unwrap();
    }
}

pub async fn kubeconfig_of(plane: &ControlPlane, namespace: &str, account: &str) -> NamedTempFile {
    with_token_of(plane.api(), plane.kubeconfig(), namespace, account).await
}

/// A copy of a kubeconfig that logs in as this ServiceAccount.
pub async fn with_token_of(api: &Api, kubeconfig: &Path, namespace: &str, account: &str) -> NamedTempFile {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    let reply = api.request(Method::POST, &path, Some(&json!({"spec": {}}))).await.unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": reply["status"]["token"]});
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    file
}

/// Whether `NAMESPACE:NAME` may do `VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAME]` in a namespace.
pub async fn may(api: &Api, account: &str, namespace: &str, action: &str) -> bool {
    let words: Vec<_> = action.split(' ').collect();
    let (resource, subresource) = words[1].split_once('/').unwrap_or((words[1], ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let attributes = json!({
        "verb": words[0], "group": group, "resource": resource, "subresource": subresource,
        "namespace": namespace, "name": words.get(2),
    });
    let spec = json!({"user": format!("system:serviceaccount:{account}"), "resourceAttributes": attributes});
    let review =
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    api.create(review).await["status"]["allowed"] == true
}

/// Two etcd members, which between them take a lock, make a CA and clear the lock.
pub async fn form_an_etcd_cluster(api: &Api, namespace: &str) {
    api.wait_until_served(ETCDADM, "EtcdadmConfig").await;
    let _core = StandIn::with_managed_etcd(api, namespace);
    let cluster = api.create(fixtures::cluster(namespace, "demo")).await;
    for name in ["first", "second"] {
        let config = api.create(fixtures::etcdadm_config(&cluster, name)).await;
        api.create(fixtures::machine(&cluster, &config)).await;
        eventually(format!("the {name} member's data"), async || {
            api.refresh(&config).await["status"]["ready"] == true
        })
        .await;
    }
}
