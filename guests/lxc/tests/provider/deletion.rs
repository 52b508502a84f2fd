//! Deletion, in any order.

use serde_json::json;

use crate::fixture::*;

pub fn assert_all_gone(world: &World) {
    assert_eq!(world.daemon().state()["operations"], json!([]));
    assert_eq!(world.daemon().instances.keys().collect::<Vec<_>>(), NOTHING);
    assert!(world.daemon().objects.keys().all(|path| path == "/networks/net"));
    assert!(world.host.list("LXCMachine").is_empty() && world.host.list("LXCCluster").is_empty());
    assert!(world.host.get("Secret", "login").is_none());
}

/// As when a namespace is deleted.
pub fn delete_everything(world: &mut World) {
    for kind in ["Secret", "Cluster", "Machine", "LXCCluster", "LXCMachine"] {
        for object in world.host.list(kind) {
            world.host.delete(kind, object["metadata"]["name"].as_str().unwrap());
        }
    }
}

#[test]
fn deleting_everything_at_once_leaves_nothing() {
    for mut world in [World::with_haproxy(), World::with_ovn()] {
        world.launch("cp", json!({}));
        world.launch("w", json!({}));
        delete_everything(&mut world);
        world.run();
        assert_all_gone(&world);
    }
}

#[test]
fn a_machine_goes_even_if_its_lxc_cluster_was_removed_by_force() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));
    world.host.patch("LXCCluster", "demo", json!({"metadata": {"finalizers": null}}));
    delete_everything(&mut world);
    world.run();
    assert!(world.daemon().instances.is_empty() && world.host.list("LXCMachine").is_empty());
}

#[test]
fn without_its_secret_a_machine_says_how_to_go_on_and_leaves_no_orphan() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));
    world.host.patch("Secret", "login", json!({"metadata": {"finalizers": null}}));
    world.host.delete("Secret", "login");
    world.host.delete("LXCMachine", "w");
    world.run();
    assert_has(world.message("w", "Ready"), "Secret login does not exist; restore it");
    world.put_identity("login");
    world.run();
    assert!(world.daemon().instances.is_empty() && world.host.list("LXCMachine").is_empty());
}

#[test]
fn a_machine_that_is_deleted_during_its_create_waits_for_the_instance() {
    let mut world = World::new("lxd");
    world.daemon().seconds = 300;
    world.add("w", json!({}));
    world.run();
    world.daemon().seconds = 1;
    world.host.delete("LXCMachine", "w");
    world.run();
    assert_eq!(world.says("w", "Ready"), "False Deleting");
    world.run_for(300);
    assert!(world.daemon().instances.is_empty() && world.host.list("LXCMachine").is_empty());
    assert_eq!(world.daemon().count("PUT /instances/w/state"), 0);
}

#[test]
fn a_failed_delete_keeps_the_finalizer_and_says_why() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));
    world.daemon().failures.insert("Deleting instance", "Instance is protected");
    world.host.delete("LXCMachine", "w");
    world.run_for(20);
    assert_has(world.message("w", "Ready"), "Instance is protected");
}

#[test]
fn the_lxc_cluster_outlasts_the_machines_and_wakes_when_they_go() {
    let mut world = World::with_haproxy();
    world.launch("cp", json!({}));
    world.host.delete("LXCCluster", "demo");
    world.run();
    assert!(!world.daemon().instances.contains_key(BALANCER));
    assert_eq!(
        [world.says("demo", "Ready"), world.message("demo", "Ready")],
        ["False Deleting", "Machine m-cp still exists"]
    );

    world.host.delete("LXCMachine", "cp");
    world.run();
    world.host.delete("Machine", "m-cp");
    world.host.settle();
    world.host.delete("Secret", "login");
    assert_all_gone(&world);
}
