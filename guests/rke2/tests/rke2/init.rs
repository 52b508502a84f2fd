//! The first server: the lock, the token and the CAs.

use capstan_sdk::{Error, Next, code};
use serde_json::json;

use crate::support::{CONFIG, CONFIG_YAML, CONTROL_PLANE, Demo, Role};

const TLS: &str = "/var/lib/rancher/rke2/server/tls";
const AUTHORITIES: [(&str, &str); 4] = [
    ("demo-ca", "server-ca"),
    ("demo-cca", "client-ca"),
    ("demo-peer-etcd", "etcd/peer-ca"),
    ("demo-etcd", "etcd/server-ca"),
];

fn assert_node_agrees_with_secrets(demo: &Demo, name: &str) {
    let data = demo.data(name);
    for (secret, stem) in AUTHORITIES {
        assert_eq!(data.content(&format!("{TLS}/{stem}.crt")), demo.text(secret, "tls.crt"));
        assert_eq!(data.content(&format!("{TLS}/{stem}.key")), demo.text(secret, "tls.key"));
    }
    assert_eq!(data.yaml(CONFIG_YAML)["token"], demo.text("demo-token", "value"));
}

fn two_servers() -> Demo {
    let mut demo = Demo::new();
    demo.server("a", json!({}));
    demo.server("b", json!({}));
    demo
}

fn missing_file() -> serde_json::Value {
    json!({"files": [{"path": "/a", "contentFrom": {"secret": {"name": "late", "key": "key"}}}]})
}

#[test]
fn the_first_server_stores_the_credentials_before_the_data_that_holds_them() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    let secrets = ["demo-ca", "demo-cca", "demo-peer-etcd", "demo-etcd", "demo-token", "node"];
    let mut expected = vec!["acquire-lock ConfigMap demo-lock".to_owned()];
    expected.extend(secrets.map(|name| format!("create Secret {name}")));
    expected.push("patch-status RKE2Config node".into());
    assert_eq!(demo.writes(), expected);

    assert_node_agrees_with_secrets(&demo, "node");
    assert_eq!(demo.data("node").yaml(CONFIG_YAML).get("server"), None);
    assert_eq!(demo.lock_holder().as_deref(), Some("node"));
    let token = demo.text("demo-token", "value");
    assert!(token.len() == 32 && token.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')));
}

#[test]
fn the_cluster_owns_the_credentials_so_that_they_outlive_the_first_server() {
    let demo = Demo::settled(Role::First, json!({}));
    for name in AUTHORITIES.map(|(secret, _)| secret).into_iter().chain(["demo-token"]) {
        assert_eq!(demo.get("Secret", name).unwrap()["metadata"]["ownerReferences"][0]["kind"], "Cluster");
    }
}

#[test]
fn init_reuses_a_token_that_exists() {
    let mut demo = two_servers();
    demo.pass("a");
    let token = demo.text("demo-token", "value");
    demo.delete("Machine", "a");
    demo.settle();
    assert_eq!(demo.lock_holder().as_deref(), Some("b"));
    assert_eq!(demo.text("demo-token", "value"), token);
    assert_node_agrees_with_secrets(&demo, "b");
}

#[test]
fn a_supplied_ca_is_used_even_if_an_earlier_one_is_missing() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    demo.secret("demo-peer-etcd", json!({"tls.crt": "given certificate", "tls.key": "given key"}));
    demo.settle();
    assert_eq!(demo.text("demo-peer-etcd", "tls.crt"), "given certificate");
    assert_node_agrees_with_secrets(&demo, "node");
}

#[test]
fn a_ca_without_its_key_gives_only_a_certificate() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    demo.secret("demo-ca", json!({"tls.crt": "given certificate"}));
    demo.settle();
    let data = demo.data("node");
    assert_eq!(data.modes().get(&*format!("{TLS}/server-ca.crt")), Some(&"0640"));
    assert_eq!(data.modes().get(&*format!("{TLS}/server-ca.key")), None);
    assert_eq!(data.modes().get(&*format!("{TLS}/client-ca.key")), Some(&"0600"));
}

