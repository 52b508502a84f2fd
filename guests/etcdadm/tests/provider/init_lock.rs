//! One init and one CA, whatever happens.

use capstan_sdk::{Error, Next, code};
use serde_json::json;

use crate::fixture::*;

fn three_members() -> Fixture {
    let mut fixture = Fixture::new();
    ["a", "b", "c"].into_iter().for_each(|name| fixture.add_member(name, builtin()));
    fixture
}

fn assert_has_the_stored_ca(fixture: &Fixture, member: &str) {
    let data = fixture.cloud_config(member);
    for (path, key) in [("/etc/etcd/pki/ca.crt", "tls.crt"), ("/etc/etcd/pki/ca.key", "tls.key")] {
        assert_eq!(file(&data, path)["content"], fixture.secret_text(CA, key).unwrap());
    }
}

#[test]
fn one_member_inits_while_the_others_wait_and_then_join() {
    let mut fixture = three_members();
    let passes = fixture.host.settle();
    assert!(passes.iter().all(|pass| pass.result == Ok(Next::Done)), "no wait has a timer");
    assert_eq!(etcdadm_command(&fixture.cloud_config("a")), "etcdadm init --init-system systemd");
    assert_eq!(fixture.lock_holder().as_deref(), Some("a"));
    assert_eq!(fixture.cause("b"), "WaitingForFirstMember: Machine a is initializing the etcd cluster");
    assert_eq!((fixture.data("b"), fixture.data("c")), (None, None));

    fixture.mark_initialized();
    fixture.add_secret("demo-etcd-init", json!({"address": "192.0.2.1"}));
    fixture.host.settle();
    for member in ["b", "c"] {
        let data = fixture.cloud_config(member);
        assert_eq!(etcdadm_command(&data), "etcdadm join https://192.0.2.1:2379 --init-system systemd");
        assert_has_the_stored_ca(&fixture, member);
    }
    assert_eq!(fixture.lock_holder(), None);
}

#[test]
fn the_ca_and_the_lock_belong_to_the_cluster_and_the_data_to_the_config() {
    let mut fixture = Fixture::new();
    fixture.provision(builtin());
    for (kind, name, owner, controller) in [
        ("Secret", CA, "Cluster", json!(true)),
        ("ConfigMap", LOCK, "Cluster", json!(null)),
        ("Secret", "a-config", CONFIG, json!(true)),
    ] {
        let metadata = &fixture.host.get(kind, name).unwrap()["metadata"];
        assert_eq!(metadata["labels"], json!({"cluster.x-k8s.io/cluster-name": "demo"}));
        let owners = metadata["ownerReferences"].as_array().unwrap();
        assert_eq!(
            (owners.len(), &owners[0]["kind"], &owners[0]["controller"]),
            (1, &json!(owner), &controller)
        );
    }
}

#[test]
fn a_crash_after_any_write_converges_to_one_init_and_one_ca() {
    let writes = three_members().reconcile("a").writes;
    assert_eq!(writes.len(), 4, "the lock, the CA, the data and the status: {writes:?}");
    for count in 0..=writes.len() {
        let mut fixture = three_members();
        let crashed = fixture.host.reconcile_and_crash(CONFIG, "a-config", count);
        assert_eq!(crashed.writes, writes[..count]);
        let early_ca = fixture.secret_text(CA, "tls.crt");

        fixture.reconcile("b");
        fixture.host.settle();
        let first = if count == 0 { "b" } else { "a" };
        let served: Vec<_> =
            ["a", "b", "c"].into_iter().filter(|name| fixture.data(name).is_some()).collect();
        assert_eq!(served, [first], "after {count} writes");
        assert_eq!(fixture.status(first)["ready"], true);
        assert_has_the_stored_ca(&fixture, first);
        assert!(early_ca.is_none() || early_ca == fixture.secret_text(CA, "tls.crt"));
    }
}

#[test]
fn a_failed_write_keeps_the_lock_and_reports_nothing_ready() {
    for write in
        ["create Secret demo-managed-etcd", "create Secret a-config", "patch-status EtcdadmConfig a-config"]
    {
        let mut fixture = three_members();
        fixture.host.fail_write(write, Error::new(code::UNAVAILABLE, "no answer"));
        assert!(fixture.reconcile("a").failed_write.is_some());
        assert_eq!(fixture.status("a"), json!(null));
        fixture.reconcile("b");
        assert_eq!((fixture.lock_holder().as_deref(), fixture.data("b")), (Some("a"), None));

        fixture.reconcile("a");
        assert_eq!(fixture.status("a")["conditions"][0]["status"], "True");
        assert_has_the_stored_ca(&fixture, "a");
    }
}

