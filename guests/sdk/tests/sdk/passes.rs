//! What the SDK does around a pass.

use std::time::Duration;

use capstan_sdk::pki::{Algorithm, CertificateRequest, Encoding};
use capstan_sdk::{Condition, ConfigMap, Error, Level, Next, ObjectMeta, Secret, Verb, code};
use serde_json::json;

use crate::widget::*;

#[test]
fn the_status_is_patched_last_even_when_the_pass_fails() {
    let mut host = host(|cx, widget| {
        widget.status.note = Some("tried".into());
        cx.create(&ConfigMap::new(ObjectMeta::named("map")));
        Err(Error::new("odd", "it went wrong"))
    });
    let pass = run(&mut host);
    assert_eq!(pass.result, Err(Error::new("odd", "it went wrong")));
    assert_eq!(pass.writes, ["create ConfigMap map", "patch-status Widget w"]);
}

#[test]
fn an_unchanged_status_and_a_changed_spec_write_nothing() {
    let mut host = host(|cx, widget| {
        widget.spec.size = 9;
        widget.status.conditions.set(Condition::new("Ready", true), cx.now());
        Ok(())
    });
    assert_eq!(run(&mut host).writes, ["patch-status Widget w"]);
    host.advance(Duration::from_mins(1));
    assert!(run(&mut host).writes.is_empty());
    assert_eq!(host.get_as::<Widget>("w").unwrap().spec.size, 1);
}

#[test]
fn the_status_patch_removes_cleared_fields_and_keeps_unknown_ones() {
    let mut host = host(|_, widget| {
        widget.status.note = None;
        Ok(())
    });
    host.install_crd(
        json!({"spec": {"group": "example.com", "names": {"kind": "Widget", "plural": "widgets"}}}),
    );
    host.patch("Widget", "w", json!({"status": {"note": "old", "theirs": 1}}));
    run(&mut host);
    assert_eq!(host.get("Widget", "w").unwrap()["status"], json!({"theirs": 1}));
}

#[test]
fn removing_the_last_finalizer_does_not_fail_the_status_patch() {
    let mut host = host(|cx, widget| {
        widget.status.note = Some(format!("deleting: {}", widget.metadata.is_deleting()));
        if widget.metadata.is_deleting() {
            cx.remove_finalizer(widget, "example.com/hold");
        } else {
            cx.add_finalizer(widget, "example.com/hold");
        }
        Ok(())
    });
    assert_eq!(run(&mut host).writes, ["add-finalizer Widget w", "patch-status Widget w"]);
    assert!(run(&mut host).writes.is_empty());
    host.delete("Widget", "w");
    assert_eq!((run(&mut host).failed_write, host.get("Widget", "w")), (None, None));
}

#[test]
fn an_unreadable_object_is_an_error_that_does_not_quote_it() {
    let mut host = host(|_, _| Ok(()));
    host.patch("Widget", "w", json!({"spec": {"size": "hunter2"}}));
    let error = run(&mut host).result.unwrap_err();
    assert!(error.message().starts_with("cannot read Widget: expected i32"), "{error}");
}

#[test]
fn unknown_settings_are_errors_at_any_depth() {
    #[derive(Default, serde::Deserialize, schemars::JsonSchema)]
    #[serde(default)]
    struct Settings {
        defaults: Spec,
    }
    let reader = plugin(|cx, widget| {
        widget.status.note = Some(cx.settings::<Settings>()?.defaults.colour);
        Ok(())
    });
    let mut host = host_for(reader.settings::<Settings>().allow::<Widget>(&[Verb::PatchStatus]));
    host.set_settings(json!({"defaults": {"colour": "red"}}));
    assert_eq!(note(&mut host), "red");
    host.set_settings(json!({"defaults": {"color": "red"}}));
    assert_eq!(run(&mut host).result, Err(Error::invalid("this plugin has no setting named defaults.color")));
}

