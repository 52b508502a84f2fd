//! The steps that no provider's own tests reach in full.

use capstan_capi::{Authority, Cluster, InitLock, Owner, Reference, SecretKey, Step};
use capstan_sdk::testing::TestHost;
use capstan_sdk::{ConfigMap, Context, Controller, Next, Plugin, Verb};
use serde_json::{Value, json};

const CORE: &str = "cluster.x-k8s.io/v1beta2";

/// A host that runs `step` for the ConfigMap `subject`, and logs what came of it.
fn host(step: impl Fn(&mut Context, &ConfigMap) -> Step<String> + 'static) -> TestHost {
    let controller = Controller::new("step", move |cx, subject: &mut ConfigMap| {
        let outcome = step(cx, subject).unwrap_or_else(|halt| format!("{}: {halt}", halt.reason()));
        cx.log(capstan_sdk::Level::Info, &outcome, &[]);
        Ok(Next::Done)
    });
    let plugin = Plugin::new("steps", "1").controller(controller);
    let mut host = TestHost::new(plugin.allow_resource("*", "*", &[Verb::Get, Verb::Create, Verb::Delete]));
    host.put(object("v1", "ConfigMap", "subject"));
    host.put(object(CORE, "Cluster", "demo"));
    host
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn outcome(host: &mut TestHost) -> String {
    let line = host.reconcile("ConfigMap", "subject").logs.concat();
    line.trim_start_matches("info ").trim_end_matches(" {}").into()
}

#[test]
fn a_pool_answers_with_its_template() {
    let mut host = host(|cx, subject| {
        let owner = Owner::load(cx, &subject.metadata)?;
        let spec = owner.machine_spec();
        Ok(format!("{} {:?} {:?}", owner.cluster_name(), spec.version, spec.data_secret_name()))
    });
    assert_eq!(outcome(&mut host), "WaitingForOwner: no Machine or MachinePool owns this object yet");

    let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachinePool", "name": "pool"});
    host.patch("ConfigMap", "subject", json!({"metadata": {"ownerReferences": [owner]}}));
    assert_eq!(outcome(&mut host), "WaitingForOwner: its owner, MachinePool pool, does not exist");

    host.put(object(CORE, "MachinePool", "pool"));
    let template = json!({"spec": {"version": "v1.34.0", "bootstrap": {"dataSecretName": ""}}});
    host.patch("MachinePool", "pool", json!({"spec": {"clusterName": "demo", "template": template}}));
    assert_eq!(outcome(&mut host), r#"demo Some("v1.34.0") None"#);
    host.patch("MachinePool", "pool", json!({"spec": {"replicas": 5}}));
    assert!(!host.is_awake("ConfigMap", "subject"));
}

#[test]
fn a_reference_is_read_at_the_version_that_its_crd_declares() {
    let mut host = host(|cx, _| {
        let reference = Reference { api_group: "example.com".into(), kind: "Box".into(), name: "b".into() };
        Ok(format!("{:?} {}", reference.resolve(cx)?, reference.get(cx, Some(&[]))?.is_some()))
    });
    assert_eq!(outcome(&mut host), "WaitingForKind: no CRD defines Box.example.com");

    let mut crd = json!({"spec": {"group": "example.com", "names": {"kind": "Box", "plural": "boxes"}}});
    host.install_crd(crd.clone());
    assert!(host.is_awake("ConfigMap", "subject"));
    assert!(outcome(&mut host).starts_with("NoContract: "));

    crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta2": "v1alpha1_v1alpha2"});
    host.install_crd(crd);
    host.put(object("example.com/v1alpha2", "Box", "b"));
    assert_eq!(outcome(&mut host), r#"(V1Beta2, "example.com/v1alpha2") true"#);
}

#[test]
fn a_new_ca_lasts_ten_years_and_is_made_once() {
    let mut host = host(|cx, _| {
        let cluster = Cluster::load(cx, "demo")?;
        let authority = Authority::read_or_create(cx, &cluster, "demo-ca")?;
        let info = cx.inspect(&authority.certificate)?;
        Ok(format!("{:?} {} {} {}", info.subject.common_name, info.is_ca, info.not_before, info.not_after))
    });
    assert_eq!(outcome(&mut host), r#"Some("kubernetes") true 2025-12-31T23:55:00Z 2035-12-30T00:00:00Z"#);
    let again = host.reconcile("ConfigMap", "subject");
    assert!(again.writes.is_empty() && again.failed_write.is_none());
}

#[test]
fn a_secret_key_is_waited_for_and_must_be_text() {
    let mut host = host(|cx, _| Ok(SecretKey { name: "s".into(), key: "k".into() }.text(cx)?.into_exposed()));
    assert_eq!(outcome(&mut host), "WaitingForReference: Secret s does not exist");
    host.put(object("v1", "Secret", "s"));
    assert_eq!(outcome(&mut host), r#"WaitingForReference: Secret s has no key "k""#);
    host.patch("Secret", "s", json!({"data": {"k": "/w=="}}));
    assert_eq!(outcome(&mut host), r#"InvalidSecret: key "k" of Secret s is not UTF-8 text"#);
    host.patch("Secret", "s", json!({"stringData": {"k": "value"}}));
    assert_eq!(outcome(&mut host), "value");
}

#[test]
fn a_bystander_clears_the_lock_only_once_the_cluster_is_initialized() {
    let mut host = host(|cx, _| {
        let cluster = Cluster::load(cx, "demo")?;
        Ok(InitLock::clear_for_bystander(cx, "demo-lock", &cluster, "Up").to_string())
    });
    host.put(object("v1", "ConfigMap", "demo-lock"));
    assert_eq!((outcome(&mut host).as_str(), host.get("ConfigMap", "demo-lock").is_some()), ("false", true));
    host.patch("Cluster", "demo", json!({"status": {"conditions": [{"type": "Up", "status": "True"}]}}));
    assert_eq!((outcome(&mut host).as_str(), host.get("ConfigMap", "demo-lock").is_some()), ("true", false));
}

#[test]
fn the_deletion_of_a_cluster_is_seen_and_wakes_its_readers() {
    let mut host = host(|cx, _| Ok(Cluster::load(cx, "demo")?.metadata.is_deleting().to_string()));
    host.patch("Cluster", "demo", json!({"metadata": {"finalizers": ["cluster.cluster.x-k8s.io"]}}));
    assert_eq!(outcome(&mut host), "false");
    host.delete("Cluster", "demo");
    assert!(host.is_awake("ConfigMap", "subject"));
    assert_eq!(outcome(&mut host), "true");
}
