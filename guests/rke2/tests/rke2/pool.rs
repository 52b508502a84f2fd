//! MachinePools, whose data outlives any one machine.

use serde_json::json;

use crate::support::{CONFIG, CONFIG_YAML, Demo, VERSION};

const READY: [&str; 3] =
    ["CertificatesAvailable=True/Available", "DataSecretAvailable=True/Available", "Ready=True/Ready"];

fn settled_pool() -> Demo {
    let mut demo = Demo::running();
    demo.pool("pool", json!({}));
    demo.settle();
    demo
}

fn set_version(demo: &mut Demo, version: Option<&str>) {
    demo.patch("MachinePool", "pool", json!({"spec": {"template": {"spec": {"version": version}}}}));
}

#[test]
fn a_pool_is_a_worker_of_its_templates_version_and_follows_it() {
    let mut demo = settled_pool();
    assert!(demo.data("pool").commands()[0].contains(r#"=v1.33.4+rke2r1 INSTALL_RKE2_TYPE="agent""#));
    set_version(&mut demo, Some("v1.34.1+rke2r1"));
    assert_eq!(demo.writes(), ["patch Secret pool", "patch Secret pool"]);
    assert!(demo.data("pool").commands()[0].contains("=v1.34.1+rke2r1 "));
}

#[test]
fn a_pool_changes_server_only_when_its_own_is_gone() {
    let mut demo = settled_pool();
    for servers in [&["192.0.2.11", "192.0.2.10"][..], &[]] {
        demo.set_servers(servers);
        assert_eq!(demo.writes(), [""; 0]);
    }
    demo.set_servers(&["192.0.2.12"]);
    demo.settle();
    assert_eq!(demo.data("pool").yaml(CONFIG_YAML)["server"], "https://192.0.2.12:9345");
}

#[test]
fn a_pool_without_a_version_is_told_which_field_to_set() {
    let mut demo = Demo::running();
    demo.pool("pool", json!({}));
    set_version(&mut demo, None);
    demo.settle();
    assert!(demo.blocked("pool", "VersionNotFound").ends_with("spec.template.spec.version"));
}

#[test]
fn a_refresh_that_fails_keeps_the_old_data_and_stays_ready() {
    let mut demo = settled_pool();
    demo.delete("Secret", "demo-token");
    set_version(&mut demo, Some("v1.34.1+rke2r1"));
    assert_eq!(demo.writes(), ["patch-status RKE2Config pool"]);
    assert_eq!(demo.conditions("pool")[0], "Blocked=True/ReferenceNotFound");
    assert_eq!(demo.conditions("pool")[1..], READY);

    demo.secret("demo-token", json!({"value": "the-token"}));
    demo.settle();
    assert_eq!(demo.conditions("pool"), READY);
}

#[test]
fn a_crash_after_any_write_still_ends_with_data_that_follows_the_pool() {
    for writes in 0..3 {
        let mut demo = Demo::running();
        demo.pool("pool", json!({}));
        demo.reconcile_and_crash(CONFIG, "pool", writes);
        demo.settle();
        set_version(&mut demo, Some("v1.34.1+rke2r1"));
        demo.reconcile_and_crash(CONFIG, "pool", writes);
        demo.settle();
        assert!(demo.data("pool").commands()[0].contains("=v1.34.1+rke2r1 "), "{writes}");
    }
}

#[test]
fn data_from_another_controller_is_left_alone_until_it_is_annotated() {
    let mut demo = settled_pool();
    demo.patch("Secret", "pool", json!({"metadata": {"annotations": null}}));
    set_version(&mut demo, Some("v1.34.1+rke2r1"));
    assert_eq!(demo.writes(), [""; 0]);

    demo.patch("Secret", "pool", json!({"metadata": {"annotations": {"rke2.capstan.dev/version": ""}}}));
    demo.settle();
    assert!(demo.data("pool").commands()[0].contains("=v1.34.1+rke2r1 "));
}

#[test]
fn with_both_owners_the_pools_version_counts_and_then_the_machines() {
    for (of_pool, used) in [(json!("v1.34.0+rke2r1"), "v1.34.0+rke2r1"), (json!(null), VERSION)] {
        let mut demo = Demo::running();
        demo.pool("node", json!({}));
        demo.worker("node", json!({}));
        demo.patch("MachinePool", "node", json!({"spec": {"template": {"spec": {"version": of_pool}}}}));
        let owners = ["Machine", "MachinePool"]
            .map(|kind| json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "name": "node"}));
        demo.patch(CONFIG, "node", json!({"metadata": {"ownerReferences": owners}}));
        demo.settle();
        assert!(demo.data("node").commands()[0].contains(used));
    }
}
