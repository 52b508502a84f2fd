//! Waiting, waking, pausing, status, and taking over.

use capstan_sdk::{Error, code};
use serde_json::{Value, json};

use crate::fixture::*;

const TIME: &str = "2026-01-01T00:00:00Z";

fn as_the_go_controller_leaves_it() -> Value {
    json!({
        "ready": true,
        "dataSecretName": "a-config",
        "conditions": [
            {"type": "Ready", "status": "True", "lastTransitionTime": TIME},
            {"type": "DataSecretAvailable", "status": "True", "lastTransitionTime": TIME},
        ],
    })
}

#[test]
fn a_join_is_one_secret_and_one_status_patch() {
    let mut fixture = Fixture::joinable();
    let pass = fixture.provision(builtin());
    assert_eq!(pass.writes, ["create Secret a-config", "patch-status EtcdadmConfig a-config"]);
    assert!(pass.events.is_empty() && !pass.reads.iter().any(|read| read.to_string().starts_with("live")));
    assert_eq!(fixture.status("a"), as_the_go_controller_leaves_it());
    assert!(fixture.host.settle().iter().all(|pass| pass.writes.is_empty()));
}

#[test]
fn its_own_crd_gets_the_v1beta2_fields_and_standard_conditions() {
    let mut fixture = Fixture::with_own_crd();
    fixture.provision(builtin());
    let status = fixture.status("a");
    assert_eq!(
        (&status["ready"], &status["initialization"]),
        (&json!(true), &json!({"dataSecretCreated": true}))
    );
    let summary = |c: &Value| json!([c["type"], c["status"], c["reason"], c["observedGeneration"]]);
    assert_eq!(
        status["conditions"].as_array().unwrap().iter().map(summary).collect::<Value>(),
        json!([
            ["Ready", "True", "Ready", 1],
            ["Paused", "False", "NotPaused", 1],
            ["DataSecretAvailable", "True", "Available", 1],
        ])
    );
    assert!(fixture.host.settle().iter().all(|pass| pass.writes.is_empty()));
}

