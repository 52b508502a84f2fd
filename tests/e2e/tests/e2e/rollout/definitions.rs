//! Candidates that change their CRDs. CRDs are cluster-wide, so each test has a control plane.

use super::*;

async fn crd(fleet: &Fleet, plural: &str) -> Value {
    let name = format!("{plural}.test.capstan.dev");
    fleet.api.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &name).await.unwrap()
}

async fn note_fields(fleet: &Fleet) -> Vec<String> {
    let pointer = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    let mut fields: Vec<_> =
        crd(fleet, "notes").await.pointer(pointer).unwrap().as_object().unwrap().keys().cloned().collect();
    fields.sort();
    fields
}

#[tokio::test]
async fn a_crd_change_that_would_drop_a_field_or_a_stored_version_is_refused() {
    let plane = ControlPlane::start().await;
    let fleet = Fleet::on(&plane, |host| host).await;
    let scripts = crd(&fleet, "scripts").await;

    fleet.offer("narrower").await;
    fleet.wait_until("the refusal", |status| mentions(&status["problem"], ".status.text")).await;
    assert_eq!(note_fields(&fleet).await, ["text"]);
    fleet.roll_out("a", "serving").await;

    let (_, status) = fleet.roll_out("moved", "held").await;
    assert!(mentions(&status["problem"], "stored version v1"), "{status:#}");
    assert!(mentions(&status["reason"], "v2"), "{status:#}");
    assert_eq!(crd(&fleet, "scripts").await["spec"], scripts["spec"]);
    assert_eq!(fleet.live_variant().await, "a");
}

#[tokio::test]
async fn a_crd_gains_a_field_only_when_the_candidate_goes_live_suspended_or_not() {
    let plane = ControlPlane::start().await;
    let shadow = |promoted: &Wasm| json!({"rollout": {"mode": "shadow", "promote": promoted.digest()}});
    let fleet = Fleet::on(&plane, |host| host.file(YAML, document(shadow(&Wasm::built(PLUGIN))))).await;
    fleet.answers_to("sample", json!([])).await;
    let (wider, _) = fleet.roll_out("wider", "shadow").await;
    fleet.wait_until("a comparison", |status| status["shadow"]["equal"].as_u64() > Some(0)).await;
    assert_eq!(note_fields(&fleet).await, ["text"]);

    // The brake holds back the plugin, but not its rollout.
    fleet.configure(with(shadow(&wider), json!({"suspend": true})));
    assert_eq!(fleet.wait_for("armed", &wider).await["problem"], Value::Null);
    assert_eq!(note_fields(&fleet).await, ["colour", "text"]);
}