#[test]
fn a_legacy_control_plane_gets_no_etcd_cas() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    let annotations = json!({"controlplane.cluster.x-k8s.io/legacy": ""});
    demo.patch(CONTROL_PLANE, "cp", json!({"metadata": {"annotations": annotations}}));
    demo.settle();
    assert_eq!(demo.data("node").paths().iter().filter(|path| path.starts_with(TLS)).count(), 4);
    assert_eq!((demo.get("Secret", "demo-etcd"), demo.get("Secret", "demo-peer-etcd")), (None, None));
}

#[test]
fn after_a_crash_at_any_write_one_server_inits_and_agrees_with_the_secrets() {
    for writes in 0..=8 {
        let mut demo = two_servers();
        demo.reconcile_and_crash(CONFIG, "a", writes);
        demo.pass("b");
        demo.settle();
        let (first, other) = if writes == 0 { ("b", "a") } else { ("a", "b") };
        assert_node_agrees_with_secrets(&demo, first);
        demo.blocked(other, "WaitingForInitLock");
        assert_eq!(demo.pass(first).writes, [""; 0]);
    }
}

#[test]
fn a_lost_race_for_a_ca_stores_no_data_until_the_winner_is_read() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    demo.fail_write("create Secret demo-cca", Error::new(code::ALREADY_EXISTS, "exists"));
    demo.pass("node");
    assert_eq!(demo.get("Secret", "node"), None);
    demo.secret("demo-cca", json!({"tls.crt": "the winner", "tls.key": "its key"}));
    demo.settle();
    assert_node_agrees_with_secrets(&demo, "node");
}

#[test]
fn a_loser_of_the_lock_never_releases_it_even_when_it_fails_or_is_deleted() {
    let mut demo = two_servers();
    demo.pass("a");
    assert_eq!(demo.pass("b").result, Ok(Next::Done));
    assert!(demo.blocked("b", "WaitingForInitLock").contains("Machine a"));

    demo.patch(
        CONFIG,
        "b",
        json!({"spec": missing_file(), "metadata": {"finalizers": ["example.com/hold"]}}),
    );
    assert_eq!(demo.writes(), ["patch-status RKE2Config b"]);
    demo.delete(CONFIG, "b");
    assert_eq!(demo.writes(), ["patch-status RKE2Config b"]);
    assert_eq!(demo.lock_holder().as_deref(), Some("a"));
}

#[test]
fn the_holder_keeps_the_lock_when_its_data_is_stored_and_its_spec_then_breaks() {
    let mut demo = two_servers();
    demo.reconcile_and_crash(CONFIG, "a", 7);
    assert!(demo.get("Secret", "a").is_some());
    demo.patch(CONFIG, "a", json!({"spec": missing_file()}));
    demo.settle();
    assert_eq!(demo.lock_holder().as_deref(), Some("a"));
    demo.blocked("b", "WaitingForInitLock");
}

#[test]
fn a_server_that_cannot_be_rendered_leaves_the_lock_to_another() {
    let mut demo = Demo::new();
    demo.server("a", missing_file());
    assert!(demo.writes().iter().all(|write| !write.contains("lock")));
    let expected = [
        "Blocked=True/ReferenceNotFound",
        "CertificatesAvailable=True/Available",
        "Ready=Unknown/ReadyUnknown",
    ];
    assert_eq!(demo.conditions("a"), expected);

    demo.server("b", json!({}));
    demo.settle();
    assert_node_agrees_with_secrets(&demo, "b");
}

#[test]
fn a_ca_secret_without_a_certificate_is_reported_and_takes_no_lock() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    demo.secret("demo-cca", json!({"tls.key": "only a key"}));
    assert_eq!(demo.writes(), ["patch-status RKE2Config node"]);
    let expected =
        ["Blocked=True/InvalidSecret", "CertificatesAvailable=False/InternalError", "Ready=False/NotReady"];
    assert_eq!(demo.conditions("node"), expected);
}