#[test]
fn its_own_crd_declares_both_contracts_and_serves_both_versions() {
    let crd = &capstan_etcdadm::plugin().manifest()["crds"][0];
    assert_eq!(
        crd["metadata"],
        json!({"name": "etcdadmconfigs.bootstrap.cluster.x-k8s.io", "labels": {
            "cluster.x-k8s.io/v1beta1": "v1beta1",
            "cluster.x-k8s.io/v1beta2": "v1beta1",
            "clusterctl.cluster.x-k8s.io": "",
        }})
    );
    let versions = crd["spec"]["versions"].as_array().unwrap().iter();
    let versions: Value = versions.map(|version| json!([version["name"], version["storage"]])).collect();
    assert_eq!(versions, json!([["v1beta1", true], ["v1alpha3", false]]));
    assert!(!crd.to_string().contains(r#""default":"#), "a default would change specs that others compare");
}

#[test]
fn taking_over_a_finished_config_writes_nothing_even_while_paused() {
    for paused in [false, true] {
        let mut fixture = Fixture::new();
        fixture.add_member("a", json!({}));
        fixture.host.patch("Cluster", "demo", json!({"spec": {"paused": paused}}));
        fixture.host.patch(CONFIG, "a-config", json!({"status": as_the_go_controller_leaves_it()}));
        let pass = fixture.reconcile("a");
        assert!(pass.writes.is_empty() && pass.events.is_empty(), "{pass:?}");
    }
}

#[test]
fn data_is_never_rebuilt() {
    for mut fixture in [Fixture::new(), Fixture::with_own_crd()] {
        fixture.provision(builtin());
        fixture.host.delete("Secret", "a-config");
        fixture.host.delete("Machine", "a");
        fixture.host.patch(CONFIG, "a-config", json!({"spec": {"cipherSuites": "other"}}));
        fixture.host.settle();
        assert_eq!(
            (fixture.data("a"), &fixture.status("a")["conditions"][0]["status"]),
            (None, &json!("True"))
        );
    }
}

#[test]
fn a_lost_status_is_rebuilt_from_the_machine() {
    let mut fixture = Fixture::joinable();
    fixture.add_member("a", builtin());
    fixture.host.patch("Machine", "a", json!({"spec": {"bootstrap": {"dataSecretName": "a-config"}}}));
    assert_eq!(fixture.reconcile("a").writes, ["patch-status EtcdadmConfig a-config"]);
    assert_eq!(fixture.status("a"), as_the_go_controller_leaves_it());
}

#[test]
fn a_config_that_is_being_deleted_is_not_served() {
    let mut fixture = Fixture::new();
    fixture.add_member("a", builtin());
    fixture.host.patch(CONFIG, "a-config", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    fixture.host.delete(CONFIG, "a-config");
    assert!(fixture.reconcile("a").writes.is_empty());
}

#[test]
fn each_wait_names_its_cause_and_ends_when_that_changes() {
    let mut fixture = Fixture::new();
    fixture.host.delete("Cluster", "demo");
    fixture.add_config("a", builtin());
    type Remedy = fn(&mut Fixture);
    let waits: [(&str, Remedy); 6] = [
        ("WaitingForOwner: its owner, Machine a, does not exist", |f| {
            f.add_machine("a");
            f.host.patch("Machine", "a", json!({"metadata": {"labels": null}}));
        }),
        ("WaitingForCluster: Machine a has no label cluster.x-k8s.io/cluster-name", |f| f.add_machine("a")),
        ("WaitingForCluster: Cluster demo does not exist", |f| {
            f.add_cluster("demo");
            f.mark_initialized();
        }),
        ("WaitingForJoinAddress: Secret demo-etcd-init does not exist", |f| {
            f.add_secret("demo-etcd-init", json!({}))
        }),
        ("WaitingForJoinAddress: Secret demo-etcd-init has neither clientUrls nor address", |f| {
            f.add_secret("demo-etcd-init", json!({"address": "192.0.2.1"}));
        }),
        ("WaitingForCA: Secret demo-managed-etcd, with etcd's CA, does not exist", |f| {
            f.add_secret(CA, json!({"tls.crt": "the certificate"}));
        }),
    ];
    for (cause, remedy) in waits {
        assert!(fixture.host.settle().iter().all(|pass| pass.events.is_empty()));
        assert_eq!((fixture.cause("a").as_str(), fixture.data("a")), (cause, None));
        remedy(&mut fixture);
        assert!(fixture.is_awake("a"), "{cause}");
    }
    fixture.host.settle();
    assert_eq!(fixture.status("a"), as_the_go_controller_leaves_it());
}

#[test]
fn unrelated_changes_wake_no_waiting_member() {
    let mut fixture = Fixture::new();
    ["a", "b"].into_iter().for_each(|name| fixture.add_member(name, builtin()));
    fixture.host.settle();
    let noise = json!({"metadata": {"annotations": {"note": "x"}}, "status": {"phase": "Provisioning"}});
    for (kind, name) in [("Cluster", "demo"), ("Machine", "a"), ("Machine", "b")] {
        fixture.host.patch(kind, name, noise.clone());
    }
    fixture.add_cluster("other");
    fixture.add_secret("other", json!({}));
    assert!(!fixture.is_awake("b"));
    fixture.mark_initialized();
    assert_eq!((fixture.is_awake("a"), fixture.is_awake("b")), (false, true));
}

#[test]
fn an_owner_matches_by_group_at_any_version() {
    for (api_version, is_served) in
        [("cluster.x-k8s.io/v1beta1", true), ("machine.example.com/v1beta2", false)]
    {
        let mut fixture = Fixture::new();
        fixture.add_member("a", builtin());
        let owners = json!([{"apiVersion": api_version, "kind": "Machine", "name": "a"}]);
        fixture.host.patch(CONFIG, "a-config", json!({"metadata": {"ownerReferences": owners}}));
        fixture.reconcile("a");
        assert_eq!(fixture.data("a").is_some(), is_served);
    }
}

#[test]
fn a_paused_config_reports_only_that_and_resumes() {
    let annotation = |value: Value| json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}});
    for (kind, name, pause, resume) in [
        ("Cluster", "demo", json!({"spec": {"paused": true}}), json!({"spec": {"paused": false}})),
        (CONFIG, "a-config", annotation(json!("")), annotation(json!(null))),
    ] {
        let mut fixture = Fixture::new();
        fixture.add_member("a", builtin());
        fixture.host.patch(kind, name, pause);
        fixture.host.settle();
        let paused =
            json!({"type": "Paused", "status": "True", "reason": "Paused", "lastTransitionTime": TIME});
        assert_eq!(fixture.status("a"), json!({"conditions": [paused]}));
        assert!(fixture.host.list("Secret").is_empty() && fixture.lock_holder().is_none());

        fixture.host.patch(kind, name, resume);
        fixture.host.settle();
        assert_eq!(fixture.status("a"), as_the_go_controller_leaves_it());
    }
}

