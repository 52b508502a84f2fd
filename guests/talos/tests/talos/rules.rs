//! Validation in the pass, for CRDs that have none.

use serde_json::json;

use crate::stage::*;
use crate::world::Spec;

#[test]
fn an_invalid_spec_is_named_and_changes_no_machine() {
    let surge = |value| json!({"rolloutStrategy": {"rollingUpdate": {"maxSurge": value}}});
    let config = |member: &str, type_| json!({"controlPlaneConfig": {member: {"generateType": type_}}});
    for (spec, cause) in [
        (json!({"replicas": 2}), "odd and positive"),
        (json!({"replicas": 0}), "odd and positive"),
        (json!({"replicas": -1}), "odd and positive"),
        (json!({"version": "v1.36.0"}), "a Machine has v1.34.0"),
        (json!({"version": "v1.32.0"}), "one minor version"),
        (json!({"version": "v2.34.0"}), "one minor version"),
        (json!({"version": "latest"}), "look like"),
        (surge(json!(2)), "0 or 1"),
        (surge(json!("25%")), "0 or 1"),
        (surge(json!("0")), "at least 3 replicas"),
        (json!({"rolloutStrategy": {"type": "Recreate"}}), "RollingUpdate or OnDelete"),
        (json!({"infrastructureTemplate": {"namespace": "other"}}), "control plane's namespace"),
        (json!({"infrastructureTemplate": {"kind": null}}), "needs an apiVersion, a kind and a name"),
        (config("controlplane", "init"), "InvalidControlPlaneConfig"),
        (config("init", "worker"), "InvalidControlPlaneConfig"),
    ] {
        let mut stage = Stage::running(Spec::of(1));
        stage.host().install_crd(upstream_crd());
        stage.change(|spec| spec.revision = 1);
        stage.patch_spec(spec);
        stage.step();
        assert!(stage.cause("Converged").contains(cause), "{}", stage.cause("Converged"));
        assert!(stage.writes("create").is_empty() && stage.writes("delete").is_empty());
    }
}

#[test]
fn an_invalid_spec_keeps_a_deleted_machine_until_it_is_mended() {
    let mut stage = Stage::running(Spec::of(3));
    stage.patch_spec(json!({"replicas": 2}));
    stage.delete("old-0");
    stage.linger();
    assert!(stage.cause("Converged").starts_with("InvalidSpec"));
    assert_eq!(stage.fleet().members.len(), 3);
    stage.patch_spec(json!({"replicas": 3}));
    stage.converge();
}

#[test]
fn defaults_apply_in_memory_only() {
    let mut stage = Stage::empty(Spec::of(1));
    stage.patch_spec(json!({"replicas": null, "rolloutStrategy": null}));
    let before = stage.tcp()["spec"].take();
    stage.converge();
    assert_eq!(stage.tcp()["spec"], before);
}
