//! Registries, and what a spec takes from Secrets and ConfigMaps.

use capstan_sdk::code;
use serde_json::{Value, json};

use crate::support::everything::Everything;
use crate::support::{CONFIG, Demo, REGISTRIES_YAML, Role, reference};

fn with_registries(configs: Value) -> Demo {
    Demo::with_node(Role::Worker, json!({"privateRegistriesConfig": {"configs": configs}}))
}

#[test]
fn several_registries_each_keep_their_login_and_their_own_tls_files() {
    let hosts = [("a.example:5000", "a.example:5000"), ("../b", "%2E.%2Fb"), ("*", "%2A")];
    let config = |at| json!({"authSecret": reference(at), "tls": {"tlsConfigSecret": reference(at)}});
    let names = ["one", "two", "three"];
    let mut demo =
        with_registries(hosts.iter().zip(names).map(|((host, _), name)| (*host, config(name))).collect());
    for name in names {
        demo.secret(name, json!({"identity-token": name, "tls.key": name}));
    }
    demo.settle();

    let data = demo.data("node");
    for ((host, folder), name) in hosts.into_iter().zip(names) {
        let path = format!("/etc/rancher/rke2/tls/{folder}/tls.key");
        let expected = json!({"auth": {"identitytoken": name}, "tls": {"key_file": path}});
        assert_eq!(data.yaml(REGISTRIES_YAML)["configs"][host], expected);
        assert_eq!((&*data.content(&path), data.modes()[&*path]), (name, "0600"));
    }
}

#[test]
fn skipping_verification_needs_no_secret_and_no_folder() {
    let mut demo = with_registries(json!({
        "a": {"tls": {"insecureSkipVerify": true}},
        "b": {"tls": {"tlsConfigSecret": reference("ca")}},
    }));
    demo.secret("ca", json!({"ca.crt": "certificate"}));
    demo.settle();
    let expected = json!({
        "a": {"tls": {"insecure_skip_verify": true}},
        "b": {"tls": {"ca_file": "/etc/rancher/rke2/tls/ca.crt"}},
    });
    assert_eq!(demo.data("node").yaml(REGISTRIES_YAML)["configs"], expected);
}