#[test]
fn a_foreign_secret_with_the_configs_name_is_left_alone() {
    let mut fixture = Fixture::new();
    fixture.add_secret("a-config", json!({"value": "somebody's password"}));
    let pass = fixture.provision(builtin());
    assert_eq!((reasons(&pass), fixture.lock_holder()), (vec!["SecretNameTaken"], None));
    assert_eq!(fixture.data("a").unwrap(), "somebody's password");

    fixture.host.delete("Secret", "a-config");
    fixture.host.settle();
    assert_eq!(fixture.status("a")["ready"], true);
}

#[test]
fn a_config_cannot_take_the_name_of_the_ca() {
    let mut fixture = Fixture::new();
    fixture.add_member("a", builtin());
    let mut twin = fixture.host.get(CONFIG, "a-config").unwrap();
    twin["metadata"]["name"] = CA.into();
    fixture.host.put(twin);
    assert_eq!(reasons(&fixture.host.reconcile(CONFIG, CA)), ["SecretNameTaken"]);
    assert_eq!(fixture.lock_holder(), None);
}

#[test]
fn the_configs_own_secret_is_overwritten_whole() {
    let mut fixture = Fixture::joinable();
    fixture.add_member("a", builtin());
    fixture.add_secret("a-config", json!({"value": "old", "format": "old"}));
    let owner = json!({"apiVersion": "bootstrap.cluster.x-k8s.io/v1alpha3", "kind": CONFIG, "name": "a-config",
                       "uid": "from before a restore"});
    fixture.host.patch("Secret", "a-config", json!({"metadata": {"ownerReferences": [owner]}}));
    fixture.reconcile("a");

    assert!(etcdadm_command(&fixture.cloud_config("a")).starts_with("etcdadm join "));
    assert_eq!(fixture.secret_text("a-config", "format"), None);
    let uid = &fixture.host.get(CONFIG, "a-config").unwrap()["metadata"]["uid"];
    assert_eq!(
        &fixture.host.get("Secret", "a-config").unwrap()["metadata"]["ownerReferences"][0]["uid"],
        uid
    );
}

#[test]
fn a_secret_that_keeps_being_refused_shows_in_the_status() {
    let mut fixture = Fixture::joinable();
    for _ in 0..3 {
        fixture.host.fail_write("create Secret a-config", Error::new(code::FORBIDDEN, "exceeded quota"));
    }
    fixture.provision(builtin());
    assert_eq!(reasons(&fixture.reconcile("a")), ["WriteFailed"]);
    assert_eq!(fixture.cause("a"), "WriteFailed: create of Secret a-config failed: exceeded quota");
    assert!(fixture.reconcile("a").writes.is_empty());

    fixture.reconcile("a");
    assert_eq!(fixture.status("a"), as_the_go_controller_leaves_it());
}
