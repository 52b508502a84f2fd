//! What Cluster API expects of a bootstrap provider.

use capstan_capi::{CLUSTER_NAME_LABEL, PAUSED, PAUSED_ANNOTATION, READY, SECRET_TYPE, SUCCESS_MARKER};
use capstan_sdk::testing::TestHost;
use capstan_sdk::{Resource, Secret};
use serde_json::json;

use crate::api::{Config, Status};

const CORE: &str = "cluster.x-k8s.io/v1beta2";

fn host() -> TestHost {
    let mut host = TestHost::new(crate::plugin());
    host.put(json!({
        "apiVersion": CORE, "kind": "Cluster", "metadata": {"name": "demo"},
        "status": {"initialization": {"infrastructureProvisioned": true}},
    }));
    host.put(json!({
        "apiVersion": CORE, "kind": "Machine", "metadata": {"name": "m"}, "spec": {"clusterName": "demo"},
    }));
    host.put(json!({
        "apiVersion": Config::API_VERSION, "kind": Config::KIND,
        "metadata": {"name": "m", "ownerReferences": [{"apiVersion": CORE, "kind": "Machine", "name": "m"}]},
        "spec": {"commands": ["echo hello"]},
    }));
    host
}

fn settled_status(host: &mut TestHost) -> Status {
    host.settle();
    host.get_as::<Config>("m").unwrap().status
}

#[test]
fn the_crds_carry_the_labels_that_cluster_api_and_clusterctl_look_for() {
    let manifest = crate::plugin().manifest();
    assert_eq!(manifest["crds"].as_array().unwrap().len(), 2);
    for crd in manifest["crds"].as_array().unwrap() {
        assert_eq!(crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"], "v1alpha1");
        assert_eq!(crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"], "");
    }
}

#[test]
fn the_data_is_in_a_labelled_secret_that_the_config_owns() {
    let mut host = host();
    let status = settled_status(&mut host);
    assert!(status.initialization.data_secret_created && status.conditions.is_true(READY));

    let name = status.data_secret_name.unwrap();
    assert_eq!(host.get("Secret", &name).unwrap()["type"], SECRET_TYPE);
    let secret = host.get_as::<Secret>(&name).unwrap();
    assert_eq!(secret.metadata.labels[CLUSTER_NAME_LABEL], "demo");
    assert_eq!(secret.metadata.owner_references[0].kind, Config::KIND);
    let script = secret.text("value").unwrap().unwrap();
    assert!(script.contains("echo hello\n") && script.contains(SUCCESS_MARKER));
}

#[test]
fn it_waits_for_the_infrastructure() {
    let mut host = host();
    let ready = host.get("Cluster", "demo").unwrap();
    host.patch("Cluster", "demo", json!({"status": null}));
    assert!(!settled_status(&mut host).initialization.data_secret_created);

    host.put(ready);
    assert!(settled_status(&mut host).initialization.data_secret_created);
}

#[test]
fn a_paused_cluster_or_config_is_left_alone_until_it_is_resumed() {
    for (kind, name, pause) in [
        ("Cluster", "demo", json!({"spec": {"paused": true}})),
        (Config::KIND, "m", json!({"metadata": {"annotations": {PAUSED_ANNOTATION: ""}}})),
    ] {
        let mut host = host();
        let resumed = host.get(kind, name).unwrap();
        host.patch(kind, name, pause);
        assert!(settled_status(&mut host).conditions.is_true(PAUSED));
        assert!(host.list("Secret").is_empty());

        host.put(resumed);
        assert!(settled_status(&mut host).initialization.data_secret_created);
    }
}

#[test]
fn a_config_that_is_being_deleted_gets_no_data() {
    let mut host = host();
    host.patch(Config::KIND, "m", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    host.delete(Config::KIND, "m");
    host.settle();
    assert!(host.list("Secret").is_empty());
}

#[test]
fn a_lost_status_comes_back_and_the_data_stays() {
    let mut host = host();
    let name = settled_status(&mut host).data_secret_name;
    let secrets = host.list("Secret");
    host.patch("Machine", "m", json!({"spec": {"bootstrap": {"dataSecretName": name}}}));
    host.patch(Config::KIND, "m", json!({"status": null, "spec": {"commands": ["echo changed"]}}));

    let status = settled_status(&mut host);
    assert!(status.initialization.data_secret_created);
    assert_eq!((status.data_secret_name, host.list("Secret")), (name, secrets));
}

#[test]
fn a_crash_between_the_secret_and_the_status_does_no_harm() {
    let mut host = host();
    assert_eq!(host.reconcile_and_crash(Config::KIND, "m", 1).writes, ["create Secret m"]);
    assert!(settled_status(&mut host).initialization.data_secret_created);
}