#[test]
fn an_auth_secret_that_is_empty_or_has_the_wrong_keys_is_reported() {
    for keys in [json!({}), json!({"user": "a", "password": "hunter2"})] {
        let mut demo = with_registries(json!({"a": {"authSecret": reference("login")}}));
        demo.secret("login", keys);
        let passes = demo.settle();
        assert!(demo.blocked("node", "InvalidReference").contains(r#""username" and "password""#));
        assert!(!format!("{passes:?}{}", demo.status("node")).contains("hunter2"));
    }
}

#[test]
fn a_registry_with_neither_login_nor_tls_is_refused() {
    let mut demo = with_registries(json!({"a.example": {"authSecret": {}, "tls": {}}}));
    demo.settle();
    assert!(demo.blocked("node", "InvalidSpec").contains("a.example"));
}

#[test]
fn every_referenced_object_is_named_while_it_is_missing_and_wakes_the_config_when_it_comes() {
    let everything = Everything::new(str::to_owned);
    for (kind, list) in [("Secret", "secrets"), ("ConfigMap", "configMaps")] {
        for (name, data) in everything.0[list].as_object().unwrap() {
            let mut demo = everything.run("cloud-config");
            demo.delete(kind, name);
            demo.server("late", everything.0["spec"].clone());
            demo.settle();
            assert!(demo.blocked("late", "ReferenceNotFound").contains(&format!("{name} does not exist")));

            let put = if kind == "Secret" { Demo::secret } else { Demo::config_map };
            put(&mut demo, name, data.clone());
            demo.settle();
            everything.assert_contents(&demo.data("late"));
        }
    }
}

#[test]
fn every_required_key_is_named_while_it_is_missing() {
    for (list, name, key) in [
        ("secrets", "audit", "audit-policy.yaml"),
        ("secrets", "s3", "aws_access_key_id"),
        ("secrets", "s3", "aws_secret_access_key"),
        ("secrets", "s3", "ca.pem"),
        ("secrets", "datastore", "endpoint"),
        ("secrets", "datastore", "key.pem"),
        ("secrets", "encryption", "encryptionKey"),
        ("secrets", "content", "key"),
        ("configMaps", "cloud", "cloud-config"),
        ("configMaps", "credentials", "credential-config.yaml"),
        ("configMaps", "credentials", "credential-provider-binaries"),
        ("configMaps", "resolver", "resolv.conf"),
        ("configMaps", "content", "key"),
    ] {
        let mut everything = Everything::new(str::to_owned);
        everything.0[list][name].as_object_mut().unwrap().remove(key);
        let message = everything.run("cloud-config").blocked("node", "InvalidReference");
        assert!(message.ends_with(&format!("default/{name} needs the key {key:?}")), "{message}");
    }
}

#[test]
fn an_empty_value_will_do_from_a_secret_but_not_from_a_config_map() {
    let emptied = |name: &'static str| Everything::new(|field| if field == name { "" } else { field }.into());
    assert_eq!(emptied("secret content").run("cloud-config").data("node").content("/from-secret"), "");
    assert!(
        emptied("map content").run("cloud-config").blocked("node", "InvalidReference").contains("a value")
    );
}

#[test]
fn a_reference_that_is_incomplete_or_malformed_is_a_condition() {
    for (settings, cause) in [
        (json!({"secretsEncryption": {"provider": "aescbc"}}), "encryptionKeySecret needs a name"),
        (json!({"auditPolicySecret": {"name": "audit"}}), "auditPolicySecret needs a name and a namespace"),
        (json!({"auditPolicySecret": reference("a/b")}), "not a valid"),
        (json!({"auditPolicySecret": {"name": "audit", "namespace": "*"}}), "not a valid"),
    ] {
        let mut demo = Demo::with_node(Role::Joiner, json!({}));
        demo.set_server_config(settings);
        demo.settle();
        let message = demo.blocked("node", "InvalidSpec");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn binary_content_travels_as_base64_and_is_refused_where_text_is_needed() {
    let from = json!({"secret": {"name": "binary", "key": "identity-token"}});
    let files =
        json!([{"path": "/a", "contentFrom": from}, {"path": "/b", "contentFrom": from, "encoding": "gzip"}]);
    let mut demo = Demo::with_node(Role::Worker, json!({"files": files}));
    demo.worker(
        "login",
        json!({"privateRegistriesConfig": {"configs": {"a": {"authSecret": reference("binary")}}}}),
    );
    let data = json!({"identity-token": "/wA="});
    demo.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "binary"}, "data": data}));
    demo.settle();

    let data = demo.data("node");
    assert_eq!(data.file("/a"), &json!({"path": "/a", "encoding": "base64", "content": "/wA="}));
    assert_eq!(data.file("/b"), &json!({"path": "/b", "encoding": "gzip+base64", "content": "/wA="}));
    assert!(demo.blocked("login", "InvalidReference").contains("not UTF-8"));
}

#[test]
fn another_namespace_is_read_only_with_a_grant() {
    let from = json!({"secret": {"namespace": "shared", "name": "motd", "key": "text"}});
    let mut demo = Demo::with_node(Role::First, json!({"files": [{"path": "/a", "contentFrom": from}]}));
    let metadata = json!({"namespace": "shared", "name": "motd"});
    demo.put(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"text": "hi"}}),
    );
    assert_eq!(demo.pass("node").result.unwrap_err().code(), code::DENIED);
    assert!(demo.blocked("node", "AccessNotGranted").starts_with("files[0].contentFrom: "));
    assert_eq!(demo.lock_holder(), None);

    demo.grant_namespace("shared");
    demo.reconcile(CONFIG, "node");
    assert_eq!(demo.data("node").content("/a"), "hi");
}