#[test]
fn a_plugin_that_declares_no_settings_accepts_none() {
    let mut host = host(|_, _| Ok(()));
    assert_eq!(run(&mut host).result, Ok(Next::Done));
    host.set_settings(json!({"fast": true}));
    assert_eq!(run(&mut host).result.unwrap_err().code(), code::INVALID);
}

#[test]
fn the_manifest_merges_repeated_requests_for_access() {
    let plugin =
        plugin(|_, _| Ok(())).allow::<Widget>(&[Verb::Get, Verb::Patch, Verb::PatchStatus]).watch::<Secret>();
    let mut manifest = plugin.replaces_lease(None, "old").manifest();
    manifest["crds"] = json!([]);
    let expected = json!({
        "name": "widgets",
        "version": "1.0.0",
        "controllers": [{"name": "widget", "apiVersion": "example.com/v1", "kind": "Widget"}],
        "watches": [{"apiVersion": "v1", "kind": "Secret"}],
        "access": {"kubernetes": [
            {"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["get", "patch"]},
            {"apiGroups": ["example.com"], "resources": ["widgets/status"], "verbs": ["patch"]},
        ]},
        "crds": [],
        "replacesLeases": [{"name": "old"}],
    });
    assert_eq!(manifest, expected);
}

#[test]
fn a_stand_in_certificate_reads_back_and_its_key_stays_out_of_debug_output() {
    let mut host = host(|cx, widget| {
        let key = cx.generate_key(Algorithm::Ed25519, Encoding::Pkcs8)?;
        let request = CertificateRequest::new(&key, cx.now(), cx.now() + Duration::from_hours(1));
        let ca = cx.sign(&request.clone().common_name("root").ca(None))?;
        let request = request.issuer(ca, &key).common_name("leaf").serial(&[1, 255]);
        assert!(!format!("{key:?} {request:?}").contains("PRIVATE"));
        let leaf = cx.sign(&request)?;
        let info = cx.inspect(&leaf)?;
        widget.status.note =
            Some(format!("{:?} {} {} {}", info.issuer.common_name, info.serial, info.is_ca, info.not_after));
        Ok(())
    });
    assert_eq!(note(&mut host), r#"Some("root") 01ff false 2026-01-01T01:00:00Z"#);
}

#[test]
fn a_certificate_has_each_name_and_address_that_was_added() {
    let mut host = host(|cx, widget| {
        let key = cx.generate_key(Algorithm::Ed25519, Encoding::Pkcs8)?;
        let request = CertificateRequest::new(&key, cx.now(), cx.now() + Duration::from_hours(1))
            .dns_name("a.example")
            .ip_address([192, 0, 2, 1].into())
            .dns_name("b.example")
            .ip_address("2001:db8::1".parse().unwrap());
        let certificate = cx.sign(&request)?;
        let info = cx.inspect(&certificate)?;
        widget.status.note = Some(format!("{:?} {:?}", info.dns_names, info.ip_addresses));
        Ok(())
    });
    assert_eq!(note(&mut host), r#"["a.example", "b.example"] [192.0.2.1, 2001:db8::1]"#);
}

#[test]
fn log_fields_are_kept_apart_from_the_message() {
    let mut host = host(|cx, _| {
        cx.log(Level::Warn, "odd colour", &[("colour", "a\nb")]);
        Ok(())
    });
    assert_eq!(run(&mut host).logs, [r#"warn odd colour {"colour":"a\nb"}"#]);
}

#[test]
fn a_pass_afresh_sees_no_status_and_leaves_no_trace() {
    let mut host = host(|cx, widget| {
        if cx.is_afresh() && widget.status.note.is_none() {
            cx.create(&ConfigMap::new(ObjectMeta::named("map")));
        }
        Ok(())
    });
    assert!(run(&mut host).writes.is_empty());
    host.patch("Widget", "w", json!({"status": {"note": "done"}}));
    assert_eq!(host.reconcile_afresh("Widget", "w").writes, ["create ConfigMap map"]);
    assert_eq!(host.get("ConfigMap", "map"), None);
    assert_eq!(note(&mut host), "done");
}
