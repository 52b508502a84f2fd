//! The administrator's kubeconfig.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_sdk::Secret;
use serde_json::{Value, json};

use crate::stage::*;
use crate::world::Spec;

const DAY: Duration = Duration::from_hours(24);

pub fn made_elsewhere(user: Value) -> Value {
    let document = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": {"server": "https://elsewhere.example"}}],
        "users": [{"name": "u", "user": user}],
    });
    secret(KUBECONFIG, json!({"value": document.to_string()}))
}

fn stored(stage: &mut Stage) -> Value {
    let secret: Secret = stage.host().get_as(KUBECONFIG).unwrap();
    serde_saphyr::from_str(secret.text("value").unwrap().unwrap()).unwrap()
}

/// What the test host's stand-in certificate says.
fn certificate(kubeconfig: &Value) -> Value {
    let pem =
        STANDARD.decode(kubeconfig["users"][0]["user"]["client-certificate-data"].as_str().unwrap()).unwrap();
    serde_json::from_slice(&STANDARD.decode(str::from_utf8(&pem).unwrap().lines().nth(1).unwrap()).unwrap())
        .unwrap()
}

#[test]
fn it_waits_for_the_ca_and_then_names_the_endpoint_and_the_administrator() {
    let mut stage = Stage::empty(Spec::of(1));
    stage.host().patch("Cluster", "demo", json!({"spec": {"controlPlaneEndpoint": {"host": "2001:db8::1"}}}));
    stage.host().delete("Secret", "demo-ca");
    stage.host().settle();
    assert!(stage.host().get("Secret", KUBECONFIG).is_none());
    stage.host().put(authority());
    stage.host().settle();

    let kubeconfig = stored(&mut stage);
    assert_eq!(kubeconfig["current-context"], "demo-admin@demo");
    assert_eq!(kubeconfig["contexts"][0]["context"], json!({"cluster": "demo", "user": "demo-admin"}));
    assert_eq!(kubeconfig["clusters"][0]["cluster"]["server"], "https://[2001:db8::1]:6443");
    let certificate = certificate(&kubeconfig);
    assert_eq!(
        certificate["subject"],
        json!({"commonName": "kubernetes-admin", "organization": "system:masters"})
    );
    let end = (stage.host().now() + 365 * DAY).as_second();
    assert_eq!((&certificate["notBefore"], &certificate["notAfter"]), (&json!(1_700_000_000), &json!(end)));
    let secret = stage.host().get("Secret", KUBECONFIG).unwrap();
    assert_eq!(
        (&secret["type"], &secret["metadata"]["ownerReferences"][0]["name"]),
        (&json!("cluster.x-k8s.io/secret"), &json!(NAME))
    );
}

#[test]
fn it_is_renewed_at_half_its_life_whoever_owns_it_and_keeps_its_server() {
    let mut stage = Stage::running(Spec::of(1));
    let first = stored(&mut stage);
    stage.host().put(made_elsewhere(first["users"][0]["user"].clone()));
    stage.host().advance(182 * DAY);
    assert!(stage.step());
    stage.host().advance(DAY);
    stage.converge();
    let renewed = stored(&mut stage);
    assert_eq!(renewed["clusters"][0]["cluster"]["server"], "https://elsewhere.example");
    assert!(certificate(&renewed)["notAfter"].as_i64() > certificate(&first)["notAfter"].as_i64());
}

#[test]
fn one_that_cannot_be_read_is_reported_and_left_alone() {
    let mut stage = Stage::running(Spec::of(1));
    stage.host().put(secret(KUBECONFIG, json!({"value": "hunter2"})));
    let pass = stage.host().reconcile(KIND, NAME);
    assert_eq!((pass.writes.len(), &*pass.events[0].reason), (0, "KubeconfigFailed"));
    assert!(!pass.events[0].message.contains("hunter2"));
}