#[test]
fn a_deleted_holders_lock_passes_on_with_the_same_ca() {
    let mut fixture = three_members();
    fixture.host.settle();
    let ca = fixture.secret_text(CA, "tls.crt");
    fixture.host.delete("Machine", "a");
    assert!(fixture.is_awake("b"));
    fixture.host.settle();
    assert_eq!(fixture.lock_holder().as_deref(), Some("b"));
    assert_eq!((fixture.secret_text(CA, "tls.crt"), fixture.data("c")), (ca, None));
    assert_has_the_stored_ca(&fixture, "b");
}

#[test]
fn a_member_with_a_stale_view_of_the_cluster_joins_after_the_lock_was_cleared() {
    let mut fixture = three_members();
    fixture.reconcile("a");
    fixture.host.hold_back_cache("Cluster", "demo");
    fixture.mark_initialized();
    fixture.add_secret("demo-etcd-init", json!({"address": "192.0.2.1"}));
    fixture.host.delete("ConfigMap", LOCK);

    fixture.reconcile("b");
    assert!(etcdadm_command(&fixture.cloud_config("b")).starts_with("etcdadm join "));
    assert_eq!(fixture.lock_holder(), None);
}

#[test]
fn a_broken_member_never_touches_the_lock() {
    let from = |name| json!({"secret": {"name": name, "key": "key"}});
    let cases = [
        (json!({"format": "bottlerocket"}), "InvalidSpec: spec.bottlerocketConfig must be set"),
        (json!({"registryMirror": {}}), "InvalidSpec: spec.registryMirror.endpoint must be set"),
        (json!({"files": [{"path": "/f", "contentFrom": from("late")}]}), "WaitingForReference: Secret late"),
        (json!({"users": [{"name": "u", "passwdFrom": from("late")}]}), "WaitingForReference: Secret late"),
        (
            json!({"files": [{"path": "/f", "contentFrom": from("a/b")}]}),
            "InternalError: Secret: \"a/b\" is not",
        ),
        (json!({"files": [{"path": "/f", "contentFrom": from("huge")}]}), "DataTooLarge"),
    ];
    for (spec, cause) in cases {
        let mut fixture = Fixture::new();
        fixture.add_secret("huge", json!({"key": "x".repeat(1 << 20)}));
        assert_eq!(fixture.provision(spec).writes, ["patch-status EtcdadmConfig a-config"]);
        assert!(fixture.cause("a").starts_with(cause), "{}", fixture.cause("a"));
        assert!(fixture.reconcile("a").writes.is_empty());

        fixture.add_member("b", builtin());
        fixture.reconcile("b");
        assert_eq!(fixture.lock_holder().as_deref(), Some("b"));
    }
}

#[test]
fn a_ca_without_a_certificate_stops_the_init_before_the_lock() {
    let mut fixture = Fixture::new();
    fixture.add_secret(CA, json!({"tls.key": "the key"}));
    assert_eq!(fixture.provision(builtin()).writes, ["patch-status EtcdadmConfig a-config"]);
    assert_eq!(fixture.cause("a"), "InvalidSecret: Secret demo-managed-etcd has no tls.crt");
}

#[test]
fn an_unreadable_lock_is_an_error_and_not_a_wait() {
    let mut fixture = Fixture::new();
    let data = json!({"lock-information": "{"});
    fixture
        .host
        .put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": LOCK}, "data": data}));
    let pass = fixture.provision(builtin());
    assert_eq!(pass.result.as_ref().unwrap_err().code(), code::INVALID);
    assert!(fixture.cause("a").starts_with("InternalError: cannot take the init lock: "));
    assert_eq!((reasons(&pass), fixture.data("a")), (vec!["InternalError"], None));
}

#[test]
fn a_joiner_clears_the_lock_even_while_it_waits_for_the_address() {
    let mut fixture = three_members();
    fixture.reconcile("a");
    fixture.mark_initialized();
    fixture.reconcile("b");
    assert_eq!(fixture.cause("b"), "WaitingForJoinAddress: Secret demo-etcd-init does not exist");
    assert_eq!(fixture.lock_holder(), None);
}

#[test]
fn a_failure_to_clear_the_lock_does_not_hold_up_a_join() {
    let mut fixture = three_members();
    fixture.reconcile("a");
    fixture.mark_initialized();
    fixture.add_secret("demo-etcd-init", json!({"address": "192.0.2.1"}));
    fixture.host.fail_write("clear-lock ConfigMap demo-etcd-lock", Error::new(code::FORBIDDEN, "no"));
    fixture.reconcile("b");
    assert_eq!((fixture.lock_holder().as_deref(), &fixture.status("b")["ready"]), (Some("a"), &json!(true)));
}