#[test]
fn an_empty_token_is_neither_used_nor_replaced() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    demo.secret("demo-token", json!({"value": ""}));
    demo.settle();
    assert!(demo.blocked("node", "InvalidReference").contains("demo-token"));
    assert_eq!((demo.text("demo-token", "value"), demo.lock_holder()), (String::new(), None));
}

#[test]
fn a_server_with_a_stale_view_of_the_cluster_joins_instead() {
    let mut demo = two_servers();
    demo.pass("a");
    demo.hold_back_cache("Cluster", "demo");
    demo.mark_initialized();
    demo.set_servers(&["192.0.2.10"]);
    demo.delete("ConfigMap", "demo-lock");
    demo.pass("b");
    assert_eq!(demo.data("b").yaml(CONFIG_YAML)["server"], "https://192.0.2.10:9345");
    assert_eq!(demo.lock_holder(), None);
}

#[test]
fn a_corrupt_lock_is_replaced_when_no_server_has_data() {
    let mut demo = two_servers();
    demo.config_map("demo-lock", json!({"lock-information": "not JSON"}));
    demo.settle();
    let holder = demo.lock_holder().unwrap();
    assert_node_agrees_with_secrets(&demo, &holder);
    demo.blocked(if holder == "a" { "b" } else { "a" }, "WaitingForInitLock");
}

#[test]
fn a_corrupt_lock_stays_for_as_long_as_a_server_has_init_data() {
    let mut demo = two_servers();
    demo.pass("a");
    demo.config_map("demo-lock", json!({}));
    demo.settle();
    assert!(demo.blocked("b", "CorruptInitLock").contains("Machine a"));

    demo.delete("Machine", "a");
    demo.settle();
    assert_eq!(demo.lock_holder().as_deref(), Some("b"));
}

#[test]
fn a_server_named_like_a_credential_never_takes_the_lock() {
    for name in ["demo-token", "demo-etcd"] {
        let mut demo = Demo::new();
        demo.server(name, json!({}));
        demo.settle();
        demo.blocked(name, "SecretNameTaken");
        assert_eq!(demo.lock_holder(), None);
    }
}

#[test]
fn a_write_whose_reply_is_lost_leaves_one_first_server() {
    for write in ["acquire-lock ConfigMap demo-lock", "create Secret demo-cca", "create Secret a"] {
        let mut demo = Demo::new();
        demo.server("a", json!({}));
        demo.server("b", json!({}));
        demo.lose_reply(write);
        demo.pass("a");
        demo.pass("b");
        demo.pass("a");
        demo.settle();

        let with_data: Vec<_> =
            ["a", "b"].into_iter().filter(|name| demo.get("Secret", name).is_some()).collect();
        assert_eq!(with_data, [demo.lock_holder().unwrap()], "{write}");
        let certificate = demo.data(with_data[0]).content("/var/lib/rancher/rke2/server/tls/client-ca.crt");
        assert_eq!(certificate, demo.text("demo-cca", "tls.crt"));
    }
}

#[test]
fn a_failure_to_report_a_refused_secret_does_not_stop_the_next_attempt() {
    let mut demo = Demo::with_node(Role::First, json!({}));
    for write in ["create Secret node", "patch-status RKE2Config node"] {
        demo.fail_write(write, capstan_sdk::Error::new("unavailable", "no answer"));
    }
    demo.pass("node");
    assert_eq!(demo.pass("node").writes, ["create Secret node", "patch-status RKE2Config node"]);
}

#[test]
fn a_server_that_cannot_be_rendered_only_waits_while_another_holds_the_lock() {
    let mut demo = Demo::new();
    demo.server("a", json!({}));
    demo.reconcile_and_crash(CONFIG, "a", 1);
    demo.server("b", json!({"agentConfig": {"cisProfile": "cis-1.6"}}));
    assert_eq!(demo.pass("b").writes, ["patch-status RKE2Config b"]);
    demo.blocked("b", "WaitingForInitLock");

    demo.delete("Machine", "a");
    demo.settle();
    demo.blocked("b", "InvalidSpec");
}
