//! Finished configs under `capstan diff --ignore-status`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_sdk::Next;
use serde_json::{Value, json};

use crate::fixture::*;

const NOTHING: [&str; 0] = [];

/// `a` went first and `b` joined it. Both have booted, and a lock was left behind.
fn converged(spec: Value, address: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.provision(spec.clone());
    let lock = fixture.host.get("ConfigMap", LOCK).unwrap();
    fixture.add_secret("demo-etcd-init", json!({"address": address}));
    fixture.mark_initialized();
    fixture.add_member("b", spec);
    fixture.host.settle();
    for member in ["a", "b"] {
        let bootstrap = json!({"dataSecretName": config(member)});
        fixture.host.patch("Machine", member, json!({"spec": {"bootstrap": bootstrap}}));
    }
    fixture.host.put(lock);
    fixture
}

#[track_caller]
fn changes(fixture: &mut Fixture, member: &str) -> Vec<String> {
    let pass = fixture.host.reconcile_afresh(CONFIG, &config(member));
    assert_eq!((pass.result, pass.failed_write, pass.events), (Ok(Next::Done), None, vec![]));
    pass.writes
}

fn store(fixture: &mut Fixture, member: &str, data: &str) {
    fixture.host.patch("Secret", &config(member), json!({"stringData": {"value": data}}));
}

#[test]
fn each_role_and_format_is_made_again_byte_for_byte() {
    let misleading = json!({"preEtcdadmCommands": ["etcdadm init --help", "etcdadm join x --help"]});
    for spec in [misleading, bottlerocket(json!({}))] {
        for address in ["192.0.2.1", "2001:db8::1"] {
            let mut fixture = converged(spec.clone(), address);
            assert_eq!(changes(&mut fixture, "a"), NOTHING);
            assert_eq!(changes(&mut fixture, "b"), NOTHING);
        }
    }
}

#[test]
fn a_changed_spec_overwrites_the_data_and_nothing_else_even_while_paused() {
    let mut fixture = converged(builtin(), "192.0.2.1");
    fixture.host.patch("Cluster", "demo", json!({"spec": {"paused": true}}));
    for member in ["a", "b"] {
        fixture.host.patch(CONFIG, &config(member), json!({"spec": {"cipherSuites": "other"}}));
        assert_eq!(changes(&mut fixture, member), [format!("patch Secret {member}-config")]);
    }
}

#[test]
fn a_joiner_keeps_its_address_until_only_others_are_listed() {
    for spec in [builtin(), bottlerocket(json!({}))] {
        let mut fixture = converged(spec, "2001:db8::1");
        let urls = "https://192.0.2.2:2379,https://[2001:db8::1]:2379";
        fixture.add_secret("demo-etcd-init", json!({"clientUrls": urls}));
        assert_eq!(changes(&mut fixture, "b"), NOTHING);
        fixture.host.delete("Secret", "demo-etcd-init");
        assert_eq!(changes(&mut fixture, "b"), NOTHING);
        fixture.add_secret("demo-etcd-init", json!({"address": "192.0.2.2"}));
        assert_eq!(changes(&mut fixture, "b"), ["patch Secret b-config"]);
    }
}

#[test]
fn the_role_is_told_from_data_in_the_go_controllers_layout() {
    let marker = "&& echo success > /run/cluster-api/bootstrap-success.complete";
    let cloud_init = |command| format!("#cloud-config\n\nruncmd:\n  - \"true\"\n  -    {command} {marker}\n");
    let settings = |command| {
        let input = STANDARD.encode(format!("#cloud-config\nruncmd: \"{command}\"\n"));
        format!("\n[settings.host-containers.kubeadm-bootstrap]\nuser-data = \"{input}\"\n")
    };
    for (data, is_joiner) in [
        (cloud_init("etcdadm init --init-system systemd"), false),
        (cloud_init("etcdadm join https://192.0.2.1:2379 --init-system systemd"), true),
        (settings("EtcdadmInit r.example/etcd 3.5.0 "), false),
        (settings("EtcdadmJoin r.example/etcd 3.5.0  https://192.0.2.1:2379"), true),
    ] {
        let mut fixture = converged(builtin(), "192.0.2.1");
        store(&mut fixture, "a", &data);
        let pass = fixture.host.reconcile_afresh(CONFIG, "a-config");
        assert_eq!(pass.writes, ["patch Secret a-config"]);
        let asked_for_address = pass.reads.iter().any(|read| read.to_string() == "get Secret demo-etcd-init");
        assert_eq!(asked_for_address, is_joiner, "{data}");
    }
}

#[test]
fn data_that_cannot_be_made_again_is_an_error_and_never_looks_unchanged() {
    let mut fixture = converged(builtin(), "192.0.2.1");
    let error = |fixture: &mut Fixture| {
        let pass = fixture.host.reconcile_afresh(CONFIG, "a-config");
        assert_eq!(pass.writes, NOTHING);
        pass.result.unwrap_err().to_string()
    };
    store(&mut fixture, "a", "hunter2");
    assert_eq!(error(&mut fixture), "the stored data runs no etcdadm init or join");
    fixture.host.delete("Secret", CA);
    assert_eq!(error(&mut fixture), "Secret demo-managed-etcd, with etcd's CA, does not exist");
}

#[test]
fn a_config_with_no_data_yet_gets_an_ordinary_pass() {
    let mut fixture = Fixture::joinable();
    fixture.add_member("a", builtin());
    assert_eq!(changes(&mut fixture, "a"), ["create Secret a-config", "patch-status EtcdadmConfig a-config"]);
}
